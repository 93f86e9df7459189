"""The sum of rows' gradients, each clipped, whatever weights a dishonest parent has chosen.

Each row runs through the network alone, and the very numbers that are measured are summed. A
second pass could round differently, and large weights can make that difference as large as any.
"""

from collections.abc import Callable

from gridids_flwr.models.layers import Tensor
from gridids_flwr.models.runtime import tf

_FEW_TOKENS = 4
_UNDERFLOW = 1e-30  # more than the squares that float32 rounds to 0
_CANCELLATION = 1e-4  # more than the share of its terms that float32 can lose in a sum

# One row's gradient of one variable: itself, or for a kernel the A and B of A'B, which have a line
# for each of the row's few tokens. So the large gradients are never formed.
type Factors = tuple[Tensor, ...]


def clipped_sum(
    gradients: Callable[[list[Tensor]], list[Tensor]], rows: list[Tensor], clip_norm: Tensor
) -> Tensor:
    """`gradients` takes a batch of one row. A row whose gradient is not finite adds nothing."""
    variables = tf.vectorized_map(
        lambda row: list(map(_factors, gradients([part[None] for part in row]))), rows
    )
    norms = tf.sqrt(tf.add_n(list(map(_squared_norms, variables))))
    finite = tf.math.is_finite(norms)
    scales = tf.where(finite, clip_norm / tf.maximum(norms, clip_norm), 0.0)
    return tf.concat([tf.reshape(_sum(v, finite, scales), [-1]) for v in variables], 0)


def _factors(gradient: Tensor) -> Factors:
    operation = gradient.op
    if operation.type == "MatMul" and operation.get_attr("transpose_a"):
        left, right = operation.inputs
        if 0 < (left.shape[0] or 0) <= _FEW_TOKENS and not operation.get_attr("transpose_b"):
            return left, right
    return (tf.reshape(gradient, [1, -1]),)


def _squared_norms(factors: Factors) -> Tensor:
    """For each row, no less than its squared norm, which for A'B is the sum of AA' times BB'."""
    if len(factors) == 1:
        return tf.reduce_sum(tf.square(factors[0]), (1, 2))
    diagonal = tf.eye(factors[0].shape[1])
    left, right = (
        tf.reduce_sum(part[:, :, None] * part[:, None], 3) + _UNDERFLOW * diagonal
        for part in factors
    )
    return tf.reduce_sum(left * right * (1 + _CANCELLATION * diagonal), (1, 2))


def _sum(factors: Factors, finite: Tensor, scales: Tensor) -> Tensor:
    *left, right = (tf.where(finite[:, None, None], part, 0.0) for part in factors)
    right *= scales[:, None, None]
    if not left:
        return tf.reduce_sum(right, 0)
    lines = (tf.reshape(part, [-1, part.shape[2]]) for part in (*left, right))
    return tf.matmul(*lines, transpose_a=True)
