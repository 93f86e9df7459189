"""How well one column alone tells the class. Near 100%, it may be giving the label away."""

import numpy as np

from gridids_flwr.arrays import Array, seeded
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.cells import Column

_BINS = 64


def single_column_accuracy(column: Column, labels: Array) -> float:
    """Learn each bin's commonest class on a random half of the rows, and score on the other."""
    if cells.is_numeric(column):
        values = np.nan_to_num(cells.as_numbers(column)[0], nan=-3e38)
    else:  # in sorted order, so that times and ids that follow the label show too
        words, positions = cells.as_words(column)
        values = np.argsort(np.argsort(words.to_pylist()))[positions]
    distinct = np.unique(values)
    edges = distinct if len(distinct) <= 4 * _BINS else np.sort(values)[:: len(values) // _BINS]
    bins = np.searchsorted(edges, values, side="right")
    learn = seeded(0, "leaks").random(len(labels)) < 0.5
    counts = np.tile(np.bincount(labels) / (2 * len(labels)), (len(edges) + 1, 1))
    np.add.at(counts, (bins[learn], labels[learn]), 1)
    return float((counts.argmax(axis=1)[bins] == labels)[~learn].sum() / max((~learn).sum(), 1))
