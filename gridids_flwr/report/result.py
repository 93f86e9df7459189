"""result.json as typed records. Scores are fractions; None means not measured."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gridids_flwr import stored
from gridids_flwr.files import DataFile, write_atomically
from gridids_flwr.temporal.budget import Budget
from gridids_flwr.temporal.events import EventScores
from gridids_flwr.temporal.models import SharedModel


@dataclass
class Traffic:
    to_edge: int = 0
    to_cloud: int = 0
    down: int = 0
    peer_to_peer: int = 0

    @property
    def uplink(self) -> int:
        """What the sites themselves sent."""
        return (self.to_edge or self.to_cloud) + self.peer_to_peer


@dataclass(kw_only=True)
class Round:
    round: int
    train_seconds: float = 0.0
    accuracy: float | None = None
    consensus: float | None = None
    bytes: Traffic = field(default_factory=Traffic)
    sites: list[int] = field(default_factory=list)  # whose updates counted
    distrusted: list[int] = field(default_factory=list)
    late: list[int] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Rates:
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassScores(Rates):
    rows: int


@dataclass(kw_only=True)
class Scores:
    split: str
    rows: int
    accuracy: float | None = None
    macro_f1: float | None = None
    majority_accuracy: float | None = None
    worst_site_accuracy: float | None = None
    exported_accuracy: float | None = None
    false_alarm_rate: float | None = None
    attack_recall: float | None = None
    alert_accuracy: float | None = None  # attack or not, whatever the class
    unseen_attack_recall: float | None = None  # on attack types that no training row has
    backdoor_success: float | None = None
    repeated_rows: float | None = None  # the share that equal a training row
    weighted: Rates | None = None
    classes: dict[str, ClassScores] = field(default_factory=dict)
    confusion: list[list[float]] = field(default_factory=list)  # true class by predicted class
    sites: list[float | None] = field(default_factory=list)
    files: dict[str, float] = field(default_factory=dict)
    mean_file_accuracy: float | None = None
    events: EventScores | None = None  # as an operator counts, where the rows have times


@dataclass(frozen=True)
class Trace:
    """One source's scores over time: in each of some hundred bins, the highest."""

    name: str
    dated: bool
    times: list[float]
    scores: list[float]  # against the threshold: above 1 is an alert
    attacks: list[tuple[float, float]]


@dataclass
class OverTime:
    """What was learned of how records follow each other."""

    kinds: dict[str, str]  # of each column
    gap: float  # seconds without an alert that end an incident
    budget: Budget
    notes: dict[str, list[str]] = field(default_factory=dict)  # by site
    site_models: list[str] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)  # of the test rows

    @classmethod
    def of(cls, model: SharedModel, budget: Budget) -> OverTime:
        return cls(dict(model.kinds), model.gap, budget)


@dataclass(frozen=True)
class Privacy:
    epsilon: float
    delta: float
    noise_multiplier: float
    steps: int


@dataclass(kw_only=True)
class Result:
    format: int = 1
    config: dict[str, Any]
    synthetic: bool
    parameters: int
    privacy: Privacy | None
    test: Scores | None
    validation: Scores | None = None
    rounds: list[Round]
    data: list[DataFile] = field(default_factory=list)
    site_names: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    sites_left_out: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on how the files were read
    links: list[list[int]] = field(default_factory=list)  # edges' meters, or regions' peers
    attackers: list[int] = field(default_factory=list)
    distrusted: list[int] = field(default_factory=list)  # screened out in most of their rounds
    anomaly_threshold: float | None = None
    threshold_rows: int = 0
    over_time: OverTime | None = None
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0

    def save(self, path: Path) -> None:
        write_atomically(path, msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")

    @classmethod
    def load(cls, path: Path) -> Result:
        return _FORMAT.load(path)


_FORMAT = stored.Format(Result, "result")
