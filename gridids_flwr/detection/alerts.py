"""From verdicts to alerts: each with its row's own context, and repeats folded into a count."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import addresses, cells, names
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Times
from gridids_flwr.detection import frames
from gridids_flwr.detection.detector import Detector, Verdicts
from gridids_flwr.detection.explain import Explainer
from gridids_flwr.detection.frames import Frames

MAX_OPEN = 10_000
MAX_TEXT = 200
MAX_PORTS = 256  # in one alert; then the next begins
_SENDER = (Role.SOURCE_ADDRESS, Role.SOURCE_MAC)
_TARGET = (Role.DESTINATION_ADDRESS, Role.DESTINATION_MAC)
ENDS = (*_SENDER, *_TARGET)
ANOMALY = "anomaly"
_PROTOCOL = ("proto", "protocol", "protocoltype", "pr", "ipproto", "wscolprotocol")
type _Key = tuple[str, ...]


class Alert(msgspec.Struct, gc=False):
    row: int  # from 1, not counting headers
    kind: str  # an attack class, "anomaly" or "unreadable"
    confidence: float
    novelty: float
    first: float  # seconds since 1970
    last: float
    dated: bool  # false: the row has no true time, and those two are the time of reading
    context: dict[str, str] = msgspec.field(default_factory=dict)  # by role, as the row has it
    columns: Sequence[str] = ()
    count: int = 1
    ports: tuple[str, ...] = ()  # each one that its repeats went to, if they differ
    frames: Frames | None = None  # of a capture
    # Of an incident:
    reasons: tuple[str, ...] = ()
    pairs: tuple[tuple[str, ...], ...] = ()  # each source and target, by the roles in ENDS
    unlisted: int = 0  # rows between yet others
    other_kinds: tuple[str, ...] = ()
    update: bool = False  # it was sent before, and this says all that is known by now


@dataclass(slots=True)
class _Window:
    start: float
    opened: float  # by this machine's clock
    alert: Alert | None  # None once it has been sent, until there is a repeat
    ports: dict[str, None]
    sent: bool = False


class Deduplicator:
    """Repeats of a class from one source to one target, within `window` seconds, are one alert."""

    def __init__(self, detector: Detector, window: float) -> None:
        self._explainer, self._window = Explainer(detector), window
        self._kinds = kinds_of(detector)
        self._open: dict[_Key, _Window] = {}
        self._rows = 0

    def add(
        self, block: Block, times: Times, time_columns: Sequence[str], verdicts: Verdicts
    ) -> list[Alert]:
        """The alerts that are complete after these rows."""
        positions, now = np.flatnonzero(verdicts.alerts), time.time()
        context = context_of(block, positions, time_columns)
        seconds, dated = times.seconds[positions], times.dated[positions]
        stamps = np.where(dated, seconds, now).tolist()
        kinds = self._kinds[verdicts.classes[positions]].tolist()
        confidence = verdicts.confidence[positions].tolist()
        novelty = verdicts.novelty[positions].astype(float).round(3).tolist()
        rows = (self._rows + positions + 1).tolist()
        alerts = list(
            map(
                Alert, rows, kinds, confidence, novelty, stamps, stamps, dated.tolist(), strict=True
            )
        )
        self._rows += len(block.table)

        for index, alert in enumerate(alerts if block.frames else ()):
            alert.row, alert.frames = (
                int(context[frames.FRAME][index]),
                frames.note(None, context, index),
            )

        ready, kept = alerts, np.arange(len(alerts))
        if alerts and self._window and context.keys() & _SENDER:
            ready, kept = self._fold(alerts, context, np.nan_to_num(seconds, nan=now).tolist(), now)
            latest = float(np.r_[now, seconds[~np.isnan(seconds)]][-1])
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

    def _fold(
        self, alerts: list[Alert], context: dict[str, list[str]], moments: list[float], now: float
    ) -> tuple[list[Alert], Array]:
        """The alerts that this completes, and the positions of those that are no repeat."""
        ready, kept, blank = [], [], [""] * len(alerts)
        ends = (context.get(role, blank) for role in ENDS)
        keys = zip(*ends, [alert.kind for alert in alerts], strict=True)
        ports = context.get(Role.SERVICE_PORT, blank)
        for index, (alert, key, port) in enumerate(zip(alerts, keys, ports, strict=True)):
            window, moment = self._open.get(key), moments[index]
            if window and (
                abs(moment - window.start) >= self._window or len(window.ports) >= MAX_PORTS
            ):
                ready += self._close([key])
                window = None
            if window and (earlier := window.alert):
                earlier.count += 1
                earlier.frames = frames.note(earlier.frames, context, index)
                earlier.first = min(earlier.first, alert.first)
                earlier.last = max(earlier.last, alert.last)
                if port not in window.ports:
                    window.ports[port] = None
                    earlier.ports = tuple(filter(None, window.ports))
                continue
            kept.append(index)
            if window:
                window.alert, window.ports = alert, {port: None}
            elif key[0] or key[1]:
                self._open[key] = _Window(moment, now, alert, {port: None})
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

    def _close(self, keys: list[_Key]) -> list[Alert]:
        return [alert for key in keys if (alert := self._open.pop(key).alert)]


def kinds_of(detector: Detector) -> Array:
    """What an alert is called, for each class."""
    normal = detector.encoder.normal or ("normal",)
    return np.array([ANOMALY if name in normal else name for name in detector.classes], object)


def context_of(block: Block, positions: Array, time_columns: Sequence[str]) -> dict[str, list[str]]:
    """By role, the texts of the rows at `positions`."""
    roles, present = block.roles, block.table.column_names
    clock = [name for name in present if names.find(name, time_columns)]
    ids = [name for name in present if roles.get(name) is Role.ID][:1]
    protocols = [name for name in present if names.key(name) in _PROTOCOL][:1]
    table = block.table.select(list(dict.fromkeys([*roles, *clock, *protocols]))).take(positions)
    if not len(positions) or not table.num_columns:
        return {}
    written = [cells.as_text(table[name]) for name in clock]
    columns = {"time": pc.binary_join_element_wise(*written, " ")} if written else {}
    columns |= {role.value: column for role, column in addresses.ends(table, roles).items()}
    for role, named in (("id", ids), ("protocol", protocols)):
        if named:
            columns[role] = table[named[0]]
    if block.frames:
        said = (block.table[name].take(positions) for name in ("channel", "function", "subject"))
        columns[frames.MESSAGE] = pc.binary_join_element_wise(*said, ", ", null_handling="skip")
        columns[frames.FRAME] = pa.array(block.lines[positions])
    context = {}
    for role, column in columns.items():
        words, which = cells.as_words(column)
        texts = ["" if word == "-" else word.strip()[:MAX_TEXT] for word in words.to_pylist()]
        context[role] = np.array(texts, object)[which].tolist()
    return context
