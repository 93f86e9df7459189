"""How a site trains, and with what privacy."""

from dataclasses import dataclass

from gridids_flwr.keys import Settings, key
from gridids_flwr.models.settings import ModelSettings
from gridids_flwr.pattern import Pattern
from gridids_flwr.training import accounting


@dataclass(frozen=True, kw_only=True)
class PrivacySettings(Settings):
    epsilon: float | None = key(
        None, "Each site's privacy budget for the run", within="[0.01, 1e3]"
    )
    delta: float = key(1e-5, "The delta of the privacy guarantee", within="[1e-12, 1)")
    clip_norm: float = key(1.0, "The L2 bound on a row's gradient", within="(0, 1e6]")
    sample_rate: float = key(0.1, "A row's chance to be in a private step", within="(0, 1]")
    rounds: int
    local_steps: int | None

    def mechanism(self) -> tuple[accounting.Mechanism, float]:
        """The noise that fits the whole run into `epsilon`, and what it spends."""
        assert self.epsilon
        steps = self.rounds * (self.local_steps or 1)
        return accounting.calibrate(self.epsilon, self.sample_rate, steps, self.delta)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    rounds: int = key(20, "Rounds of training", within="[1, 1e5]")
    local_epochs: int | None = key(
        None,
        "Passes over a site's rows in a round; sized from the data if unset",
        within="[1, 1e4]",
    )
    local_steps: int | None = key(None, "Steps in a round, in place of epochs", within="[1, 1e6]")
    batch_size: int = key(128, "Rows a step", within="[2, 8192]")
    optimizer: str = key("adam", "Adam, or steps along the signs", choices=("adam", "sign"))
    keep_moments: bool = key(False, "Meters keep Adam's moments between rounds; regions always do")
    learning_rate: float = key(0.005, "The optimiser's highest rate", within="(0, 10]")
    schedule: str = key("cosine", "The rate over the rounds", choices=("cosine", "constant"))
    weight_decay: float = key(0.0, "Decoupled weight decay", within="[0, 10]")
    jitter: float = key(0.0, "Noise added to encoded training numbers", within="[0, 1]")
    balance: float = key(0.0, "Weighs each class by its share to minus this", within="[0, 1]")
    skew_correction: bool = key(True, "Adjusts a site's training for its own mix of classes")
    model: ModelSettings
    privacy: PrivacySettings
    pattern: Pattern
    defence: bool
