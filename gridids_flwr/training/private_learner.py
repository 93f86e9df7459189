"""A site's training in a private run. Its rows reach nothing but `gradient`, which is noised."""

import numpy as np

from gridids_flwr.arrays import Array, Random
from gridids_flwr.models.network import network_for
from gridids_flwr.training import batches, privacy
from gridids_flwr.training.learner import Learner
from gridids_flwr.training.loop import trainer_for
from gridids_flwr.training.optimizer import Moments, StepRule
from gridids_flwr.training.weighting import Weighting
from gridids_flwr.wire import MalformedError


class PrivateLearner(Learner):
    def __post_init__(self) -> None:
        self.trainer = trainer_for(network_for(self.settings.model, self.encoder))
        self.weighting = Weighting.even(self.rows, self.encoder)
        self.steps = self.settings.local_steps or 1

    @property
    def labelled(self) -> bool:
        return True

    def train(
        self, weights: Array, moments: Moments | None, rule: StepRule, random: Random
    ) -> tuple[Array, Moments]:
        start, moments = weights, moments or Moments.fresh(len(weights))
        for _ in range(self.steps):
            gradient = self.gradient(weights, random)
            weights, moments = self.trainer.step(weights, moments, gradient, rule, start)
        return weights, moments

    def gradient(self, weights: Array, random: Random) -> Array:
        """Clipped gradients of a Poisson batch, summed and noised.

        It is not divided by the batch's size, which is private; no optimiser here minds the scale.
        """
        mechanism, _ = self.settings.privacy.mechanism()
        total = self.clipped_sum(weights, privacy.poisson_batch(len(self.rows), mechanism.rate))
        return total + privacy.gaussian_noise(
            len(total), mechanism.noise * self.settings.privacy.clip_norm
        )

    def clipped_sum(self, weights: Array, chosen: Array) -> Array:
        size = self.settings.batch_size
        order = np.pad(chosen, (0, -len(chosen) % size), constant_values=-1).reshape(-1, size)
        chunks = batches.chunks(self.weighting, order, per_row=True)
        offsets = self.weighting.offsets
        return self.trainer.gradient(
            weights, chunks, offsets, clip_norm=self.settings.privacy.clip_norm
        )

    def loss(self, weights: Array) -> float:
        raise MalformedError("a private site gives no loss")
