"""A column's cells as numbers or as words."""

import re
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array

type Column = Any  # a pyarrow Array or ChunkedArray
MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
# What historians, OPC servers and spreadsheets write in place of a reading.
_QUALITY = (
    r"^[-*#?_.]+$|^#[a-z/0]+[!?]?$|^-nan|^-?1\.#|\b(bad|err(or)?\b|fail|fault|time ?out|timed out"
    r"|invalid|uncertain|questionable|suspect|stale|missing|unavailable|unknown|undefined|offline"
    r"|off-line|disconnected|shut ?down|intf shut|scan off|pt created|configure|out of|comms?\b"
    r"|(over|under) ?(range|flow)|no (good )?(data|value|result|sample|signal)"
    r"|not (connect|available|found))"
)
_FORMATTED = r"^[-+($€£]*\s*\d[\d.,' \x{a0}\x{202f}]*\s*[%)€-]?$|^[−–]\d"  # noqa: RUF001
_WITH_UNIT = r"^[-+]?(\d+[.,]\d+ ?|\d+ )[a-z°µ/]{1,6}$"
_HEX = r"^0x[\da-f]{1,16}$"
_DOTTED_ADDRESS = r"^\d+(\.\d+){3}$"
_TRUTHS = {"t": "true", "f": "false"}


class Kind(IntEnum):
    NUMBER = 0
    BLANK = 1
    QUALITY = 2  # such as Bad or I/O Timeout
    HEX = 3  # a number among numbers, and otherwise a code
    WORD = 4  # any other text with no digit
    FORMATTED = 5  # a number with thousands marks or a currency
    WITH_UNIT = 6
    OTHER = 7


def is_numeric(column: Column) -> bool:
    return bool(pa.types.is_floating(column.type) or pa.types.is_integer(column.type))


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_text(column: Column) -> Column:
    text = column if pa.types.is_string(column.type) else pc.cast(column, pa.string())
    return pc.fill_null(text, "") if text.null_count else text


def whole(column: Column) -> Column:
    """The column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: Column) -> Array:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def plain_numbers(column: Column) -> Array | None:
    """The values, if each cell is a number as a program writes it, or empty."""
    if is_numeric(column):
        return to_numpy(column).astype(np.float64, copy=False)
    try:
        if is_text(column) and pc.min(pc.binary_length(column)).as_py() == 0:
            column = pc.if_else(pc.equal(column, ""), None, column)
        pc.cast(column[:8], pa.float64())  # a cast that fails takes as long as twenty that work
        return to_numpy(pc.cast(column, pa.float64()))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def as_numbers(column: Column, gap_words: Collection[str] = ()) -> tuple[Array, Array | None]:
    """Values with NaN for gaps, and a mask of the cells that are neither (or None)."""
    if (values := plain_numbers(column)) is not None:
        return values, None
    words, positions = as_words(column)
    values, kinds = classify(words)
    unreadable = kinds > Kind.HEX
    for position in np.flatnonzero(kinds == Kind.WORD).tolist():
        word = words[position].as_py().strip().lower()
        values[position] = {"true": 1, "false": 0}.get(word, np.nan)
        unreadable[position] = word not in ("true", "false") and word not in gap_words
    return values[positions], unreadable[positions] if unreadable.any() else None


def classify(words: Column) -> tuple[Array, Array]:
    """Each text's value, or NaN, and its `Kind`."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(words))
    is_number = pc.match_substring_regex(text, _NUMBER)
    values = to_numpy(pc.cast(pc.if_else(is_number, text, "nan"), pa.float64())).copy()
    kinds, rest = np.zeros(len(text), np.int8), text.filter(pc.invert(is_number))

    def matches(pattern: str) -> Array:
        return to_numpy(pc.match_substring_regex(rest, pattern))

    tests = {
        Kind.BLANK: to_numpy(pc.is_in(rest, pa.array(MISSING))),
        Kind.QUALITY: matches(_QUALITY),
        Kind.HEX: matches(_HEX),
        Kind.WORD: ~matches(r"\pN"),
        Kind.FORMATTED: matches(_FORMATTED) & ~matches(_DOTTED_ADDRESS),
        Kind.WITH_UNIT: matches(_WITH_UNIT),
    }
    kinds[~to_numpy(is_number)] = np.select(list(tests.values()), list(tests), Kind.OTHER)
    values[kinds == Kind.HEX] = [
        int(word, 16) for word in text.filter(kinds == Kind.HEX).to_pylist()
    ]
    return values, kinds


def is_gap(text: str) -> bool:
    word = text.strip().lower()
    return word in MISSING or bool(re.search(_QUALITY, word))


def as_words(column: Column) -> tuple[Column, Array]:
    """The column's distinct texts, and each cell's position among them."""
    coded = whole(pc.dictionary_encode(as_text(column)))
    return coded.dictionary, to_numpy(coded.indices)


def counted_words(column: Column) -> dict[str, int]:
    words, positions = as_words(column)
    return dict(zip(words.to_pylist(), np.bincount(positions).tolist(), strict=True))


def follows(column: Column, groups: Array) -> bool:
    """Whether each group, numbered as `as_words` does it, always has the same cell."""
    pairs = groups.astype(np.int64) * len(groups) + as_words(column)[1]
    return bool(len(np.unique(pairs)) == groups.max(initial=-1) + 1)


def label_word(text: str) -> str:
    """A label without its case and padding, and with 1.0 the same as 1."""
    word = text.strip().lower()
    whole, point, fraction = word.partition(".")
    return whole if point and whole.isdigit() and not fraction.strip("0") else word


def category_word(text: str) -> str:
    """As `label_word`, with one spelling for a gap, a truth value and a number in hex."""
    word = label_word(text)
    if word.startswith("0x") and re.fullmatch(_HEX, word):
        return str(int(word, 16))
    return "" if word in MISSING else _TRUTHS.get(word, word)


def label_codes(column: Column, classes: Sequence[str], *, other: int) -> Array:
    """Each label's class: -1 where it is blank, `other` where it is none of `classes`."""
    index = {label_word(name): code for code, name in enumerate(classes)} | {"": -1}
    words, positions = as_words(column)
    codes = [index.get(label_word(word), other) for word in words.to_pylist()]
    return np.array(codes, np.int32)[positions]
