"""Counts in bins that all sites share, and the knots that are drawn from them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.errors import NoAnswerError

_POWERS = 2.0 ** np.arange(-20, 64)
FIRST_EDGES = np.r_[-3.5e38, -_POWERS[::-4], 0.0, _POWERS, 3.5e38]
BINS_ADDED_BY_A_PASS = 128


def count(values: Array, edges: Array) -> Array:
    """Finite values in each bin [edge, next edge)."""
    bins = np.searchsorted(edges[1:-1], values[np.isfinite(values)], side="right")
    return np.bincount(bins, minlength=len(edges) - 1)


def count_by_class(values: Array, edges: Array, labels: Array, classes: int) -> Array:
    known = np.isfinite(values) & (labels >= 0)
    cells = labels[known] * (len(edges) - 1) + np.searchsorted(
        edges[1:-1], values[known], side="right"
    )
    return np.bincount(cells, minlength=classes * (len(edges) - 1)).reshape(classes, -1)


class Tally:
    """A sum over sites that no single site can dominate."""

    def __init__(self) -> None:
        self.sites = 0
        self.total: Array = np.zeros(())
        self._largest: Array = np.zeros(())
        self._second: Array = np.zeros(())

    def add(self, counts: Array) -> None:
        self.sites += 1
        self.total = self.total + counts
        self._second = np.maximum(self._second, np.minimum(self._largest, counts))
        self._largest = np.maximum(self._largest, counts)

    def guarded(self) -> Array:
        """The total, with each bin's largest count held to thrice the next largest, plus two."""
        if self.sites < 3:
            return self.total
        return np.asarray(
            self.total - self._largest + np.minimum(self._largest, 3 * self._second + 2)
        )


@dataclass(frozen=True)
class Sums:
    values: Array


def packed_counts(counts: Array) -> bytes:
    """In the narrowest type that holds them: each gossip peer keeps every other's."""
    return wire.pack(Sums(counts.astype(np.min_scalar_type(counts.max(initial=0)))))


def are_counts(values: Array) -> bool:
    return bool(((values >= 0) & (values < np.float64(1e15))).all())


def tally_of(summaries: Iterable[bytes], shape: tuple[int, ...]) -> Tally:
    """The sum of those summaries that hold non-negative numbers of this shape."""
    tally = Tally()
    for summary in summaries:
        with suppress(wire.MalformedError):
            values = wire.unpack(Sums, summary).values
            if values.shape == shape and are_counts(values):
                tally.add(values.astype(np.float64))
    if not tally.sites:
        raise NoAnswerError("no site sent a usable summary")
    return tally


def _tempered(counts: Array, parts: int) -> Array:
    """Shares of the rows, with no bin above one part in `parts`.

    A column that is nearly always 0 would otherwise spend all its knots on that one value.
    """
    ordered = np.sort(counts[counts > 0])[::-1]
    if len(ordered) <= parts:
        capped = (counts > 0).astype(float)
    else:
        rest = np.cumsum(ordered[::-1])[::-1][:parts]
        capped = np.minimum(counts, (rest / (parts - np.arange(parts))).min())
    return np.asarray(capped / max(capped.sum(), 1e-30))


def fair(guarded: Array, total: Array, sites: int) -> Array:
    """Counts in which what only one site says weighs no more than two mean sites."""
    lone = total - guarded
    return np.asarray(guarded + lone * min(1, 2 * guarded.sum() / sites / max(lone.sum(), 1)))


def blend(shared: Array, lone: Array, *, parts: int, sites: int) -> Array:
    """Each bin's share. Rows that only one site vouches for get one site's say at most: a station
    with ranges of its own still gets knots, and a liar cannot take them all."""
    say = min(lone.sum() / max(lone.sum() + shared.sum(), 1), 1 / sites)
    return (1 - say) * _tempered(shared, parts) + say * _tempered(lone, parts)


def refine(edges: Array, shares: Array, *, precise: bool = False) -> Array:
    """Finer edges where the rows are, and none where there are none.

    Bins are halved, so whole numbers come to lie exactly on edges.
    """
    parts, finest = [edges[[0, -1]]], 1e-13 if precise else 1e-6  # what float64 and float32 hold
    for position in np.flatnonzero(shares):
        low, high = edges[position : position + 2]
        pieces = 2 ** int(np.log2(max(shares[position] * BINS_ADDED_BY_A_PASS, 1)))
        splittable = high - low > finest * max(abs(low), 1)
        parts.append(np.linspace(low, high, pieces + 1 if splittable else 2))
    return np.unique(np.concatenate(parts))


def thin(edges: Array, shares: Array, bins: int) -> Array:
    """At most `bins` of these bins' edges, evenly spread over the rows."""
    occupied = np.flatnonzero(shares)
    groups = (np.cumsum(shares) - shares)[occupied] * (bins - 1) // 1
    _, firsts = np.unique(groups, return_index=True)
    return np.unique(np.r_[edges[0], edges[occupied[firsts]], edges[-1]])


def quantile_knots(edges: Array, shares: Array, bins: int) -> tuple[float, ...]:
    """`bins + 1` rising values with about the same share of rows between each two."""
    values, shares = edges[:-1][shares > 0], shares[shares > 0]
    if len(values) < 2:
        return _span(values)
    middles = np.cumsum(shares) - shares / 2
    places = np.linspace(middles[0], middles[-1], bins + 1)
    return tuple(np.interp(places, middles, values).tolist())


def range_knots(edges: Array, shares: Array) -> tuple[float, float]:
    """The outermost occupied bins, which stand in for the minimum and the maximum."""
    return _span(edges[:-1][shares > 0])


def _span(values: Array) -> tuple[float, float]:
    low, high = (float(values[0]), float(values[-1])) if len(values) else (0.0, 0.0)
    return low, high if high > low else low + max(1.0, abs(low))
