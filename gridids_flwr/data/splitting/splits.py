"""Which rows are held out, and which site each of the others belongs to."""

import math

import numpy as np

from gridids_flwr.arrays import Array, Random
from gridids_flwr.data.splitting import digests

BLOCK_ROWS = 125


def random_rows(count: int, share: float, random: Random) -> Array:
    """A mask of `share` of the rows."""
    return random.permutation(count) < math.ceil(count * share - 1e-9)


def by_hash(rows: Array, share: float, random: Random) -> Array:
    """A mask in which each row's place follows from its digest, whatever the other rows are."""
    return digests.mixed(rows ^ random.integers(2**64, dtype=np.uint64)) / 2**64 < share


def blocks(labels: Array, share: float, random: Random) -> Array:
    """A mask of runs of consecutive rows, `share` of each class."""
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        runs = np.array_split(rows, min(len(rows), max(10, len(rows) // BLOCK_ROWS)))
        for run in random.permutation(len(runs))[: min(round(len(runs) * share), len(runs) - 1)]:
            held[runs[run]] = True
    return held


def latest(seconds: Array, share: float) -> Array:
    """A mask of the latest `share` of the rows. One with no time stands with the row before it."""
    known = np.maximum.accumulate(~np.isnan(seconds) * np.arange(len(seconds)))
    order = np.argsort(np.nan_to_num(seconds[known], nan=-np.inf), kind="stable")
    held = np.zeros(len(seconds), bool)
    held[order[len(order) - math.ceil(len(order) * share - 1e-9) :]] = True
    return held


def loses_a_class(labels: Array, held: Array) -> bool:
    """Whether training keeps under a quarter of some class, or its largest is never tested."""
    every, kept = np.bincount(labels), np.bincount(labels, ~held)
    untested = held.any() and kept.max() == every[kept.argmax()]
    return bool((4 * kept < every).any() or untested)


def iid(count: int, sites: int, random: Random) -> Array:
    """Each row's site, in equal shares."""
    return random.permutation(count) % sites


def dirichlet(labels: Array, shares: Array, random: Random) -> Array:
    """Each row's site, given each class's `shares` of (classes, sites)."""
    owners = np.zeros(len(labels), np.int64)
    for label, of_class in enumerate(shares):
        rows = random.permutation(np.flatnonzero(labels == label))
        owners[rows] = np.searchsorted(
            np.cumsum(of_class)[:-1] * len(rows), np.arange(len(rows)) + 0.5
        )
    return owners


def leave_no_site_empty(owners: Array, sites: int) -> Array:
    """The same owners, except that each site without rows gets one that another can spare."""
    empty = np.flatnonzero(np.bincount(owners, minlength=sites) == 0)
    spare = np.setdiff1d(np.arange(len(owners)), np.unique(owners, return_index=True)[1])
    owners = owners.copy()
    owners[spare[: len(empty)]] = empty
    return owners
