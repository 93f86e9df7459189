"""Readings that freeze or go missing, each against the longest that it did so in training."""

from collections.abc import Sequence

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.findings import Finding, Findings, Reason
from gridids_flwr.temporal.history import Steps
from gridids_flwr.temporal.observations import shown
from gridids_flwr.temporal.signals import Habits, Signal, Values

_SPARSE = 0.5  # a value that most records lack is not missed


def judge(signals: Sequence[Signal], habits: Habits, values: Values, steps: Steps) -> Findings:
    moving = np.array([not signal.discrete for signal in signals]) & (habits.step > 0)
    frozen = values.same_for * (moving / (habits.longest_same + 3)).astype(np.float32)[:, None]
    if (long := frozen > 1).any():
        # An export with fewer decimals repeats what moves by less than its last digit.
        frozen[long] *= _last_digit(values.now[long]) <= 2 * habits.step[long.nonzero()[0]]
    weights = (habits.present > _SPARSE) / (habits.longest_missing + 1)
    missing = values.missing_for * weights.astype(np.float32)[:, None]
    # One blank cell is no alert, but a record without most of what was always there is.
    always = habits.longest_missing == 0
    lost = (values.missing_for[always] > 0).sum(axis=0) / max(always.sum(), 2)

    def frozen_reasons(row: int) -> list[Reason]:
        place = frozen[:, (at := steps.position(row))].argmax()
        text = (
            f"{signals[place].name} has stood at {shown(values.now[place, at], 6)} for "
            f"{values.same_for[place, at] + 1:.0f} records; the longest in training was "
            f"{habits.longest_same[place] + 1:.0f}"
        )
        return [Reason(text, (signals[place].column,))]

    def missing_reasons(row: int) -> list[Reason]:
        own = missing[:, (at := steps.position(row))]
        places = np.argsort(-own, kind="stable")[: np.count_nonzero(own)]
        names = [signals[place].column for place in places]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        count = values.missing_for[own.argmax(), at]
        since = f" for {count:.0f} records" if count > 1 else ""
        return [Reason(f"no reading of {', '.join(names[:3])}{more}{since}", tuple(names[:3]))]

    return {
        "frozen": Finding(steps.ungrouped(frozen.max(axis=0)), frozen_reasons),
        "missing": Finding(steps.ungrouped(missing.max(axis=0) + 4 * lost), missing_reasons),
    }


def _last_digit(values: Array) -> Array:
    """The worth of each value's last decimal: 0.01 for 2.97, and 1 for a whole number."""
    worth = np.zeros(len(values))
    for decimals in range(6, -1, -1):
        worth[np.round(values, decimals) == values] = 10.0**-decimals
    return worth
