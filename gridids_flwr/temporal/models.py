"""The learned parts: what all sites share, and what one site adds and keeps to itself."""

from dataclasses import dataclass, field

from gridids_flwr.temporal.budget import Budget, Rung, Thresholds
from gridids_flwr.temporal.combinations import Known
from gridids_flwr.temporal.kinds import Columns, Kind
from gridids_flwr.temporal.process import Process
from gridids_flwr.temporal.rhythm import Rhythm
from gridids_flwr.temporal.signals import Habits, Signal
from gridids_flwr.temporal.talkers import Talkers
from gridids_flwr.temporal.timeline import SHORTEST_GAP


@dataclass(frozen=True)
class SharedModel:
    columns: Columns
    kinds: dict[str, Kind] = field(default_factory=dict)
    gap: float = SHORTEST_GAP  # seconds without an alert that end an episode
    signals: tuple[Signal, ...] = ()
    habits: Habits | None = None
    process: Process | None = None
    sequence: Known = field(default_factory=Known)
    thresholds: Thresholds = field(default_factory=Thresholds)
    sites: int = 0

    @property
    def continuous_checks(self) -> tuple[str, ...]:
        return ("process", "signal", "frozen", "missing") if self.signals else ()


@dataclass(frozen=True)
class SiteModel:
    """Never sent anywhere."""

    process: Process | None
    sequence: Known
    talkers: Talkers
    rhythm: Rhythm | None  # only with a clock
    budget: Budget
    thresholds: Thresholds
    ladder: list[Rung]


@dataclass(frozen=True)
class TemporalModel:
    shared: SharedModel
    site: SiteModel | None = None
