"""What a column is, by its values, where its name does not say."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, time_columns
from gridids_flwr.data.reading.cells import Column, Kind
from gridids_flwr.data.reading.roles import Role

_ADDRESS = (
    r"(?i)^\s*(\d{1,3}(\.\d{1,3}){3}([:/]\d+)?"
    r"|[\da-f]{0,4}([:-][\da-f]{0,4}){3,7}|\w*::[\w:]*)\s*$"
)
_FEW = 20


def role_of(name: str, table: pa.Table, seconds: Array, declared: Role | None) -> Role:
    """`seconds` are the records' times, and `declared` the type that the file's format gives."""
    column = table[name]
    repeated = re.fullmatch(r"(.+)\.\d+", name)
    if repeated and repeated[1] in table.column_names and _same(column, table[repeated[1]]):
        return Role.COPY
    if time_columns.is_clock(name, column, seconds):
        return Role.TIME
    if cells.is_numeric(column):
        return Role.ROW_NUMBER if _counts_rows(cells.to_numpy(column)) else type_of(column)
    if not len(filled := _spread(column, 2000)):
        return Role.BLANK
    if cells.to_numpy(pc.match_substring_regex(filled, _ADDRESS)).mean() > 0.8:
        return Role.ADDRESS
    kind = declared or type_of(column)
    if kind is Role.CATEGORY and pc.count_distinct(column).as_py() > max(50, 0.9 * len(column)):
        return Role.FREE_TEXT
    return kind


def type_of(column: Column) -> Role:
    """A number, a category or blank. Words among numbers are gaps."""
    if cells.is_numeric(column):
        return Role.BLANK if np.isnan(cells.as_numbers(column)[0]).all() else Role.NUMBER
    words, positions = cells.as_words(_spread(column, 20_000))
    rows = np.bincount(positions)
    values, kinds = cells.classify(words)
    distinct, count = (np.bincount(kinds, weights, len(Kind)) for weights in (None, rows))
    if distinct[Kind.WITH_UNIT] > _FEW:  # a few, such as "66 kV", are categories
        count[Kind.FORMATTED], count[Kind.WITH_UNIT] = count[Kind.FORMATTED : Kind.OTHER].sum(), 0
    numbers, others = count[[Kind.NUMBER, Kind.FORMATTED]].sum(), count[Kind.WITH_UNIT :].sum()
    if not numbers:
        return Role.CATEGORY
    measured = distinct[Kind.NUMBER] > _FEW or (values[np.isfinite(values)] % 1 > 0).any()
    states = count[Kind.WORD] if not measured or distinct[Kind.WORD] > _FEW else 0
    states += 0 if measured else count[Kind.HEX]
    return Role.NUMBER if numbers >= 9 * (others + states) else Role.CATEGORY


def _spread(column: Column, most: int) -> Column:
    """Some of the cells that are filled, from all along the column."""
    filled = np.flatnonzero(~cells.to_numpy(pc.is_in(column, pa.array(cells.MISSING))))
    return column.take(filled[:: len(filled) // most + 1])


def _counts_rows(values: Array) -> bool:
    if len(values) < time_columns.FEWEST_ROWS or not values[0] < values[1] < values[2]:
        return False
    with np.errstate(invalid="ignore"):
        steps = np.diff(values)
        return bool(
            (steps > 0).all() and ((steps == 1).mean() > 0.5 or np.allclose(steps, steps[0]))
        )


def _same(one: Column, other: Column) -> bool:
    if cells.is_numeric(one) and cells.is_numeric(other):
        return np.array_equal(cells.to_numpy(one), cells.to_numpy(other), equal_nan=True)
    return bool(one.equals(other))
