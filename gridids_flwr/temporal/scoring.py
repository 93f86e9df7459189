"""Judging a source's records as they come, with all the temporal models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import process, sequence, signals, stale
from gridids_flwr.temporal.budget import SMOOTHED, Thresholds
from gridids_flwr.temporal.combinations import Combinations
from gridids_flwr.temporal.findings import Finding, Findings, Reason
from gridids_flwr.temporal.history import MAX_STREAMS
from gridids_flwr.temporal.models import SharedModel, TemporalModel
from gridids_flwr.temporal.observations import Observations
from gridids_flwr.temporal.signals import Values
from gridids_flwr.temporal.timeline import Piece, Timeline

# In the order in which they explain an alert. A check's bit in `Judged.fired` is its place here.
CHECKS = (
    *("talkers", "streams", "sequence", "silence", "rate"),
    *("missing", "frozen", "signal", SMOOTHED),
)
_NEW = 0.5  # a new combination scores 1, and so twice its level
_FIXED_LEVELS = {"talkers": _NEW, "streams": _NEW, "sequence": _NEW, "silence": 1.0, "rate": 1.0}
_CROWDED = Reason(f"over {MAX_STREAMS:,} streams at once, as when addresses are spoofed")


@dataclass(frozen=True)
class Judged:
    records: Observations
    elapsed: Array
    fired: Array  # a bit for each check that raised an alert
    scores: Array  # the highest of the checks' scores against its threshold: above 1 is an alert
    _findings: dict[int, Findings]  # by the first row of their piece

    def reasons(self, row: int) -> list[Reason]:
        """Why this record raised an alert."""
        if not self.fired[row]:
            return []
        start = max(first for first in self._findings if first <= row)
        findings, own = self._findings[start], row - start
        said = (findings[c].reasons(own) for c in checks_in(self.fired[row]))
        return list(dict.fromkeys(reason for reasons in said for reason in reasons))


def bits(*checks: str) -> int:
    return sum(1 << CHECKS.index(check) for check in checks)


def checks_in(fired: int) -> list[str]:
    return [check for place, check in enumerate(CHECKS) if fired >> place & 1]


class Scorer:
    """One source's judge. All that it remembers is in `timeline`."""

    def __init__(
        self,
        model: TemporalModel,
        thresholds: Thresholds | None = None,
        timeline: Timeline | None = None,
    ) -> None:
        self.timeline, self._site, self._model = timeline or Timeline(), model.site, model.shared
        if site := model.site:
            self._model = replace(model.shared, process=site.process, sequence=site.sequence)
        self._thresholds = thresholds or (site or model.shared).thresholds
        self._levels = _FIXED_LEVELS | self._thresholds.levels

    def judge(self, records: Observations) -> Judged:
        count, start, kept = len(records), 0, {}
        elapsed, scores = np.zeros(count), np.zeros(count, np.float32)
        fired = np.zeros(count, np.int32)
        for piece in self.timeline.follow(records):
            span = slice(start, start := start + len(piece.records))
            findings, elapsed[span] = self._findings(piece), piece.elapsed
            for check, finding in findings.items():
                alerts, relative = self._against_level(check, finding.scores, piece)
                fired[span] |= alerts * np.int32(bits(check))
                np.maximum(scores[span], relative, out=scores[span])
            if fired[span].any():  # or its arrays need not be kept
                kept[span.start] = findings
        return Judged(records, elapsed, fired, scores, kept)

    def _findings(self, piece: Piece) -> Findings:
        model, values = self._model, readings_in(self._model, piece)
        steps = sequence_in(model, piece, values)
        findings = signal_findings(model, piece, values) | {
            "sequence": sequence.judge(model.sequence, steps, piece, model.gap),
            "streams": Finding(piece.crowded, lambda _: [_CROWDED]),
        }
        if site := self._site:
            findings |= site.rhythm.judge(piece, model.gap) if site.rhythm else {}
            findings["talkers"] = site.talkers.judge(model.kinds, piece, model.gap)
        return findings

    def _against_level(self, check: str, scores: Array, piece: Piece) -> tuple[Array, Array]:
        level, release = self._levels[check], self._thresholds.release
        scores = scores.astype(np.float32)  # as when the level was set
        alerts = scores > level
        relative = scores / max(level, 1e-30)
        if check == SMOOTHED and release is not None and release < level:
            steps = piece.streams
            turns = np.where(alerts, 1, np.where(scores > release, np.nan, 0))
            alerts = steps.ungrouped(steps.held("alerting", steps.grouped(turns)) == 1)
            relative = np.where(alerts, np.maximum(relative, 1.001), relative)
        return alerts, relative


def readings_in(model: SharedModel, piece: Piece) -> Values | None:
    if not (model.signals and model.habits):
        return None
    return signals.values_of(model.signals, piece, model.habits.centre)


def sequence_in(model: SharedModel, piece: Piece, values: Values | None) -> Iterator[Combinations]:
    calm = None
    if values and model.habits:
        calm = signals.calm(model.signals, model.habits, values, piece, model.gap)
    return sequence.combinations(model.kinds, piece, calm)


def signal_findings(model: SharedModel, piece: Piece, values: Values | None) -> Findings:
    if not (values and model.habits and model.process):
        return {}
    given = (model.signals, model.habits, values, piece.streams)
    return process.judge(model.process, *given) | stale.judge(*given)
