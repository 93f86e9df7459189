"""Ways to combine (senders, weights) updates into one. `rows` is each sender's row count."""

import math

import numpy as np

from gridids_flwr.arrays import Array

TOLERANCE = 2.5


def mean(updates: Array, rows: Array) -> Array:
    """Equations 3, 6 and 7 of HFed-IDS: the average, weighted by rows."""
    return np.asarray(np.einsum("s,sw->w", rows / rows.sum(), updates))


def median(updates: Array, rows: Array) -> Array:
    return np.median(updates, axis=0)


def trimmed_mean(updates: Array, rows: Array, *, trim: float = 0.3) -> Array:
    """Each weight's mean without the `trim` share at either end, rounded up for small clusters."""
    cut = min(math.ceil(trim * len(updates)), (len(updates) - 1) // 2)
    return np.sort(updates, axis=0)[cut : len(updates) - cut].mean(axis=0)


def krum(updates: Array, rows: Array) -> Array:
    """The update that lies closest to the nearer half of the others."""
    products = updates.astype(np.float64) @ updates.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    return np.asarray(
        updates[np.sort(distances, axis=1)[:, : len(updates) // 2 + 1].sum(axis=1).argmin()]
    )


def norm_clip(updates: Array, rows: Array) -> Array:
    """The mean, with each update shortened to the median length."""
    lengths = np.linalg.norm(updates, axis=1)
    return mean(clip(updates, lower_median(lengths)), rows)


def clip(vectors: Array, radius: float) -> Array:
    if radius == math.inf:
        return vectors
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors * np.minimum(1, radius / np.maximum(lengths, 1e-30)))


def lower_median(values: Array) -> float:
    """With an even count, the smaller middle value: two of four cannot raise it."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def allowed_lengths(lengths: Array, rows: Array, labelled: Array) -> Array:
    """The default screen: how long each update may be, going by the others and by its rows.

    Length is the only test, because an honest site with one rare class points another way too.
    `labelled` is the share of a sender's rows at sites with labels; the rest move less.
    """
    voters = labelled > 0 if labelled.any() else np.ones(len(rows), bool)
    typical = lengths[voters] / np.where(labelled > 0, labelled, 1)[voters]
    for_rows = lower_median(typical / np.sqrt(rows[voters])) * np.sqrt(rows)
    return TOLERANCE * np.maximum(lower_median(typical), for_rows)


RULES = {
    "mean": mean,
    "median": median,
    "trimmed-mean": trimmed_mean,
    "krum": krum,
    "norm-clip": norm_clip,
}
