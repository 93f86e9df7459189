"""Merging what sites say, so that one lying site cannot decide the result.

With fewer than three sites nobody can be outvoted, and all are believed.
"""

from collections.abc import Sequence

import numpy as np

from gridids_flwr.arrays import Array

QUORUM = 3
MOST_LEVERAGE = 3.0
_SUSPECTS = 4


def highest(reports: Sequence[Array] | Sequence[float]) -> Array:
    """The highest value that two sites reach."""
    return np.asarray(np.sort(np.asarray(reports), axis=0)[-2 if len(reports) >= QUORUM else -1])


def mean_of_moments(moments: Sequence[Array], records: Sequence[int]) -> Array:
    """The mean of sites' second moments, by their records.

    In no direction does a site add over thrice what all the others do, so that a liar can at most
    double a residual's spread. Honest sites that are alike are summed exactly.
    """
    weights = np.minimum(records, MOST_LEVERAGE * highest(records))
    parts = [
        moment * weight for moment, weight in zip(moments, weights / weights.sum(), strict=True)
    ]
    if len(parts) < QUORUM:
        return np.asarray(sum(parts))
    slack = np.eye(len(parts[0])) * 1e-6
    for site in np.argsort([-np.trace(part) for part in parts])[:1].tolist():
        parts[site] = _held(parts[site], sum(parts[:site] + parts[site + 1 :]) + slack)
    precision = np.linalg.inv(sum(parts) + slack)
    for site in np.argsort([-np.vdot(precision, part) for part in parts])[:_SUSPECTS].tolist():
        parts[site] = _held(parts[site], sum(parts[:site] + parts[site + 1 :]) + slack)
    return np.asarray(sum(parts))


def _held(part: Array, others: Array) -> Array:
    spreads, axes = np.linalg.eigh(others)
    roots = np.sqrt(np.maximum(spreads, 1e-6))
    leverage, directions = np.linalg.eigh((axes / roots).T @ part @ (axes / roots))
    if leverage[-1] <= MOST_LEVERAGE:
        return part
    back = (axes * roots) @ directions
    return np.asarray((back * np.clip(leverage, 0, MOST_LEVERAGE)) @ back.T)


def is_second_moment(matrix: Array, size: int, bound: float) -> bool:
    """Whether some records, none beyond `bound`, could have given this matrix."""
    if matrix.shape != (size, size) or not (np.abs(matrix) <= 1.01 * bound**2).all():
        return False
    scale = np.sqrt(np.abs(np.diag(matrix))) + 1e-3
    scaled = matrix / np.outer(scale, scale)
    return bool(np.allclose(scaled, scaled.T) and np.linalg.eigvalsh(scaled)[0] > -1e-8)
