"""Judging whole sources, and counting the alerts as an operator does."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import observing
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.records import Records
from gridids_flwr.detection import Detector
from gridids_flwr.errors import InputError
from gridids_flwr.report.result import Trace
from gridids_flwr.report.scores import Truth
from gridids_flwr.temporal import events, timeline
from gridids_flwr.temporal.budget import RECORD_SECONDS
from gridids_flwr.temporal.events import Event, EventScores

MAX_EVENTS = 100_000
TRACE_BINS = 400
CAPTURE_GAP = 60  # seconds; an attack on the wire has a tail of retries and late replies
_SLICE = 65536


@dataclass(frozen=True)
class Judged:
    """Some of one source's rows, each judged with all the history before it."""

    name: str
    rows: Records
    classes: Array
    alerts: Array
    scores: Array
    seconds: Array
    days: float
    gap: float
    clocked: bool
    attacks: list[Event]  # by the labels

    @classmethod
    def of(
        cls, detector: Detector, name: str, source: Records, picked: Array, benign: Sequence[str]
    ) -> Judged:
        session, seconds, parts = detector.session(), source.times.seconds, []
        for start in range(0, len(source), _SLICE):
            verdicts = session.judge(
                source.table.slice(start, _SLICE), seconds[start : start + _SLICE]
            )
            classes = np.where(verdicts.unreadable, 0, verdicts.classes)
            parts.append((classes, verdicts.alerts, verdicts.novelty))
        classes, alerts, scores = (
            np.concatenate(part)[picked] for part in zip(*parts, strict=True)
        )
        seconds = observing.moments(seconds, detector.decisions)
        temporal, rows = detector.model.temporal, source.take(np.flatnonzero(picked))
        gap = temporal.shared.gap if temporal else timeline.gap_of(np.sort(seconds))
        gap = max(gap, CAPTURE_GAP) if source.captured else gap
        order = np.argsort(seconds)
        days = float(np.nansum(np.diff(seconds[order])[picked[order][1:]])) / timeline.DAY
        truth = Truth.of(rows.labels, detector.encoder, benign)
        attacked = np.flatnonzero((truth.codes >= 0) & ~truth.is_normal[truth.codes])
        words, which = cells.as_words(rows.labels.take(attacked))
        named = np.array([word.strip() for word in words.to_pylist()], object)[which]
        if detector.encoder.classes:
            named = np.array(truth.classes, object)[truth.codes[attacked]]
        attacks = events.labelled_events(seconds[picked][attacked], named, gap)
        clocked = not detector.decisions.by_order
        return cls(
            name, rows, classes, alerts, scores, seconds[picked], days, gap, clocked, attacks
        )

    def trace(self) -> Trace | None:
        timed = np.flatnonzero(np.isfinite(self.seconds))
        if not len(timed) or not (span := np.ptp(seconds := self.seconds[timed])):
            return None
        bins = ((seconds - seconds.min()) / span * (TRACE_BINS - 1)).astype(int)
        scores = np.where(
            self.alerts, np.maximum(self.scores, 1.01), np.minimum(self.scores, 0.999)
        )
        highest, times = np.full((2, TRACE_BINS), -np.inf)
        np.maximum.at(highest, bins, scores[timed])
        np.maximum.at(times, bins, seconds)
        unit, filled = 1 if self.clocked else RECORD_SECONDS, np.isfinite(highest)
        return Trace(
            self.name,
            self.clocked and bool(self.rows.times.dated[timed].all()),
            (times[filled] / unit).round(3).tolist(),
            highest[filled].round(3).tolist(),
            [(attack.start / unit, attack.end / unit) for attack in self.attacks[:TRACE_BINS]],
        )


def by_labels(sources: Sequence[Judged]) -> EventScores | None:
    """Each source is counted by itself. None if no row has a time."""
    if all(np.isnan(source.seconds).all() for source in sources):
        return None
    total = EventScores.summed(
        [events.score(s.seconds, s.alerts, s.attacks, s.gap, s.days) for s in sources]
    )
    return total if sources[0].clocked else _in_records(total)


def by_events(sources: Sequence[Judged], listed: Sequence[Event]) -> EventScores:
    """The sources are views of one network at one time, so their alerts are counted together."""
    for source in sources:
        if not source.clocked or not source.rows.times.dated.any():
            raise InputError(
                f"{source.name}: has no dates to match --events by; label its rows instead"
            )
    seconds = np.concatenate([source.seconds for source in sources])
    alerts = np.concatenate([source.alerts for source in sources])
    covered, reached, within = 0.0, -np.inf, np.zeros(len(listed), bool)
    for start, end in sorted((np.nanmin(s.seconds), np.nanmax(s.seconds)) for s in sources):
        covered, reached = covered + max(end - max(start, reached), 0), max(end, reached)
        within |= [event.start <= end and event.end >= start for event in listed]
    if listed and not within.any():
        raise InputError(
            "no event falls within the records' period; check the time zones, as with --zone"
        )
    listed = [event for event, inside in zip(listed, within, strict=True) if inside]
    return events.score(seconds, alerts, listed, sources[0].gap, float(covered) / timeline.DAY)


def _in_records(scores: EventScores) -> EventScores:
    def records(seconds: float) -> float:
        return float(round(seconds / RECORD_SECONDS))

    attacks = [
        replace(
            a,
            start=records(a.start) + 1,
            end=records(a.end) + 1,
            delay=a.delay and records(a.delay),
        )
        for a in scores.attacks
    ]
    return replace(EventScores.of(attacks, scores.false_incidents, 0), unit="records")


def read_events(path: Path) -> list[Event]:
    """A CSV file of start, end and name. A time that names no zone is in UTC."""
    listed = []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            lines = csv.DictReader(file, restval="")
            lines.fieldnames = [name.strip().lower() for name in lines.fieldnames or ()]
            if not {"start", "end", "name"} <= set(lines.fieldnames):
                raise InputError(f"{path}: an events file has the columns start,end,name")
            for line in lines:
                start, end = (
                    _moment(line[side], f"{path}: line {lines.line_num}")
                    for side in ("start", "end")
                )
                if end < start:
                    raise InputError(f"{path}: line {lines.line_num}: it ends before it starts")
                listed.append(Event(start, end, line["name"].strip()))
                if len(listed) > MAX_EVENTS:
                    raise InputError(f"{path}: more than the limit of {MAX_EVENTS:,} events")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: not a CSV file in UTF-8") from error
    return listed


def _moment(text: str, where: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError as error:
        raise InputError(
            f"{where}: {text[:40]!r} is no ISO time, such as 2026-03-02T08:15:00Z"
        ) from error
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
