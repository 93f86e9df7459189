"""The compiled local loop. It holds no weights, so sites and threads can share it."""

import threading
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import fixed_batches
from gridids_flwr.data.encoding.encoder import Encoded
from gridids_flwr.models.layers import Tensor
from gridids_flwr.models.network import Network
from gridids_flwr.models.runtime import tf
from gridids_flwr.models.tensorflow_internals import Compiled
from gridids_flwr.training.batches import Chunk
from gridids_flwr.training.clipping import clipped_sum
from gridids_flwr.training.optimizer import BETA_1, BETA_2, Moments, StepRule

SCORING_ROWS = (128, 1024)
_creating = threading.Lock()


def row_losses(
    outputs: dict[str, Tensor], labels: Tensor, weights: Tensor, offsets: Tensor
) -> Tensor:
    losses = tf.zeros_like(weights[:, 0])
    if "logits" in outputs:
        chances = tf.nn.log_softmax(outputs["logits"] + offsets)
        losses -= weights[:, 0] * tf.reduce_sum(chances * tf.one_hot(labels, offsets.shape[0]), 1)
    if "error" in outputs:
        losses += weights[:, 1] * outputs["error"]
    if "novelty" in outputs:
        losses += weights[:, 2] * 100 * tf.square(outputs["novelty"])  # well above Adam's epsilon
    return losses


def descend(
    weights: Tensor,
    first: Tensor,
    second: Tensor,
    step: Tensor,
    gradient: Tensor,
    rule: Tensor,
    start: Tensor,
) -> list[Tensor]:
    """One step of Adam as Keras takes it, or of signSGD."""
    rate, signs, decay, proximal, epsilon = tf.unstack(rule)
    gradient += proximal * (weights - start)
    first += (gradient - first) * (1 - BETA_1)
    second += (gradient * gradient - second) * (1 - BETA_2)
    correction = tf.sqrt(1 - BETA_2 ** (step + 1)) / (1 - BETA_1 ** (step + 1))
    direction = tf.where(
        signs > 0, tf.sign(gradient), correction * first / (tf.sqrt(second) + epsilon)
    )
    return [weights - rate * (direction + decay * weights), first, second, step + 1]


class Trainer:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.run_chunk = Compiled(self._run_chunk)
        self._sum_chunk = Compiled(self._sum_gradients)
        self._sum_clipped_chunk = Compiled(self._sum_clipped_gradients)
        self._descend = Compiled(descend)
        self._predict = Compiled(lambda weights, *inputs: network(network.split(weights), *inputs))

    def fit(
        self,
        weights: Array,
        moments: Moments,
        chunks: Iterable[Chunk],
        offsets: Array,
        rule: StepRule,
    ) -> tuple[Array, Moments]:
        state, start = _state(weights, moments), tf.constant(weights)
        for chunk in chunks:
            state = self.run_chunk(*state, rule.as_array(), start, offsets, *chunk)
        return _result(state)

    def step(
        self, weights: Array, moments: Moments, gradient: Array, rule: StepRule, start: Array
    ) -> tuple[Array, Moments]:
        return _result(self._descend(*_state(weights, moments), gradient, rule.as_array(), start))

    def gradient(
        self,
        weights: Array,
        chunks: Iterable[Chunk],
        offsets: Array,
        *,
        clip_norm: float | None = None,
    ) -> Array:
        """The sum of the batches' gradients; with `clip_norm`, of each row's, clipped to it."""
        total = np.zeros_like(weights)
        for chunk in chunks:
            if clip_norm is None:
                total += self._sum_chunk(weights, offsets, *chunk).numpy()
            else:
                total += self._sum_clipped_chunk(
                    np.array(clip_norm, np.float32), weights, offsets, *chunk
                ).numpy()
        return total

    def predict(self, weights: Array, rows: Encoded) -> dict[str, Array]:
        run = partial(self._predict, tf.constant(weights))
        return fixed_batches.predict(run, rows, SCORING_ROWS)

    def _gradients(
        self, tensors: list[Tensor], offsets: Tensor, batch: list[Tensor]
    ) -> list[Tensor]:
        numbers, distinct, which, labels, weights = batch
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            loss = tf.reduce_sum(
                row_losses(
                    self.network(tensors, numbers, distinct, which), labels, weights, offsets
                )
            )
        return [
            tf.convert_to_tensor(g)
            for g in tape.gradient(loss, tensors, unconnected_gradients="zero")
        ]

    def _gradient(self, weights: Tensor, offsets: Tensor, batch: list[Tensor]) -> Tensor:
        gradients = self._gradients(self.network.split(weights), offsets, batch)
        return tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0)

    def _run_chunk(self, *arguments: Tensor) -> Any:
        state, (rule, start, offsets, *chunk) = arguments[:4], arguments[4:]

        def step(state: Any, batch: list[Tensor]) -> list[Tensor]:
            weights, first, second, count = state
            return descend(
                weights, first, second, count, self._gradient(weights, offsets, batch), rule, start
            )

        return _over_batches(step, list(state), chunk)

    def _sum_gradients(self, weights: Tensor, offsets: Tensor, *chunk: Tensor) -> Tensor:
        return _over_batches(
            lambda total, batch: total + self._gradient(weights, offsets, batch), 0 * weights, chunk
        )

    def _sum_clipped_gradients(
        self, clip_norm: Tensor, weights: Tensor, offsets: Tensor, *chunk: Tensor
    ) -> Tensor:
        tensors = self.network.split(weights)

        def gradients(row: list[Tensor]) -> list[Tensor]:
            numbers, codes, label, weight = row
            alone = [numbers, codes, tf.zeros([1], tf.int32), label, weight]
            return self._gradients(tensors, offsets, alone)

        def add(total: Tensor, batch: list[Tensor]) -> Tensor:
            numbers, distinct, which, labels, row_weights = batch
            rows = [numbers, tf.gather(distinct, which), labels, row_weights]
            return total + clipped_sum(gradients, rows, clip_norm)

        return _over_batches(add, tf.zeros_like(weights), chunk)


def _over_batches(step: Callable[[Any, list[Tensor]], Any], state: Any, chunk: Any) -> Any:
    *batches, steps = chunk
    return tf.while_loop(
        lambda index, _: index < steps,
        lambda index, state: (index + 1, step(state, [part[index] for part in batches])),
        (0, state),
    )[1]


def _state(weights: Array, moments: Moments) -> list[Any]:
    return [weights, moments.first, moments.second, np.array(moments.steps, np.float32)]


def _result(state: list[Any]) -> tuple[Array, Moments]:
    weights, first, second, steps = map(np.asarray, state)
    return weights, Moments(first, second, int(steps))


_trainers = lru_cache(maxsize=8)(Trainer)


def trainer_for(network: Network) -> Trainer:
    with _creating:
        return _trainers(network)
