"""The optimiser's state and its rate."""

import math
from dataclasses import dataclass

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.training.settings import TrainingSettings

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7


@dataclass(frozen=True)
class Moments:
    first: Array
    second: Array
    steps: int = 0

    @classmethod
    def fresh(cls, size: int) -> Moments:
        return cls(np.zeros(size, np.float32), np.zeros(size, np.float32))


@dataclass(frozen=True)
class StepRule:
    """How one round's steps move the weights."""

    rate: float
    signs: bool = False
    decay: float = 0.0
    proximal: float = 0.0  # FedProx's mu
    epsilon: float = EPSILON

    @classmethod
    def of(cls, settings: TrainingSettings, number: int, proximal: float = 0.0) -> StepRule:
        """The rule of round `number`."""
        progress = (number - 1) / settings.rounds
        fall = (1 + math.cos(math.pi * progress)) / 2 if settings.schedule == "cosine" else 1
        return cls(
            settings.learning_rate * fall,
            settings.optimizer == "sign",
            settings.weight_decay,
            proximal,
        )

    def as_array(self) -> Array:
        return np.array(
            [self.rate, self.signs, self.decay, self.proximal, self.epsilon], np.float32
        )
