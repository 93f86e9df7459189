"""One site's training for one round."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridids_flwr.arrays import Array, Random
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.models.network import network_for
from gridids_flwr.training import batches
from gridids_flwr.training.loop import row_losses, trainer_for
from gridids_flwr.training.optimizer import Moments, StepRule
from gridids_flwr.training.settings import TrainingSettings
from gridids_flwr.training.weighting import Weighting

# A site with one class is soon right about all its rows. With Keras's epsilon, Adam would scale its
# vanishing gradients up to full steps, and it would push as hard as a site that is still wrong.
SKEWED_EPSILON = 1e-4


@dataclass
class Learner:
    settings: TrainingSettings
    encoder: Encoder
    rows: Encoded

    def __post_init__(self) -> None:
        self.trainer = trainer_for(network_for(self.settings.model, self.encoder))
        self.weighting = Weighting.of(self.rows, self.encoder, self.settings)
        # Among skewed sites, one that took more steps would drag the average its way.
        rows = len(self.rows)
        if self.weighting.skewed:
            rows = min(math.ceil(self.encoder.site_rows), 20 * rows)  # the mean may be a lie
        self.steps = batches.steps_in_a_round(self.settings, rows, self.encoder)

    @property
    def counts_as(self) -> int:
        """Rows, when sites are averaged."""
        return self.weighting.counts_as

    @property
    def labelled(self) -> bool:
        return bool((self.rows.labels >= 0).any())

    def relabelled(self, rows: Encoded) -> Self:
        """For an attacker's rows, without the skew correction that would undo their labels."""
        return replace(self, settings=replace(self.settings, skew_correction=False), rows=rows)

    def train(
        self, weights: Array, moments: Moments | None, rule: StepRule, random: Random
    ) -> tuple[Array, Moments]:
        """A round's local steps from `weights`: equation 2 of HFed-IDS, repeated."""
        moments = moments or Moments.fresh(len(weights))
        if self.weighting.skewed:
            rule = replace(rule, epsilon=SKEWED_EPSILON)
        chunks = (self._jittered(chunk, random) for chunk in self._chunks(self.steps, random))
        return self.trainer.fit(weights, moments, chunks, self.weighting.offsets, rule)

    def gradient(self, weights: Array, random: Random) -> Array:
        """One batch's gradient."""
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
        for order in batches.shuffled(len(self.rows), steps, self.settings.batch_size, random):
            yield from batches.chunks(self.weighting, order)

    def _jittered(self, chunk: batches.Chunk, random: Random) -> batches.Chunk:
        if self.settings.jitter:
            numbers = chunk.numbers[: int(chunk.steps)]
            numbers += self.settings.jitter * (2 * random.random(numbers.shape, np.float32) - 1)
        return chunk
