"""One site's training for one round, with or without privacy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gridids_flwr.arrays import Array, Random
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.models.network import network_for
from gridids_flwr.training import batches, privacy
from gridids_flwr.training.loop import row_losses, trainer_for
from gridids_flwr.training.optimizer import Moments, StepRule
from gridids_flwr.training.weighting import Weighting

# A site with one class is soon right about all its rows. With Keras's epsilon, Adam would scale its
# vanishing gradients up to full steps, and it would push as hard as a site that is still wrong.
SKEWED_EPSILON = 1e-4


@dataclass
class Learner:
    config: Config
    encoder: Encoder
    rows: Encoded

    def __post_init__(self) -> None:
        self.trainer = trainer_for(network_for(self.config, self.encoder))
        self.weighting = Weighting.of(self.rows, self.encoder, self.config)
        # Among skewed sites, one that took more steps would drag the average its way.
        rows = len(self.rows)
        if self.weighting.skewed:
            rows = min(math.ceil(self.encoder.site_rows), 20 * rows)  # the mean may be a lie
        self.steps = batches.steps_in_a_round(self.config, rows, self.encoder)

    def train(
        self, weights: Array, moments: Moments | None, rule: StepRule, random: Random
    ) -> tuple[Array, Moments]:
        """A round's local steps from `weights`: equation 2 of HFed-IDS, repeated."""
        moments = moments or Moments.fresh(len(weights))
        if self.config.private:
            start = weights
            for _ in range(self.steps):
                weights, moments = self.trainer.step(
                    weights, moments, self._private_gradient(weights), rule, start
                )
            return weights, moments
        if self.weighting.skewed:
            rule = replace(rule, epsilon=SKEWED_EPSILON)
        chunks = (self._jittered(chunk, random) for chunk in self._chunks(self.steps, random))
        return self.trainer.fit(weights, moments, chunks, self.weighting.offsets, rule)

    def gradient(self, weights: Array, random: Random) -> Array:
        """One batch's gradient."""
        if self.config.private:
            return self._private_gradient(weights)
        return self.trainer.gradient(weights, self._chunks(1, random), self.weighting.offsets)

    def loss(self, weights: Array) -> float:
        outputs = self.trainer.predict(weights, self.rows)
        return float(
            np.mean(
                row_losses(
                    outputs, self.rows.labels, self.weighting.weights, self.weighting.offsets
                )
            )
        )

    def _chunks(self, steps: int, random: Random) -> Iterator[batches.Chunk]:
        for order in batches.shuffled(len(self.rows), steps, self.config.batch_size, random):
            yield from batches.chunks(self.weighting, order)

    def _jittered(self, chunk: batches.Chunk, random: Random) -> batches.Chunk:
        if self.config.jitter:
            numbers = chunk.numbers[: int(chunk.steps)]
            numbers += self.config.jitter * (2 * random.random(numbers.shape, np.float32) - 1)
        return chunk

    def _private_gradient(self, weights: Array) -> Array:
        """Clipped gradients of a Poisson batch, summed and noised.

        It is not divided by the batch's size, which is private; no optimiser here minds the scale.
        """
        config = self.config
        chosen = privacy.poisson_batch(len(self.rows), config.sample_rate)
        order = np.pad(chosen, (0, -len(chosen) % config.batch_size), constant_values=-1)
        chunks = batches.chunks(self.weighting, order.reshape(-1, config.batch_size), per_row=True)
        total = self.trainer.gradient(
            weights, chunks, self.weighting.offsets, clip_norm=config.clip_norm
        )
        noise, _ = privacy.noise_and_epsilon(config)
        return total + privacy.gaussian_noise(len(total), noise * config.clip_norm)
