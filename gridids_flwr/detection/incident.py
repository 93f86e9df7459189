"""One incident, as its alerts add up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from gridids_flwr.detection.alerts import ANOMALY, Alert
from gridids_flwr.temporal.findings import Reason
from gridids_flwr.temporal.scoring import bits

MAX_PAIRS = 1024  # of source and target in one incident; further records are only counted
MAX_REASONS = 8
MAX_COLUMNS = 6
# What these checks notice is the plant's or the network's, whoever's record it shows on.
_OF_NOBODY = bits("process", "signal", "frozen", "missing", "silence", "streams")


class Hit(NamedTuple):
    """One record's alert."""

    row: int  # in the source, from 1
    fired: int
    elapsed: float
    moment: float
    stamp: float  # its true time, or else the time of reading
    confidence: float
    novelty: float
    kind: str
    pair: tuple[str, ...]
    port: str

    @property
    def general(self) -> bool:
        return bool(self.fired & _OF_NOBODY) or not any(self.pair)


@dataclass(slots=True)
class Incident:
    alert: Alert
    latest: Hit
    start: float  # by its records' own times
    end: float
    touched: float = 0.0  # by this machine's clock, like the next
    sent: float | None = None
    general: bool = False
    addresses: set[str] = field(default_factory=set)
    pairs: dict[tuple[str, ...], None] = field(default_factory=dict)
    ports: dict[str, None] = field(default_factory=dict)
    kinds: Counter[str] = field(default_factory=Counter)
    causes: set[object] = field(default_factory=set)
    reasons: dict[Reason, None] = field(default_factory=dict)

    def add(self, hit: Hit, now: float) -> bool:
        """Whether this alert has a new cause, which is worth explaining."""
        alert, self.latest, self.touched = self.alert, hit, now
        alert.count += 1
        alert.first, alert.last = min(alert.first, hit.stamp), max(alert.last, hit.stamp)
        alert.confidence = max(alert.confidence, hit.confidence)
        alert.novelty = max(alert.novelty, hit.novelty)
        self.start, self.end = min(self.start, hit.moment), max(self.end, hit.moment)
        self.general |= (general := hit.general)
        self.kinds[hit.kind] += 1
        self.note(hit.pair)
        if hit.port and len(self.ports) < MAX_PAIRS:
            self.ports[hit.port] = None
        if len(self.causes) >= MAX_REASONS:
            return False
        known = len(self.causes)
        self.causes.add((hit.fired, hit.kind, general or hit.pair))
        return len(self.causes) > known

    def note(self, pair: tuple[str, ...]) -> None:
        if pair not in self.pairs and any(pair):
            if len(self.pairs) < MAX_PAIRS:
                self.pairs[pair] = None
                self.addresses.update(filter(None, pair))
            else:
                self.alert.unlisted += 1

    @property
    def has_news(self) -> bool:
        return self.sent is None or self.sent < self.touched

    def report(self) -> Alert:
        """All that is known so far, under the id of its first row."""
        named = [kind for kind, _ in self.kinds.most_common() if kind != ANOMALY] or [ANOMALY]
        reasons = list(self.reasons)[:MAX_REASONS]
        columns = dict.fromkeys(name for reason in reasons for name in reason.columns)
        update, self.sent = self.sent is not None, self.touched
        return msgspec.structs.replace(
            self.alert,
            kind=named[0],
            other_kinds=tuple(named[1:]),
            reasons=tuple(reason.text for reason in reasons),
            columns=list(columns)[:MAX_COLUMNS],
            pairs=tuple(self.pairs),
            ports=tuple(self.ports) if len(self.ports) > 1 else (),
            update=update,
        )
