"""How well one column alone tells the class. Near 100%, it may be giving the label away."""

import numpy as np

from gridids_flwr.arrays import Array

_BINS = 64
_SUSPICIOUS = 0.04  # of the mistakes that always naming the largest class makes


def gives_away(accuracy: float, labels: Array) -> bool:
    return bool(1 - accuracy < _SUSPICIOUS * (1 - np.bincount(labels).max() / len(labels)))


def accuracies(values: Array, *labellings: Array) -> list[float]:
    """For each labelling, the share of rows whose class follows from the other rows' values.

    The better of two judges counts: rows in the same bin, which see a trend through noise, and
    rows of the same or the nearest value, which find a sharp line even in a small file.
    """
    distinct, same, rows = np.unique(values, return_inverse=True, return_counts=True)
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.diff(distinct), nan=np.inf, posinf=np.inf)
    below = np.r_[np.inf, gaps] <= np.r_[gaps, np.inf]
    nearest = (np.arange(len(distinct)) + np.where(below, -1, 1)).clip(0, len(distinct) - 1)
    judges = np.where(rows > 1, np.arange(len(distinct)), nearest)[same]
    bins = ((np.cumsum(rows) - rows) * min(_BINS, len(values) // 10 + 1) // len(values))[same]
    return [
        max(_agreement(same, judges, labels), _agreement(bins, bins, labels))
        for labels in labellings
    ]


def _agreement(groups: Array, judges: Array, labels: Array) -> float:
    """Whether each row has the commonest class of its judging group, with itself left out."""
    classes, size = labels.max() + 1, groups.max() + 1
    rows = np.bincount(labels * size + groups, minlength=classes * size).reshape(classes, size)
    counts = rows + np.bincount(labels)[:, None] / (2 * len(labels))  # ties go to larger classes
    winners, highest = counts.argmax(axis=0), counts.max(axis=0)
    counts[winners, np.arange(size)] = 0
    clear = highest - 1 > counts.max(axis=0)
    return float(((winners[judges] == labels) & (clear[judges] | (judges != groups))).mean())
