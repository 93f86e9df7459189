"""A site's training records in their own order, which is what history is learned from."""

import numpy as np

from gridids_flwr.arrays import Array

LONGEST_HOLE = 10  # held-out records that a history may pass over unbroken


def of(own: Array, training: Array, origins: Array, *, by_time: bool) -> list[Array]:
    """The positions of each unbroken run of the `own` rows that are for `training`.

    A split by time leaves holes only where records were written late, and those break nothing.
    """
    rows = np.flatnonzero(own)
    places = np.flatnonzero(training[rows])
    breaks = np.diff(origins[rows[places]]) != 0
    if not by_time:
        breaks |= np.diff(places) > LONGEST_HOLE
    return [run for run in np.split(rows[places], np.flatnonzero(breaks) + 1) if len(run)]
