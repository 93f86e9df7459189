"""From the verdicts of a model with history to incidents: one an attack, whichever models fire."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import addresses, cells, names
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.records import by_key
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Times
from gridids_flwr.detection import alerts, frames
from gridids_flwr.detection.alerts import ANOMALY, ENDS, MAX_TEXT, Alert, Deduplicator
from gridids_flwr.detection.detector import Detector, Verdicts
from gridids_flwr.detection.explain import Explainer
from gridids_flwr.detection.incident import Hit, Incident
from gridids_flwr.temporal.findings import Reason
from gridids_flwr.temporal.scoring import Judged, bits

MAX_OPEN = 32
TIMELESS_ROWS = 10  # between two alerts of one incident, where records have no time


def _silences(
    judged: Judged, places: Array, by_row: Array, context: dict[str, list[str]]
) -> dict[int, list[tuple[str, ...]]]:
    """The streams that each alert finds silent. A record that only shows a silence is not its
    cause, so in `context` the silent stream takes its place."""
    silent: dict[int, list[tuple[str, ...]]] = {}
    for index in np.flatnonzero(judged.fired[places] & bits("silence")).tolist():
        ends = filter(None, (reason.ends for reason in judged.reasons(places[index])))
        silent[index] = [
            (*_address_or_mac(source), *_address_or_mac(target)) for source, target in ends
        ]
        if judged.fired[places[index]] == bits("silence") and not by_row[index]:
            own: dict[str, str] = dict(zip(ENDS, silent[index][0], strict=True))
            for role in context.keys() - {"time", frames.FRAME}:
                context[role][index] = own.get(role, "")
    return silent


def _address_or_mac(text: str) -> tuple[str, str]:
    return ("", text) if re.match(addresses.MAC, text) else (text, "")


class Incidents:
    """An alert joins an incident that had one within `window` seconds, if they share an address
    or either is nobody's own. With a window of 0, each alert stands alone."""

    def __init__(self, detector: Detector, window: float, gap: float) -> None:
        self._detector, self._explainer = detector, Explainer(detector)
        self._window = window and max(window, 2 * gap)
        self._kinds, self._unreadable = alerts.kinds_of(detector), Deduplicator(detector, window)
        self._open: list[Incident] = []
        self._rows = 0

    def add(
        self, block: Block, times: Times, time_columns: Sequence[str], verdicts: Verdicts
    ) -> list[Alert]:
        """The incidents that are over after these rows."""
        assert verdicts.over_time
        broken = replace(verdicts, alerts=verdicts.unreadable)
        ready, now = self._unreadable.add(block, times, time_columns, broken), time.time()
        judged, readable = verdicts.over_time, np.flatnonzero(~verdicts.unreadable)
        places = np.flatnonzero(verdicts.alerts[readable])
        rows, over, unexplained = readable[places], [], []
        context = alerts.context_of(block, rows, time_columns)
        if context.keys().isdisjoint(ENDS) and "source" in judged.records.addresses:  # by --stream
            context[ENDS[0]] = [
                judged.records.address("source", place) for place in places.tolist()
            ]
        silent = _silences(judged, places, verdicts.by_row[rows], context)
        blank, dated = [""] * len(rows), times.dated[rows]
        facts = (
            *(self._rows + rows + 1, judged.fired[places], judged.elapsed[places]),
            *(judged.records.times[places], np.where(dated, times.seconds[rows], now)),
            *(verdicts.confidence[rows], verdicts.novelty[rows].astype(float).round(3)),
            self._kinds[verdicts.classes[rows]],
        )
        pairs = zip(*(context.get(role, blank) for role in ENDS), strict=True)
        ports = context.get(Role.SERVICE_PORT, blank)
        for index, hit in enumerate(
            map(Hit, *(f.tolist() for f in facts), pairs, ports, strict=True)
        ):
            over += self._close(hit.elapsed, hit.row, hit.moment)
            if not (incident := self._open_to(hit)):
                own = {role: texts[index] for role, texts in context.items() if texts[index]}
                first = Alert(
                    hit.row, hit.kind, 0, 0, hit.stamp, hit.stamp, bool(dated[index]), own, count=0
                )
                first.row = int(own.get(frames.FRAME, first.row))
                self._open.append(incident := Incident(first, hit, hit.moment, hit.moment))
            explain = incident.add(hit, now)
            for pair in silent.get(index, ()):
                incident.note(pair)
            incident.alert.frames = frames.note(incident.alert.frames, context, index)
            if explain:
                unexplained.append((incident, index))
        chosen = [index for _, index in unexplained]
        said = self._reasons(block, verdicts, rows[chosen], places[chosen])
        for (incident, _), reasons in zip(unexplained, said, strict=True):
            incident.reasons |= dict.fromkeys(reasons)
        self._rows += len(block.table)
        if len(judged.elapsed):
            over += self._close(float(judged.elapsed[-1]), self._rows)
        return ready + [incident.report() for incident in over if incident.has_news]

    def _open_to(self, hit: Hit) -> Incident | None:
        if len(self._open) >= MAX_OPEN:  # so many at once are one flood
            return self._open[-1]
        for incident in reversed(self._open):
            # A record that was written late may belong to a much earlier time.
            apart = (
                incident.start - hit.moment > self._window
                or hit.moment - incident.end > self._window
            )
            related = incident.general or hit.general or not incident.addresses.isdisjoint(hit.pair)
            if related and not apart:
                return incident
        return None

    def _close(self, elapsed: float, row: int, moment: float = math.nan) -> list[Incident]:
        over, still = list[Incident](), list[Incident]()
        for incident in self._open:
            latest = incident.latest
            timeless = math.isnan(latest.moment) and row - latest.row > TIMELESS_ROWS
            # No time passes where the newest records come first.
            timeless |= (
                elapsed == latest.elapsed
                and latest.moment - moment > self._window
                and row - latest.row > TIMELESS_ROWS
            )
            ended = not self._window or timeless or elapsed - latest.elapsed > self._window
            (over if ended else still).append(incident)
        self._open = still
        return over

    def _reasons(
        self, block: Block, verdicts: Verdicts, rows: Array, places: Array
    ) -> list[list[Reason]]:
        assert verdicts.over_time
        said, columns = list(map(verdicts.over_time.reasons, places.tolist())), by_key(block.table)
        alone = np.flatnonzero(verdicts.by_row[rows])
        for index, heaviest in zip(
            alone, self._explainer.columns(verdicts, rows[alone]), strict=True
        ):
            row, kind = rows[index], self._kinds[verdicts.classes[rows[index]]]
            values = [
                f"{name} {cells.as_text(column[row : row + 1])[0].as_py()[:MAX_TEXT] or 'blank'}"
                for name in heaviest
                if (column := columns.get(names.key(name))) is not None
            ]
            like = "unlike any normal one" if kind == ANOMALY else f"like those labelled {kind}"
            text = f"the record is {like}" + f", above all in {', '.join(values)}" * bool(values)
            said[index].append(Reason(text, tuple(heaviest)))
        return said

    def on_idle(self) -> list[Alert]:
        """In a live stream an incident goes out at once, and again, under the same id, after each
        window in which it has grown."""
        now, ready = time.time(), self._unreadable.on_idle()
        for incident in self._open:
            if incident.has_news and now - (incident.sent or -math.inf) >= self._window:
                ready.append(incident.report())
        self._open = [i for i in self._open if i.has_news or now - i.touched < self._window]
        return ready

    def finish(self) -> list[Alert]:
        over, self._open = self._open, []
        return self._unreadable.finish() + [i.report() for i in over if i.has_news]
