"""How sites agree on an encoder."""

from dataclasses import dataclass

from gridids_flwr.data.sets.settings import DataSettings
from gridids_flwr.keys import Settings, key


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(Settings):
    encoder: str = key("quantile", "How numbers are scaled", choices=("quantile", "min-max", "pca"))
    data: DataSettings
    defence: bool
    epsilon: float | None

    @property
    def private(self) -> bool:
        return self.epsilon is not None
