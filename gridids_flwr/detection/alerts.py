"""From verdicts to alerts: each with its row's own context, and repeats folded into a count."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.times import IN_DOUBT, Clock
from gridids_flwr.detection.detector import Detector, Verdicts
from gridids_flwr.detection.explain import Explainer

MAX_OPEN = 10_000
MAX_TEXT = 200
_CONTEXT = (
    "time",
    "source address",
    "source port",
    "destination address",
    "service port",
    "id",
    "protocol",
)


class Alert(msgspec.Struct, gc=False):
    row: int  # from 1, not counting headers
    kind: str  # an attack class, "anomaly" or "unreadable"
    confidence: float
    novelty: float
    first: float  # seconds since 1970; the time of reading, if the row has none
    last: float
    context: dict[str, str] = msgspec.field(default_factory=dict)  # by role, as the row has it
    columns: Sequence[str] = ()
    count: int = 1


@dataclass(slots=True)
class _Window:
    start: float
    opened: float  # by this machine's clock
    alert: Alert | None  # None once it has been sent, until there is a repeat
    sent: bool = False


class Deduplicator:
    """Repeats of one class from one source, within `window` seconds, become one alert."""

    def __init__(
        self, detector: Detector, clock: Clock, window: float, warn: Callable[[str], None]
    ) -> None:
        self._explainer, self._clock, self._window = Explainer(detector), clock, window
        self._warn_once = cache(warn)
        normal = detector.encoder.normal or ("normal",)
        self._kinds = np.array(["anomaly" if c in normal else c for c in detector.classes], object)
        self._open: dict[tuple[str, str], _Window] = {}
        self._rows = 0

    def add(self, table: pa.Table, verdicts: Verdicts) -> list[Alert]:
        """The alerts that are complete after these rows."""
        positions, now = np.flatnonzero(verdicts.alerts), time.time()
        context = _context(table, positions)
        times, stamps = self._times(table, context.get("time", []), now)
        stamps = stamps or [now] * len(positions)
        kinds = self._kinds[verdicts.classes[positions]].tolist()
        confidence = verdicts.confidence[positions].tolist()
        novelty = verdicts.novelty[positions].astype(float).round(3).tolist()
        rows = (self._rows + positions + 1).tolist()
        alerts = list(map(Alert, rows, kinds, confidence, novelty, stamps, stamps, strict=True))
        self._rows += len(table)

        ready, kept = alerts, np.arange(len(alerts))
        if alerts and self._window and "source address" in context:
            moments = [now if own is None else own for own in times] or stamps
            ready, kept = self._fold(alerts, context["source address"], moments, now)
            latest = next((own for own in reversed(times) if own is not None), now)
            ready += self._close_old(now, latest) + self._close(list(self._open)[:-MAX_OPEN])
        for role, texts in context.items():
            for index in kept.tolist():
                if texts[index]:
                    alerts[index].context[role] = texts[index]
        readable = kept[~verdicts.unreadable[positions[kept]]]
        explained = self._explainer.columns(verdicts, positions[readable])
        for index, columns in zip(readable.tolist(), explained, strict=True):
            alerts[index].columns = columns
        return ready

    def _times(
        self, table: pa.Table, texts: list[str], now: float
    ) -> tuple[list[float | None], list[float]]:
        """The times by which rows fold, and those that their alerts state. A date that could be
        read two ways will do for the first, and not for the second."""
        if (column := column_with_role(table, "time")) is not None:
            self._clock.learn(column)
        times, doubted = self._clock.read(texts), set(filter(self._clock.doubts, texts))
        if doubted:
            self._warn_once(f"{IN_DOUBT}. Until one tells, alerts carry the time of reading")
        return times, [
            now if own is None or text in doubted else own
            for own, text in zip(times, texts, strict=True)
        ]

    def _fold(
        self, alerts: list[Alert], sources: list[str], moments: list[float], now: float
    ) -> tuple[list[Alert], Array]:
        """The alerts that this completes, and the positions of those that are no repeat."""
        ready, kept = [], []
        for index, (alert, source) in enumerate(zip(alerts, sources, strict=True)):
            key, moment = (source, alert.kind), moments[index]
            window = self._open.get(key)
            if window and abs(moment - window.start) >= self._window:
                ready += self._close([key])
                window = None
            if window and (earlier := window.alert):
                earlier.count += 1
                earlier.first = min(earlier.first, alert.first)
                earlier.last = max(earlier.last, alert.last)
                continue
            kept.append(index)
            if window:
                window.alert = alert
            elif source:
                self._open[key] = _Window(moment, now, alert)
            else:
                ready.append(alert)
        return ready, np.array(kept, int)

    def on_idle(self) -> list[Alert]:
        """In a live stream a first alert goes at once; its repeats follow as one more."""
        ready = self._close_old(time.time())
        for window in self._open.values():
            if window.alert and not window.sent:
                ready.append(window.alert)
                window.alert, window.sent = None, True
        return ready

    def finish(self) -> list[Alert]:
        return self._close(list(self._open))

    def _close_old(self, now: float, latest: float = -np.inf) -> list[Alert]:
        """Windows end by the rows' own time, or else by this machine's clock."""
        return self._close(
            [
                key
                for key, window in self._open.items()
                if max(latest - window.start, now - window.opened) >= self._window
            ]
        )

    def _close(self, keys: list[tuple[str, str]]) -> list[Alert]:
        return [alert for key in keys if (alert := self._open.pop(key).alert)]


def column_with_role(table: pa.Table, role: str) -> Any:
    wanted = ("proto", "protocol", "protocoltype")
    found = (
        name
        for name in table.column_names
        if names.role(name) == role or (role == "protocol" and names.key(name) in wanted)
    )
    return table[name] if (name := next(found, None)) else None


def _context(table: pa.Table, positions: Array) -> dict[str, list[str]]:
    context = {}
    for role in _CONTEXT:
        if (column := column_with_role(table, role)) is not None:
            words, which = cells.as_words(column.take(positions))
            texts = ["" if word == "-" else word.strip()[:MAX_TEXT] for word in words.to_pylist()]
            context[role] = np.array(texts, object)[which].tolist()
    return context
