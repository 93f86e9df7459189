"""Decimal commas. The first rows show which mark a file uses, and so what 1,234 means in it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells

TELLING_ROWS = 100
_DECIMAL = r"^\s*[-+]?\d*[{0}]\d+([eE][-+]?\d+)?\s*$"
_OR_THOUSANDS = r"^\s*[-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}\s*$"
_GROUPED = r"^\s*[-+]?[1-9]\d{0,2}((\.\d{3}){1,2}|(\.\d{3})+,\d+)\s*$"


class DecimalMarks:
    """With `rows_alone`, as privacy needs, only a cell's own row can tell what its comma means."""

    def __init__(self, *, commas_separate: bool = False, rows_alone: bool = False) -> None:
        self._commas_separate, self._rows_alone = commas_separate, rows_alone
        self._rows = self._points = self._commas = 0
        self._shown_late = False

    def as_points(self, table: pa.Table) -> pa.Table:
        """The table with decimal points. A comma that could be read two ways stays as it is."""
        texts = {name: table[name] for name in table.column_names if cells.is_text(table[name])}
        if self._rows < TELLING_ROWS and texts and not self._rows_alone:
            head = [cells.as_text(column[: TELLING_ROWS - self._rows]) for column in texts.values()]
            every = pa.concat_arrays(list(map(cells.whole, head)))
            self._points += int(_plainly(every, ".").sum())
            self._commas += int(_plainly(every, ",").sum())
        self._rows += len(table)
        if self._commas_separate and (self._rows_alone or self._points > self._commas):
            return table  # a comma in a quoted cell then makes a list, or groups thousands
        if self._commas and not self._points:
            texts |= {name: _ungrouped(c) for name, c in texts.items() if _holds(c, b".")}
        plain = {name: _plainly(c, ",") for name, c in texts.items() if _holds(c, b",")}
        decided = self._decided(np.any(list(plain.values()), axis=0)) if plain else None
        for name, marked in plain.items():
            marked = marked | (decided & _matches(texts[name], _DECIMAL.format(",")))
            texts[name] = pc.if_else(
                marked, pc.replace_substring(texts[name], ",", "."), texts[name]
            )
        return pa.table({name: texts.get(name, table[name]) for name in table.column_names})

    def _decided(self, shown: Array) -> Array:
        """The rows in which every such comma is a decimal one."""
        if self._rows_alone:
            return shown
        if self._points or self._commas or self._shown_late:
            return np.full(len(shown), self._commas >= self._points)
        self._shown_late = bool(shown.any())
        return np.logical_or.accumulate(shown)


def _holds(column: cells.Column, mark: bytes) -> bool:
    """A quick look at the column's bytes, which may also see cells beyond a slice's ends."""
    contents = (chunk.buffers()[2] for chunk in column.chunks)
    return any(mark in content.to_pybytes() for content in contents if content)


def _matches(column: cells.Column, pattern: str) -> Array:
    return cells.to_numpy(pc.fill_null(pc.match_substring_regex(column, pattern), False))


def _plainly(column: cells.Column, mark: str) -> Array:
    """The cells in which `mark` can only be a decimal mark."""
    decimal = _matches(column, _DECIMAL.format(mark))
    return np.asarray(decimal & ~_matches(column, _OR_THOUSANDS.format(mark)))


def _ungrouped(column: cells.Column) -> cells.Column:
    return pc.if_else(_matches(column, _GROUPED), pc.replace_substring(column, ".", ""), column)
