"""Where a model's thresholds lie."""

from dataclasses import dataclass

from gridids_flwr.keys import Settings, key


@dataclass(frozen=True, kw_only=True)
class ThresholdSettings(Settings):
    false_alarm_rate: float | None = key(
        None, "Adds the novelty model, and holds alerts on normal rows to this", within="(0, 1)"
    )
    anomaly_share: float = key(
        0.005, "The most of its training rows that a TAE's inflection may flag", within="[0, 1]"
    )
