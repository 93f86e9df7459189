"""Scoring rows in batches of a few fixed shapes, because a new shape costs more than padding."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded

Run = Callable[[Array, Array, Array], Mapping[str, Any]]  # numbers, distinct codes, which


def predict(run: Run, rows: Encoded, sizes: Sequence[int]) -> dict[str, Array]:
    """A network's outputs, in batches of the first size that holds the rows, or else the last."""
    table, ids = rows.distinct
    size = next((size for size in sizes if len(rows) <= size), sizes[-1])
    parts = []
    for start in range(0, max(len(rows), 1), size):
        used, which = np.unique(ids[start : start + size], return_inverse=True)
        room = size // 4 if len(used) <= size // 4 else size
        numbers = _fitted(rows.numbers[start : start + size], size)
        parts.append(
            run(numbers, _fitted(table[used], room), _fitted(which.astype(np.int32), size))
        )
    return {name: np.concatenate([part[name] for part in parts])[: len(rows)] for name in parts[0]}


def _fitted(values: Array, rows: int) -> Array:
    return values if len(values) == rows else np.resize(values, (rows, *values.shape[1:]))
