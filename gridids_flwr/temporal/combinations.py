"""Remembering which combinations occur, for the sequence model and the baseline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.findings import Finding, Reason
from gridids_flwr.temporal.observations import among
from gridids_flwr.temporal.period import SLICES, Period

NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Combinations:
    """What one check sees in a piece."""

    check: str
    rows: Array
    keys: Array
    reason: Callable[[int], Reason]  # for one of `rows`, if its key is new
    idle: Array | None = None  # which of `rows` change no word, while all readings are calm


@dataclass(frozen=True)
class Known:
    keys: dict[str, Array] = field(default_factory=dict)  # sorted, by check
    off: frozenset[str] = frozenset()  # checks that never stopped finding new combinations

    def of(self, check: str) -> Array:
        return self.keys.get(check, NONE)

    def is_new(self, seen: Combinations) -> Array:
        if seen.check in self.off:
            return np.zeros(len(seen.keys), bool)
        return ~among(seen.keys, self.of(seen.check))


def finding(records: int, new: Iterable[tuple[Combinations, Array]]) -> Finding:
    """A score of 1 for each record with a new combination. Earlier checks explain it first."""
    scores, fired = np.zeros(records, np.float32), []
    for seen, is_new in new:
        if is_new.any():
            flags = np.zeros(records, bool)
            flags[seen.rows[is_new]] = True
            scores[flags] = 1
            fired.append((flags, seen.reason))

    def reasons(row: int) -> list[Reason]:
        said: list[Reason] = []
        for reason in (reason(row) for flags, reason in fired if flags[row]):
            if not any(set(reason.columns[:1]) & set(earlier.columns[:1]) for earlier in said):
                said.append(reason)
        return said[:3]

    return Finding(scores, reasons)


@dataclass(frozen=True)
class Sightings:
    """One check's combinations over a period."""

    keys: Array = field(default_factory=lambda: NONE)  # sorted
    first: Array = field(default_factory=lambda: NONE)  # the record that first showed each
    slices: Array = field(default_factory=lambda: NONE)  # a bit for each slice that showed it

    def joined(self, keys: Array, rows: Array, slices: Array) -> Sightings:
        keys, which = np.unique(np.r_[self.keys, keys], return_inverse=True)
        first, bits = np.full(len(keys), np.iinfo(np.int64).max), np.zeros(len(keys), np.int64)
        np.minimum.at(first, which, np.r_[self.first, rows])
        np.bitwise_or.at(bits, which, np.r_[self.slices, 1 << slices])
        return Sightings(keys, first, bits)

    def __getitem__(self, picked: Array) -> Sightings:
        return Sightings(self.keys[picked], self.first[picked], self.slices[picked])

    @property
    def once(self) -> Array:
        return np.asarray(np.bitwise_count(self.slices) == 1)

    @property
    def one_offs(self) -> Array:
        return self.first[self.once]

    @property
    def rare(self) -> Array:
        return np.asarray(np.bitwise_count(self.slices) <= SLICES // 4)


def sight(
    period: Period, blocks: Iterable[tuple[slice, Iterable[Combinations]]], most: int
) -> dict[str, Sightings]:
    """The normal records' combinations. A check stops collecting once it has over `most`."""
    found: dict[str, Sightings] = {}
    for span, block in blocks:
        for seen in block:
            rows = seen.rows + span.start
            so_far, normal = found.setdefault(seen.check, Sightings()), period.normal[rows]
            if len(so_far.keys) <= most:
                rows = rows[normal]
                found[seen.check] = so_far.joined(seen.keys[normal], rows, period.slices[rows])
    return found


def over_budget(novelty: dict[str, int], allowance: float, *, few: int) -> frozenset[str]:
    """The noisiest checks, without which the others' false incidents fit the allowance. A `few`
    are not held against a check: they may be chance, or attacks."""
    checks = sorted(novelty, key=novelty.__getitem__)
    spent = np.cumsum([novelty[check] for check in checks]).tolist()
    return frozenset(
        c for c, total in zip(checks, spent, strict=True) if novelty[c] > few and total > allowance
    )


def without_suspects(
    found: dict[str, Sightings], trusted: Known, suspect: Array
) -> tuple[dict[str, Sightings], Array]:
    """For a period in which a few attacks may hide: the combinations to learn, and the records
    that first showed the others.

    Rare combinations that fall in under half of the period could be those attacks. If they fall
    all over it they are the site's nature, except where `suspect` marks their first record.
    """
    doubted = {
        check: seen.rare & ~among(seen.keys, trusted.of(check)) for check, seen in found.items()
    }
    touched = np.bitwise_or.reduce(np.r_[0, *(found[c].slices[doubted[c]] for c in found)])
    if int(touched).bit_count() >= SLICES // 2:
        doubted = {check: doubted[check] & suspect[seen.first] for check, seen in found.items()}
    rows = np.unique(np.r_[NONE, *(found[check].first[doubted[check]] for check in found)])
    return {check: seen[~doubted[check]] for check, seen in found.items()}, rows
