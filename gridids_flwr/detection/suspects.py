"""Attacks that may hide among rows without labels.

An autoencoder learns a flood that is 2% of its rows as readily as any normal traffic. Counts of
single columns do not, so they decide which rows it is not shown.
"""

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.detection.profile import bins_of

USUAL_FAR_SHARE = 0.02  # of clean traffic that lies past the far fence anyway
MOST_PRESUMED = 0.05


def find(rows: Encoded, encoder: Encoder, labels: Column) -> tuple[Array, Array]:
    """Masks of the rows not to train on, and of the fewer that are presumed to be attacks.

    Labels too few to learn from are still believed of their own rows.
    """
    said = encoder.label_codes(labels, other=1)
    doubted, presumed = _outliers(rows, encoder)
    return np.where(said < 0, doubted, said == 1), np.where(said < 0, presumed, said == 1)


def _outliers(rows: Encoded, encoder: Encoder) -> tuple[Array, Array]:
    bins = bins_of(rows, encoder)
    surprise = (
        -np.log(np.bincount(bins.ravel()).clip(1) / len(rows)).astype(np.float32)[bins].sum(axis=1)
    )
    lower, upper = np.quantile(surprise, [0.25, 0.75])
    near, far = (upper + reach * (upper - lower) for reach in (1.0, 1.5))  # Tukey's fences
    presumed = np.clip((surprise > far).mean() - USUAL_FAR_SHARE, 0, MOST_PRESUMED)
    return surprise > max(near, np.quantile(surprise, 0.9)), surprise > np.quantile(
        surprise, 1 - presumed
    )
