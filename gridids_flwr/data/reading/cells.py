"""A column's cells as numbers or as words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array

type Column = Any  # a pyarrow Array or ChunkedArray
MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def is_numeric(column: Column) -> bool:
    return bool(pa.types.is_floating(column.type) or pa.types.is_integer(column.type))


def as_text(column: Column) -> Column:
    return pc.fill_null(pc.cast(column, pa.string()), "")


def to_numpy(column: Column) -> Array:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def as_numbers(column: Column) -> tuple[Array, Array | None]:
    """Values as float32 with NaN for gaps, and a mask of cells that are no number (or None)."""
    if is_numeric(column):
        with np.errstate(over="ignore"):
            return to_numpy(column).astype(np.float32, copy=False), None
    try:
        return to_numpy(pc.cast(column, pa.float32())), None
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        pass
    words, positions = as_words(column)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(words))
    readable = pc.match_substring_regex(text, _NUMBER)
    values = to_numpy(pc.cast(pc.if_else(readable, text, "nan"), pa.float32()))
    unreadable = ~to_numpy(pc.or_(readable, pc.is_in(text, pa.array(MISSING))))
    return values[positions], unreadable[positions] if unreadable.any() else None


def as_words(column: Column) -> tuple[Column, Array]:
    """The column's distinct texts, and each cell's position among them."""
    coded = pc.dictionary_encode(as_text(column))
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    return coded.dictionary, to_numpy(coded.indices)


def label_word(text: str) -> str:
    """A label without its case and padding, and with 1.0 the same as 1."""
    word = text.strip().lower()
    whole, point, fraction = word.partition(".")
    return whole if point and whole.isdigit() and not fraction.strip("0") else word


def category_word(text: str) -> str:
    """As `label_word`, with every spelling of a gap the same."""
    word = label_word(text)
    return "" if word in MISSING else word


def label_codes(column: Column, classes: Sequence[str], *, other: int) -> Array:
    """Each label's class: -1 where it is blank, `other` where it is none of `classes`."""
    index = {label_word(name): code for code, name in enumerate(classes)} | {"": -1}
    words, positions = as_words(column)
    codes = [index.get(label_word(word), other) for word in words.to_pylist()]
    return np.array(codes, np.int32)[positions]
