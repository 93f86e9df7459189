"""Layers with the weights and results of Keras's own, arranged for small sizes on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridids_flwr.models.runtime import keras, tf

type Tensor = Any
saved_with_models = keras.saving.register_keras_serializable("gridids")


@tf.custom_gradient
def _look_up(table: Tensor, positions: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """`tf.gather`, with a matrix product for its gradient, where XLA would loop over rows."""

    def gradient(upstream: Tensor) -> tuple[Tensor, None]:
        chosen = tf.one_hot(positions, tf.shape(table)[0])
        return tf.matmul(chosen, upstream, transpose_a=True), None

    return tf.gather(table, positions), gradient


@tf.custom_gradient
def _pool_pair(left: Tensor, right: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """ReLU and then the maximum of two; a tie goes to the left, as in max-pooling."""
    pooled = tf.maximum(tf.maximum(left, right), 0.0)

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        active = tf.where(pooled > 0, upstream, 0.0)
        return tf.where(left >= right, active, 0.0), tf.where(left >= right, 0.0, active)

    return pooled, gradient


class _Layer(keras.layers.Layer):
    def _affine(self, inputs: int, outputs: int) -> list[Tensor]:
        kernel = self.add_weight(shape=(inputs, outputs), initializer="glorot_uniform")
        return [kernel, self.add_weight(shape=(outputs,), initializer="zeros")]


@saved_with_models
class Bins(_Layer):
    """Each number in [0, 1] as weights on its two nearest knots: a piecewise-linear code.

    Knot 0 needs no output. Only two weights a column are ever set, so a site's steps touch little
    of what other sites have learnt, which is worth over a point in gossip.
    """

    def __init__(self, bins: Sequence[int], **settings: Any) -> None:
        super().__init__(**settings)
        self.bins = list(bins)

    def call(self, numbers: Tensor) -> Tensor:
        stretched = tf.clip_by_value(numbers, 0.0, 1.0) * np.array(self.bins, np.float32)
        columns = np.repeat(np.arange(len(self.bins), dtype=np.int32), self.bins)
        knots = np.concatenate([np.arange(1, count + 1, dtype=np.float32) for count in self.bins])
        return tf.nn.relu(
            1 - tf.abs(tf.transpose(tf.gather(tf.transpose(stretched), columns)) - knots)
        )

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], sum(self.bins)


@saved_with_models
class OneHot(_Layer):
    """(rows, columns) codes as one vector a row. Each column has a range of codes to itself."""

    def __init__(self, vocabularies: Sequence[int], **settings: Any) -> None:
        super().__init__(**settings)
        self.vocabularies = list(vocabularies)

    def call(self, codes: Tensor) -> Tensor:
        columns = np.repeat(np.arange(len(self.vocabularies), dtype=np.int32), self.vocabularies)
        spread = tf.transpose(tf.gather(tf.transpose(codes), columns))
        return tf.cast(tf.equal(spread, np.arange(len(columns), dtype=np.int32)), tf.float32)

    def compute_output_spec(self, codes: Tensor) -> Tensor:
        return keras.KerasTensor((codes.shape[0], sum(self.vocabularies)))


@saved_with_models
class Embedding(_Layer):
    """(rows, columns) codes to (rows, columns, width)."""

    def __init__(self, codes: int, width: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.table = self.add_weight(shape=(codes, width), initializer="random_uniform")

    def call(self, codes: Tensor) -> Tensor:
        found = _look_up(tf.convert_to_tensor(self.table), tf.reshape(codes, [-1]))
        return tf.reshape(found, (-1, codes.shape[1], self.table.shape[1]))

    def compute_output_shape(self, shape: Any) -> Any:
        return *shape, self.table.shape[1]


@saved_with_models
class Spread(_Layer):
    """Gives each row the result that was computed once for its distinct categories."""

    def call(self, results: Tensor, which: Tensor) -> Tensor:
        return _look_up(results, which)

    def compute_output_spec(self, results: Tensor, which: Tensor) -> Tensor:
        return keras.KerasTensor(results.shape)


@saved_with_models
class RowNumbers(_Layer):
    def call(self, codes: Tensor) -> Tensor:
        return tf.range(tf.shape(codes)[0])


@saved_with_models
class ConvolutionStack(_Layer):
    """Stages of Conv1D(filters, 3, "same", ReLU) and MaxPool1D(2) on (rows, length), flattened.

    Rows are kept on the last axis, and a stage is one matrix product.
    """

    def __init__(self, filters: int, stages: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.filters = filters
        self.kernels, self.biases = [], []
        for channels in [1] + [filters] * (stages - 1):
            self.kernels.append(
                self.add_weight(shape=(3, channels, filters), initializer="glorot_uniform")
            )
            self.biases.append(self.add_weight(shape=(filters,), initializer="zeros"))

    def call(self, numbers: Tensor) -> Tensor:
        signal = tf.transpose(numbers)[None]  # (channels, length, rows)
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            channels, pairs = signal.shape[0], signal.shape[1] // 2
            padded = tf.pad(signal, [[0, 0], [1, 1], [0, 0]])[:, : 2 * pairs + 2]
            padded = tf.reshape(padded, (channels, pairs + 1, 2, -1))
            # Each pooled output reads four neighbours: the kernel on the first three, or the last.
            windows = tf.transpose(tf.concat([padded[:, :-1], padded[:, 1:]], 2), (2, 0, 1, 3))
            taps = tf.reshape(kernel, (3 * channels, self.filters))
            both = tf.concat(
                [tf.pad(taps, [[0, channels], [0, 0]]), tf.pad(taps, [[channels, 0], [0, 0]])], 1
            )
            left, right = tf.split(
                tf.matmul(both, tf.reshape(windows, (4 * channels, -1)), transpose_a=True), 2
            )
            shift = tf.reshape(bias, (-1, 1))
            signal = tf.reshape(_pool_pair(left + shift, right + shift), (self.filters, pairs, -1))
        return tf.reshape(tf.transpose(signal, (2, 1, 0)), (-1, signal.shape[1] * self.filters))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], (shape[1] >> len(self.kernels)) * self.filters


@saved_with_models
class Transformer(_Layer):
    """Self-attention and a feed-forward layer on (rows, tokens, width), each added and normalised.

    With a handful of tokens, multiplying and summing is far quicker than batched matrix products.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        key_width: int,
        hidden: int,
        slope: float = 0.0,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.heads, self.key_width, self.slope = heads, key_width, slope
        self.query = self._affine(width, heads * key_width)
        self.key = self._affine(width, heads * key_width)
        self.value = self._affine(width, heads * key_width)
        self.mix = self._affine(heads * key_width, width)
        self.first_norm = self._norm(width)
        self.widen = self._affine(width, hidden)
        self.narrow = self._affine(hidden, width)
        self.second_norm = self._norm(width)

    def _norm(self, width: int) -> list[Tensor]:
        return [self.add_weight(shape=(width,), initializer=start) for start in ("ones", "zeros")]

    def call(self, tokens: Tensor) -> Tensor:
        _, count, width = tokens.shape
        flat = tf.reshape(tokens, (-1, width))
        flat = _normalise(flat + _apply(self._attend(flat, count), self.mix), self.first_norm)
        widened = _apply(flat, self.widen)
        widened = tf.nn.leaky_relu(widened, self.slope) if self.slope else tf.nn.relu(widened)
        flat = _normalise(flat + _apply(widened, self.narrow), self.second_norm)
        return tf.reshape(flat, (-1, count, width))

    def _attend(self, flat: Tensor, count: int) -> Tensor:
        """Equations 4 and 5 of HFed-IDS."""
        query, key, value = (
            tf.reshape(_apply(flat, affine), (-1, count, self.heads, self.key_width))
            for affine in (self.query, self.key, self.value)
        )
        scores = tf.reduce_sum(query[:, :, None] * key[:, None], -1) / self.key_width**0.5
        attention = tf.nn.softmax(scores, axis=2)  # (rows, asking token, answering token, heads)
        return tf.reshape(
            tf.reduce_sum(attention[..., None] * value[:, None], 2),
            (-1, self.heads * self.key_width),
        )

    def compute_output_shape(self, shape: Any) -> Any:
        return shape


def _apply(values: Tensor, affine: Sequence[Tensor]) -> Tensor:
    return tf.matmul(values, affine[0]) + affine[1]


def _normalise(values: Tensor, norm: Sequence[Tensor]) -> Tensor:
    centred = values - tf.reduce_mean(values, 1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, 1, keepdims=True)
    return centred * tf.math.rsqrt(variance + 1e-3) * norm[0] + norm[1]
