"""The process model: each number, predicted from the others now and from all of them a step before.

The predictions follow from one matrix of second moments, which is a sum over sites.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import vouching
from gridids_flwr.temporal.findings import Finding, Findings, Reason
from gridids_flwr.temporal.history import Steps
from gridids_flwr.temporal.observations import shown
from gridids_flwr.temporal.signals import Habits, Signal, Values

GROUP = 128  # wider tables are modelled in groups of neighbouring columns
BOUND = 1e3  # deviations; what one record can add to the moments
ACCURACY = 2e-3  # of a signal's level: instruments and exports are no truer than this
SMOOTHING = 0.3
_LEAST_SPREAD = 0.02
_TELLING = 4.0  # spreads, from which a residual counts by its logarithm
_GROSS = 1000.0  # a square that alerts by itself, and need not be carried to the next record
_USUALLY_PRESENT = 0.9


def groups_of(signals: int) -> list[slice]:
    return [slice(start, min(start + GROUP, signals)) for start in range(0, signals, GROUP)]


def _inputs(habits: Habits, values: Values, steps: Steps) -> tuple[Array, Array]:
    """(now and before, signals, records): deviations from the centre, and which are guesses.

    A value that comes only now and then holds until the next. One that should be there and is not
    is a guess.
    """
    inputs, guessed = np.empty((2, *values.now.shape)), np.zeros((2, *values.now.shape), bool)
    np.subtract(values.now, habits.centre[:, None], out=inputs[0])
    np.subtract(values.before, habits.centre[:, None], out=inputs[1])
    inputs *= 1 / habits.deviation[:, None]
    guessed[0] = values.absent & (habits.present >= _USUALLY_PRESENT)[:, None]
    guessed[1] = steps.was("guessed", guessed[0])
    np.copyto(inputs[0], inputs[1], where=values.absent)
    np.copyto(inputs[1], inputs[0], where=np.isnan(inputs[1]))
    np.copyto(inputs, 0, where=np.isnan(inputs[0]))
    return inputs, guessed


@dataclass(frozen=True)
class Moments:
    """One site's mean products of (now, before, 1), for each group."""

    records: int
    groups: list[Array]

    @classmethod
    def of(cls, habits: Habits, blocks: Iterable[tuple[Values, Steps, Array]]) -> Self:
        """From those records of each block that its mask picks."""
        groups = groups_of(len(habits.centre))
        sums = [np.zeros((2 * (group.stop - group.start) + 1,) * 2) for group in groups]
        records = 0
        for values, steps, picked in blocks:
            inputs, guessed = _inputs(habits, values, steps)
            records += int(picked.sum())
            for group, total in zip(groups, sums, strict=True):
                # A guess all but drops its record, unless there are no others.
                weights = np.where(guessed[:, group].any(axis=(0, 1)), 1e-3, 1.0)[picked]
                part = np.clip(inputs[:, group][..., picked], -BOUND, BOUND)
                stacked = np.vstack([*part, np.ones(len(weights))]) * weights
                total += stacked @ stacked.T
        return cls(records, [total / (total[-1, -1] or 1) for total in sums])

    def fits(self, signals: int) -> bool:
        sizes = [2 * (group.stop - group.start) + 1 for group in groups_of(signals)]
        return (
            0 < self.records < 1e15
            and len(sizes) == len(self.groups)
            and all(
                map(
                    vouching.is_second_moment, self.groups, sizes, [BOUND] * len(sizes), strict=True
                )
            )
            and all(abs(group[-1, -1] - 1) < 1e-6 for group in self.groups)
        )


