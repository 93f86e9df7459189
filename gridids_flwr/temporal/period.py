"""The records that a site learns from, and the parts into which they fall."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.observations import Observations
from gridids_flwr.temporal.timeline import Piece, Timeline, gap_of, lateness, shuffled

END_SHARE = 0.2
SLICES = 20
FEWEST_RECORDS = 100


def end_of(attacks: Array) -> int:
    """Where the last fifth of the normal records begins. Thresholds come from it."""
    rows = np.flatnonzero(~attacks)
    return int(rows[int(len(rows) * (1 - END_SHARE))]) if len(rows) else 0


@dataclass(frozen=True)
class Period:
    """Sources laid end to end. Each begins with no history."""

    sources: Sequence[Observations]
    attacks: Array | None = None  # labelled ones stay in the history, and are never learned

    def __len__(self) -> int:
        return sum(map(len, self.sources))

    def pieces(self) -> Iterator[tuple[slice, Piece]]:
        start = 0
        for source in self.sources:
            for piece in Timeline().follow(source):
                yield slice(start, start := start + len(piece.records)), piece

    def record(self, row: int) -> tuple[Observations, int]:
        """The source that holds this record, and its place there."""
        for source in self.sources:
            if row < len(source):
                break
            row -= len(source)
        return source, row

    def joined(self, values: Sequence[Array]) -> Array:
        return np.concatenate([np.zeros(0, np.int64), *values])

    @cached_property
    def elapsed(self) -> Array:
        parts, start = [], 0.0
        for source in filter(len, self.sources):
            parts.append(start + Timeline().advance(source.times))
            start = parts[-1][-1]
        return self.joined(parts)

    @cached_property
    def moments(self) -> Array:
        """As `elapsed`, but a record that was written late stands where it happened."""
        late = self.joined([lateness(source.times) for source in self.sources])
        return np.asarray(np.maximum(self.elapsed - late, 0))

    @cached_property
    def gap(self) -> float:
        return gap_of(self.joined([np.sort(source.times) for source in self.sources]))

    @cached_property
    def normal(self) -> Array:
        """Neither an attack nor in the wake of one, unless that leaves too few records."""
        if self.attacks is None or not self.attacks.any():
            return np.ones(len(self), bool)
        latest = np.maximum.accumulate(np.where(self.attacks, self.elapsed, -np.inf))
        settled = self.elapsed - latest > 3 * self.gap
        parts = slice(self.end), slice(self.end, None)
        enough = all(2 * settled[part].sum() > (~self.attacks[part]).sum() for part in parts)
        return np.asarray(settled if enough else ~self.attacks)

    @cached_property
    def end(self) -> int:
        return end_of(np.zeros(len(self), bool) if self.attacks is None else self.attacks)

    @cached_property
    def last_rows(self) -> Array:
        return self.end + np.flatnonzero(self.normal[self.end :])

    def seconds(self, rows: Array) -> float:
        """The time that these records cover."""
        return float(np.diff(self.elapsed, prepend=0)[rows].sum())

    @cached_property
    def slices(self) -> Array:
        """The twentieth of the period in which each record falls."""
        along = self.moments if self.elapsed[-1] else np.arange(len(self))
        return np.asarray(
            np.minimum(along * SLICES // max(along.max(), 1e-9), SLICES - 1), np.int64
        )

    @property
    def lacking(self) -> int:
        """How many more normal records it takes to learn anything."""
        return max(FEWEST_RECORDS - int(self.normal.sum()), 0)

    @property
    def shuffled(self) -> bool:
        """Whether records lie so far from their neighbours in time that they have no history."""
        return any(shuffled(source.times) for source in self.sources)

    def without_attacks(self) -> list[Observations]:
        masks = np.split(self.normal, np.cumsum(list(map(len, self.sources)))[:-1])
        parts = (s if mask.all() else s[mask] for s, mask in zip(self.sources, masks, strict=True))
        return list(filter(len, parts))
