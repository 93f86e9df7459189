"""The numbers that the process model predicts, and what is usual for each.

A running total counts by its steps. An angle counts by its step and by its difference from a
reference angle, both taken the short way round.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import vouching
from gridids_flwr.temporal.kinds import DISCRETE, TURNS, Columns, Kind
from gridids_flwr.temporal.timeline import Piece

MAX_SIGNALS = 1024
FAR = 6.0  # mean deviations, or about five standard ones
_LARGEST = 1e30


@dataclass(frozen=True)
class Signal:
    column: str
    step: bool = False
    reference: str = ""
    turn: float = 0.0  # of an angle
    discrete: bool = False

    @property
    def name(self) -> str:
        if self.reference:
            return f"the angle from {self.reference} to {self.column}"
        return f"the step in {self.column}" if self.step else self.column


def signals_of(columns: Columns, kinds: dict[str, Kind]) -> tuple[Signal, ...]:
    """None at all where every number is a code or a counter, which the sequence model judges."""
    signals: list[Signal] = []
    references: dict[Kind, str] = {}
    for name in columns.numbers:
        match kind := kinds.get(name):
            case Kind.READING | Kind.TOTAL:
                signals.append(Signal(name, step=kind is Kind.TOTAL))
            case Kind.DEGREES | Kind.RADIANS if references.setdefault(kind, name) == name:
                signals.append(Signal(name, step=True, turn=TURNS[kind]))
            case Kind.DEGREES | Kind.RADIANS:
                signals.append(Signal(name, reference=references[kind], turn=TURNS[kind]))
            case _ if kind in DISCRETE:
                signals.append(Signal(name, discrete=True))
    return () if all(signal.discrete for signal in signals) else tuple(signals[:MAX_SIGNALS])


@dataclass(frozen=True)
class Values:
    """(signals, records), grouped by stream."""

    now: Array
    before: Array  # the last that was not missing
    absent: Array
    missing_for: Array  # records in a row
    same_for: Array


def values_of(signals: Sequence[Signal], piece: Piece, centres: Array | None = None) -> Values:
    steps, columns = piece.streams, [signal.column for signal in signals]
    now = steps.grouped(piece.records.matrix(columns))
    np.clip(now, -_LARGEST, _LARGEST, out=now)
    missing_for = steps.run("missing for", np.isnan(now))
    for place, signal in enumerate(signals):
        if signal.reference:
            now[place] -= now[columns.index(signal.reference)]
    if stepped := [place for place, signal in enumerate(signals) if signal.step]:
        levels = now[stepped]
        # Not across a gap, over which a total has taken several steps.
        now[stepped] = levels - steps.previous("levels", levels)
    for place, signal in enumerate(signals):
        if signal.turn and centres is not None:
            now[place] = centres[place] + wrapped(now[place] - centres[place], signal.turn)
    before = steps.last_known("signals", now)
    return Values(now, before, np.isnan(now), missing_for, steps.run("same for", now == before))


def wrapped(angles: Array, turn: float) -> Array:
    return np.asarray(angles - turn * np.round(angles / turn))


@dataclass(frozen=True)
class Habits:
    """What is usual for each signal, at one site or at all."""

    centre: Array
    deviation: Array  # the mean distance from the centre
    step: Array  # the median distance from the value before
    present: Array  # the share of records that have a value
    longest_missing: Array
    longest_same: Array

    @classmethod
    def of(cls, signals: Sequence[Signal], pieces: Iterable[Piece]) -> Self:
        parts, missing, same = [], np.zeros(len(signals)), np.zeros(len(signals))
        for piece in pieces:
            values = values_of(signals, piece)
            parts.append((values.now, (values.now - values.before).astype(np.float32)))
            missing = np.maximum(missing, values.missing_for.max(axis=1))
            same = np.maximum(same, values.same_for.max(axis=1))
        usual = np.zeros((4, len(signals)))
        for place, signal in enumerate(signals):
            now, steps = (np.concatenate([part[i][place] for part in parts]) for i in (0, 1))
            if len(known := now[~np.isnan(now)]):
                centre = _mean(known, signal.turn)
                away = wrapped(known - centre, signal.turn) if signal.turn else known - centre
                steps = np.abs(steps[~np.isnan(steps)])
                step = np.median(steps) if len(steps) else 0
                usual[:, place] = centre, np.abs(away).mean(), step, len(known) / len(now)
        return cls(usual[0], usual[1], usual[2], usual[3], missing, same)

    def fits(self, signals: Sequence[Signal]) -> bool:
        arrays = list(vars(self).values())
        return all(
            array.shape == (len(signals),) and (np.abs(array) <= 4 * _LARGEST).all()
            for array in arrays
        ) and all((array >= 0).all() for array in arrays[1:])

    @classmethod
    def merged(cls, signals: Sequence[Signal], sites: Sequence[Self]) -> Self:
        centre, deviation = np.zeros((2, len(signals)))
        for place, signal in enumerate(signals):
            holders = [site for site in sites if site.present[place]] or sites
            means = np.array([site.centre[place] for site in holders])
            if signal.turn:
                around = _mean(means, signal.turn)
                means = around + wrapped(means - around, signal.turn)
            centre[place] = np.median(means)
            deviation[place] = max(
                float(vouching.highest([site.deviation[place] for site in holders])),
                np.median(np.abs(means - centre[place])),
            )
        # What never moved may move by a hundredth, and by a thousandth if it was 0.
        still = deviation <= 1e-12 * np.abs(centre)
        deviation[still] = np.maximum(np.abs(centre[still]) / 100, 1e-3)
        return cls(
            centre,
            np.maximum(deviation, 1 / _LARGEST),
            np.median([site.step for site in sites], axis=0),
            np.median([site.present for site in sites], axis=0),
            vouching.highest([site.longest_missing for site in sites]),
            vouching.highest([site.longest_same for site in sites]),
        )


def _mean(values: Array, turn: float) -> float:
    if not turn:
        return float(values.mean())
    return float(np.angle(np.exp(2j * np.pi * values / turn).sum()) * turn / (2 * np.pi))


def calm(
    signals: Sequence[Signal], habits: Habits, values: Values, piece: Piece, gap: float
) -> Array:
    """Whether every reading, in every stream, has been near its usual level for a few seconds.
    Grouped by stream."""
    readings = np.array([not signal.discrete for signal in signals])
    reach = np.where(readings, FAR * habits.deviation, np.inf)
    far = values.now > (habits.centre + reach)[:, None]
    far |= values.now < (habits.centre - reach)[:, None]
    moments = np.where(piece.streams.ungrouped(far.any(axis=0)), piece.elapsed, np.nan)
    recently = piece.elapsed - piece.whole.held("disturbed", moments) <= 0.3 * gap
    return piece.streams.grouped(~recently)
