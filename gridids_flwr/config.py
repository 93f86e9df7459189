"""All the settings of a run: a small record for each part, which is given only that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gridids_flwr.data.encoding.settings import EncoderSettings
from gridids_flwr.data.sets.settings import ColumnSettings, DataSettings
from gridids_flwr.data.splitting.settings import SplitSettings
from gridids_flwr.detection.settings import ThresholdSettings
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.exchange.settings import (
    AggregationSettings,
    AttackSettings,
    FaultSettings,
    FederationSettings,
    GossipSettings,
)
from gridids_flwr.keys import Key, Settings, is_record, key, own_keys
from gridids_flwr.models.settings import ModelSettings
from gridids_flwr.pattern import Pattern
from gridids_flwr.training.settings import PrivacySettings, TrainingSettings
from gridids_flwr.transport.settings import HostingSettings


@dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    preset: str = key("demo", "A preset's name, or the path of a TOML file")
    out: str | None = key(None, "The run's folder; a new one under runs/ if unset")
    resume: bool = key(False, "Go on from the checkpoint in the run's folder")
    seed: int = key(0, "Draws the split, the partition and the training", within="[0, 4e9]")
    options: str | None = key(
        None, "Parameters of the model, strategy, rule or attack, such as factor=10,width=64"
    )
    stop_at: float | None = key(None, "For timing: stop at this test accuracy", within="(0, 1]")


@dataclass(frozen=True, kw_only=True)
class Config:
    run: RunSettings
    data: DataSettings
    columns: ColumnSettings
    split: SplitSettings
    encoding: EncoderSettings
    model: ModelSettings
    thresholds: ThresholdSettings
    training: TrainingSettings
    pattern: Pattern
    federation: FederationSettings
    aggregation: AggregationSettings
    gossip: GossipSettings
    privacy: PrivacySettings
    faults: FaultSettings
    attack: AttackSettings
    hosting: HostingSettings
    set_by_user: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if conflict := next(self._conflicts(), None):
            raise InputError(conflict)
        if self.private and (leak := next(self._leaks(), None)):
            raise InputError(f"epsilon={self.privacy.epsilon} cannot be kept with {leak}")

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], set_by_user: tuple[str, ...] = ()) -> Config:
        """From typed values. A key that is absent has its default."""
        for name in keys.keys() - KEYS.keys():
            raise unknown("key", name, KEYS)
        values = DEFAULTS | dict(keys)
        for name, value in values.items():  # first, since one record reads another's keys
            KEYS[name].check(name, value)
        records: dict[str, Any] = {name: kind.of(values) for name, kind in _RECORDS.items()}
        return cls(**records, set_by_user=set_by_user)

    def as_keys(self) -> dict[str, Any]:
        return {
            key: getattr(getattr(self, name), key.replace("-", "_"))
            for name, kind in _RECORDS.items()
            for key in own_keys(kind)
        }

    def with_keys(self, **changes: Any) -> Config:
        changed = {name.replace("_", "-"): value for name, value in changes.items()}
        return self.from_keys(self.as_keys() | changed, self.set_by_user)

    @property
    def private(self) -> bool:
        return self.privacy.epsilon is not None

    def _conflicts(self) -> Iterator[str]:
        model = f"model={self.model.model}"
        if self.model.classical and not self.pattern.pooled:
            yield f"{model} cannot be federated; it needs strategy=central"
        if self.model.classical and (self.private or self.thresholds.false_alarm_rate):
            yield f"{model} takes neither epsilon nor false-alarm-rate"

    def _leaks(self) -> Iterator[str]:
        """What would leave a site without the noise that epsilon accounts for."""
        if self.data.dataset == "table":
            yield "dataset=table: its columns, categories and classes come from the rows"
        if (encoder := self.encoding.encoder) != "quantile":
            yield f"encoder={encoder}: its ranges come from the rows; use encoder=quantile"
        if self.thresholds.false_alarm_rate:
            yield (
                "false-alarm-rate: the threshold comes from the rows; "
                "run `gridids calibrate` at each site instead"
            )
        if self.pattern.needs_loss:
            yield f"strategy={self.pattern.strategy}: it needs each site's loss"


_RECORDS: dict[str, Any] = {f.name: f.type for f in fields(Config) if is_record(f.type)}
KEYS: dict[str, Key] = {k: rule for kind in _RECORDS.values() for k, rule in own_keys(kind).items()}
DEFAULTS: dict[str, Any] = {name: rule.default for name, rule in KEYS.items()}
