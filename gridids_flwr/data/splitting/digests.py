"""A number for each record that depends on its own cells alone."""

import hashlib
from collections.abc import Iterable

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.cells import Column


def of_rows(columns: Iterable[Column]) -> Array:
    """64 bits a row. Boxes store these, so the arithmetic must never change."""
    digests = np.zeros((), np.uint64)
    for column in columns:
        digests = mixed(digests ^ _of_cells(column))
    return digests


def _of_cells(column: Column) -> Array:
    """A cell's digest is the same whether its column as a whole holds numbers or words."""
    if cells.is_numeric(column):
        return _of_numbers(cells.as_numbers(column)[0])
    words, positions = cells.as_words(column)
    values, is_word = cells.as_numbers(words)
    digests = _of_numbers(values)
    if is_word is not None:
        texts = (cells.category_word(word) for word in words.filter(is_word).to_pylist())
        packed = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
        digests[is_word] = np.frombuffer(packed, "<u8")
    return digests[positions]


def _of_numbers(values: Array) -> Array:
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(values), np.nan, values + 0).astype(np.float32)
    return single.view(np.uint32).astype(np.uint64)


def mixed(values: Array) -> Array:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)
