"""Knots where the classes change, as a tree would cut, from counts by class in shared bins.

A column that by itself says nothing of the class gets one bin, so that a network cannot learn its
noise. With few rows it gets none, and only the novelty model reads it.
"""

from dataclasses import replace

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Number

SHARED_BINS = 192
MOST_CUTS = 16
FEW_ROWS, FAINT_BITS = 10_000, 6


def _entropy(counts: Array) -> Array:
    """Rows times the entropy of their classes, in bits, along the first axis."""
    rows = np.maximum(counts.sum(axis=0), 1e-9)
    return np.asarray(-(counts * np.log2(np.maximum(counts, 1e-9) / rows)).sum(axis=0))


def _best_cut(counts: Array) -> tuple[float, int]:
    """The gain beyond its cost of description (Fayyad and Irani 1993), and the first bin above."""
    whole, below = counts.sum(axis=1), counts.cumsum(axis=1)[:, :-1]
    if not below.size or whole.sum() < 2:
        return 0.0, 0
    gains = _entropy(whole) - _entropy(below) - _entropy(whole[:, None] - below)
    best = np.flatnonzero(gains >= gains.max() - 1e-9)
    cost = np.log2(whole.sum()) + np.log2(3) * np.count_nonzero(whole)
    return float(gains.max() - cost), int(best[len(best) // 2]) + 1


def find_cuts(counts: Array) -> list[int]:
    """The bins at which (classes, bins) counts are worth cutting, the best first."""
    spans = {(0, counts.shape[1]): _best_cut(counts)}
    cuts: list[int] = []
    while len(cuts) < MOST_CUTS:
        (start, end), (gain, offset) = max(spans.items(), key=lambda item: item[1])
        if gain <= 0:
            break
        del spans[start, end]
        cuts.append(start + offset)
        for low, high in ((start, start + offset), (start + offset, end)):
            spans[low, high] = _best_cut(counts[:, low:high])
    return cuts


def with_cuts(number: Number, edges: Array, counts: Array) -> Number:
    """The column with a steep ramp across each cut, beside a few of its quantile knots."""
    cuts = np.array(find_cuts(counts), int)
    if not len(cuts):
        is_noise = counts.sum() < FEW_ROWS and _best_cut(counts)[0] < -FAINT_BITS
        return replace(number, bins=0 if is_noise else 1)
    places = np.linspace(0, len(number.knots) - 1, max(2, number.bins // 4) + 1)
    quantiles = np.interp(places, np.arange(len(number.knots)), number.knots)
    ramps = edges[np.r_[cuts - 1, cuts + 1]].clip(number.knots[0], number.knots[-1])
    knots = np.unique(np.r_[quantiles, ramps])
    return replace(number, bins=len(knots) - 1, knots=tuple(knots.tolist()))
