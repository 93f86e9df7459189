"""Where a model's thresholds lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from gridids_flwr.keys import Settings, key
from gridids_flwr.temporal.budget import Budget


@dataclass(frozen=True, kw_only=True)
class ThresholdSettings(Settings):
    false_alarm_rate: float | None = key(
        None, "Adds the novelty model, and holds alerts on normal rows to this", within="(0, 1)"
    )
    alerts_per_day: float | None = key(
        None,
        "With times: false incidents a day; 1, or 1 in 1,000 rows, if unset",
        within="(0, 1e6]",
    )
    budget: str = key(
        "incidents",
        "What false alerts are counted in, with times; rows where you set false-alarm-rate",
        choices=("incidents", "rows"),
    )
    anomaly_share: float = key(
        0.005, "The most of its training rows that a TAE's inflection may flag", within="[0, 1]"
    )

    def conflicts(self) -> Iterator[str]:
        if self.alerts_per_day and self.budget == "rows":
            yield "set false-alarm-rate or alerts-per-day, not both"

    @property
    def allowed(self) -> Budget:
        """For a model with history."""
        return Budget.of(self.budget, self.alerts_per_day, self.false_alarm_rate)
