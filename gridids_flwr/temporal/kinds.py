"""What kind of signal each column is, found from its values and its name. Sites vote."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.observations import Observations, key_of

MAX_STATES = 16
MAX_WORDS = 256
_ANGLE = re.compile(r"(?i:ang(le|(?![a-z]))|phase_?$|theta|(?<![a-z])(deg|rad|phi)(?![a-z]))|PA\d")
_TOTAL = re.compile(r"(?i)total|cumul|energy|[km]?(wh|varh|vah)(?![a-z])|odometer|hours")
_AMOUNT = re.compile(r"(?i)byt|packet|pkt|payload|size|len(gth)?(?![a-z])|rate|avg|mean")
_FUNCTION = re.compile(r"(?i)func|(?<![a-z])(fc|cmd|cot)(?![a-z])|command|type|proto|service|port")


class Kind(StrEnum):
    """A tied vote goes to the earlier kind."""

    READING = "reading"
    DEGREES = "angle in degrees"
    RADIANS = "angle in radians"
    TOTAL = "running total"
    COUNTER = "counter"
    TEXT = "free text"  # too many values to remember
    FUNCTION = "function"  # says what a message is, and so changes often within a stream
    STATE = "state"
    FIXED = "fixed"  # never changed within a stream


TURNS = {Kind.DEGREES: 360.0, Kind.RADIANS: 2 * np.pi}
DISCRETE = (Kind.FUNCTION, Kind.STATE, Kind.FIXED)


@dataclass(frozen=True)
class Columns:
    """The columns that the temporal models may use."""

    numbers: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    clock: bool = True  # or else records have only their order, and stand RECORD_SECONDS apart


def vote(columns: Columns, periods: Sequence[Observations]) -> dict[str, Kind]:
    """One site's view of each column that it has values for."""
    streams = np.concatenate(
        [
            key_of(period.streams, np.full(len(period), place))
            for place, period in enumerate(periods)
        ]
    )
    order = np.argsort(streams, kind="stable")
    streams, votes = streams[order], {}
    for name in (*columns.numbers, *columns.words):
        values = np.concatenate([period.values(name) for period in periods])[order]
        present = np.isfinite(values)
        if present.any():
            values, owners = values[present], streams[present]
            steps = np.diff(values)[owners[1:] == owners[:-1]]
            judge = _of_numbers if name in columns.numbers else _of_words
            votes[name] = judge(name, values, steps)
    return votes


def _of_words(name: str, values: Array, steps: Array) -> Kind:
    if len(np.unique(values)) > min(MAX_WORDS, max(MAX_STATES, len(values) / 4)):
        return Kind.TEXT
    if not steps.any():
        return Kind.FIXED
    return Kind.FUNCTION if _FUNCTION.search(name) or (steps != 0).mean() > 0.05 else Kind.STATE


def _of_numbers(name: str, values: Array, steps: Array) -> Kind:
    distinct, counts = np.unique(values, return_counts=True)
    changes, whole = steps[steps != 0], bool((distinct % 1 == 0).all())
    if not len(changes):
        return (
            Kind.FIXED if len(distinct) <= MAX_STATES and not _AMOUNT.search(name) else Kind.READING
        )
    if len(distinct) > MAX_STATES and (angle := _as_angle(name, distinct, changes)):
        return angle
    named_total = bool(_TOTAL.search(name))
    counts_on = (np.diff(values[1:][np.diff(values) == 1]) == 1).any()  # to n + 1, then n + 2
    by_one, rises = (changes == 1).mean(), (changes > 0).mean()
    if whole and not named_total and by_one >= 0.7 and counts_on:
        return Kind.COUNTER
    if len(changes) >= (3 if named_total else 20) and rises >= (0.9 if named_total else 0.98):
        return Kind.TOTAL
    if _AMOUNT.search(name):
        return Kind.READING
    if whole and _FUNCTION.search(name) and len(distinct) <= 4 * MAX_STATES:
        return Kind.FUNCTION
    # A coarse reading also has few values, but they come by degrees, or some only once.
    by_degrees = len(distinct) > 3 and (np.abs(changes) <= 2).mean() > 0.8
    if whole and len(distinct) <= MAX_STATES and (counts == 1).sum() <= 1 and not by_degrees:
        return _of_words(name, values, steps)
    return Kind.READING


def _as_angle(name: str, distinct: Array, changes: Array) -> Kind | None:
    low, high = distinct[0], distinct[-1]
    for kind in (Kind.RADIANS, Kind.DEGREES):
        turn = TURNS[kind] * 1.001
        if not any(start <= low and high <= start + turn for start in (0, -turn / 2)):
            continue
        if high - low > 0.95 * turn and np.abs(changes).max() > 0.75 * turn:
            return kind
        if _ANGLE.search(name):
            in_radians = kind is Kind.RADIANS and "rad" in name.lower()
            return Kind.RADIANS if in_radians else Kind.DEGREES
    return None


def agree(columns: Columns, votes: Sequence[dict[str, Kind]]) -> dict[str, Kind]:
    """Each column's kind. A site where it never changed has no say against one where it did."""
    kinds = {}
    for name in (*columns.numbers, *columns.words):
        possible = [Kind.TEXT, *DISCRETE] if name in columns.words else set(Kind) - {Kind.TEXT}
        cast = Counter(site[name] for site in votes if site.get(name) in possible)
        fixed = cast.pop(Kind.FIXED, 0)
        if cast.total() == 1 and fixed >= 2 and Kind.TEXT in cast:
            cast.clear()  # or one site could have a column ignored
        if cast or fixed:
            kinds[name] = max(Kind, key=cast.__getitem__) if cast else Kind.FIXED
    return kinds
