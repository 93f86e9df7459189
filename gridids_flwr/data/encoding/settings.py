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
    split: str
    split_by_time: bool
    false_alarm_rate: float | None
    alerts_per_day: float | None
    budget: str

    @property
    def private(self) -> bool:
        return self.epsilon is not None

    @property
    def keeps_order(self) -> bool:
        """Whether the training rows follow each other, so that they have a history."""
        whole = self.split_by_time or self.data.test_data or self.split not in ("rows", "hash")
        return bool(whole) and self.data.columns.time != "none"