@dataclass(frozen=True)
class Process:
    """A signal's residual is weights @ (now, before) - offset, and is usually within `spread`."""

    weights: list[Array]  # (signals, 2 * signals) for each group
    offset: Array
    spread: Array
    variance: Array  # of each signal: a guess may be off by twice its root

    @classmethod
    def fit(cls, habits: Habits, sites: Sequence[Moments]) -> Self:
        weights, records = [], [site.records for site in sites]
        offset, spread, variance = np.zeros((3, len(habits.centre)))
        for place, group in enumerate(groups_of(len(offset))):
            moments = vouching.mean_of_moments([site.groups[place] for site in sites], records)
            mean, size = moments[-1, :-1] / moments[-1, -1], group.stop - group.start
            covariance = moments[:-1, :-1] / moments[-1, -1] - np.outer(mean, mean)
            variance[group] = np.maximum(np.diag(covariance)[:size], 1)
            whole = np.sqrt(variance[group])
            accuracy = ACCURACY * np.abs(habits.centre[group]) / habits.deviation[group]
            least = np.clip(accuracy, _LEAST_SPREAD * whole, whole)
            # Few records for many signals would be fitted exactly, and so need more of a ridge.
            ridge = (least / 7) ** 2 + variance[group] * (2 * size / sum(records)) ** 3
            precision = np.linalg.inv(covariance + np.diag(np.tile(ridge, 2)))
            weights.append(precision[:size] / np.diag(precision)[:size, None])
            offset[group] = weights[-1] @ mean
            left = ((weights[-1] @ covariance) * weights[-1]).sum(axis=1)
            spread[group] = np.sqrt(np.maximum(left, least**2))
        return cls(weights, offset, spread, variance)

    def residuals(self, habits: Habits, values: Values, steps: Steps) -> tuple[Array, Array]:
        """(signals, records): residuals in spreads, 0 where absent; and in the mean deviation."""
        inputs, guessed = _inputs(habits, values, steps)
        plain, scaled = np.empty(values.now.shape), np.empty(values.now.shape, np.float32)
        doubtful = np.flatnonzero(guessed.any(axis=(0, 1)))
        for group, weights in zip(groups_of(len(plain)), self.weights, strict=True):
            np.matmul(weights, inputs[:, group].reshape(weights.shape[1], -1), out=plain[group])
            plain[group] -= self.offset[group, None]
            spread = self.spread[group, None]
            np.clip(plain[group] / spread, -1e15, 1e15, out=scaled[group], casting="same_kind")
            doubt = guessed[:, group][..., doubtful].reshape(weights.shape[1], -1)
            doubt = (weights**2 * np.tile(self.variance[group], 2)) @ doubt
            scaled[group, doubtful] *= spread / np.sqrt(spread**2 + 4 * doubt)
        np.copyto(scaled, 0, where=values.absent)
        return scaled, plain

    def at_site(self, residuals: Array) -> Self:
        """Centred on one site's own residuals (NaN where absent), and no tighter than they are."""
        offset, spread = self.offset.copy(), self.spread.copy()
        for place, own in enumerate(residuals):
            if len(own := own[~np.isnan(own)]) >= 20:
                middle = np.median(own)
                width = 1.48 * np.median(np.abs(own - middle))
                offset[place] += middle * spread[place] * (abs(middle) > 1)
                spread[place] *= max(width, 1)
        return replace(self, offset=offset, spread=spread)


def judge(
    process: Process, signals: Sequence[Signal], habits: Habits, values: Values, steps: Steps
) -> Findings:
    """Two checks: all signals' misfit over the last few records, and the worst signal's now."""
    scaled, plain = process.residuals(habits, values, steps)
    squares = np.square(scaled * np.float32(1 / _TELLING))
    present = np.maximum(len(signals) - values.absent.sum(axis=0), 1)
    misfit = np.log1p(squares).sum(axis=0, dtype=float) / present
    smooth = steps.decayed("misfit", SMOOTHING * misfit, 1 - SMOOTHING)
    # No more than the last three records show, or an alert would go on long after its attack.
    worst = squares.max(axis=0)
    before = steps.previous("misfit 1", np.where(worst < _GROSS, misfit, 0))
    lately = np.fmax(misfit, np.fmax(before, steps.previous("misfit 2", before)))

    def reasons(row: int) -> list[Reason]:
        at = steps.position(row)
        places = np.argsort(-squares[:, at], kind="stable")[:3]
        places = places[squares[places, at] >= min(max(1, worst[at] / 4), worst[at])]
        return [
            _misread(
                signals[place], values.now[place, at], plain[place, at] * habits.deviation[place]
            )
            for place in places.tolist()
            if not values.absent[place, at]
        ]

    return {
        "process": Finding(steps.ungrouped(np.minimum(smooth, lately)), reasons),
        "signal": Finding(steps.ungrouped(np.log1p(worst)), reasons),
    }


def _misread(signal: Signal, value: float, residual: float) -> Reason:
    # Enough digits to tell the two apart.
    digits = int(np.clip(np.log10(abs(value) / max(abs(residual), 1e-30) + 1) + 3, 3, 12))
    verb = "was" if signal.step or signal.reference else "read"
    read, expected = shown(value, digits), shown(value - residual, digits)
    columns = tuple(filter(None, (signal.column, signal.reference)))
    return Reason(f"{signal.name} {verb} {read}; {expected} was expected", columns)
