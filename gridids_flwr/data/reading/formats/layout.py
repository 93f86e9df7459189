"""Working out from a delimited file's first lines where its header and its rows are."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from gridids_flwr.data.reading import cells, names, roles, stamps
from gridids_flwr.data.reading.block import check_width
from gridids_flwr.errors import InputError

MAX_LINES_IN_A_CELL = 8
MAX_CAPTIONS = 6  # rows of units or descriptions under the names
_MAX_ABOVE = 40
_VALUE = re.compile(r"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|inf|infinity|nan)|0x[\da-f]+", re.I)


class NoHeaderError(InputError):
    pass


@dataclass(frozen=True)
class Layout:
    columns: list[str]
    separator: str
    preamble: list[bytes]  # every line before the first row
    captions: int = 0
    named: bool = True  # by a header, and not by position
    words_first: bool = False  # the first column holds words, and so may hold "Maximum"


@dataclass(frozen=True)
class _Row:
    line: int  # from 0
    end: int
    cells: list[str]


def sniff(
    lines: Sequence[bytes], positional: Sequence[str], *, complete: bool, rows_alone: bool
) -> Layout | None:
    """The layout, or None if these lines hold no table, or if more are needed and may come.

    `positional` names the columns of a file with no header; its last two may be absent. With
    `rows_alone`, nothing that would be a record further down is taken for a title or a caption.
    """
    head = [line.decode() for line in lines]
    by_separator = {separator: _rows(head, separator) for separator in ",;\t|"}
    separator = max(by_separator, key=lambda candidate: _fit(by_separator[candidate], candidate))
    width = _usual_width(by_separator[separator])
    rows = [row for row in by_separator[separator] if any(row.cells)]
    if width < 2:
        return None
    check_width(width)
    # Separators may end each line, and a sheet may leave its first columns empty.
    used = {place for row in rows for place, cell in enumerate(row.cells[:width]) if cell}
    start = _header_position(rows, len(used))
    if start is None:
        least = 0 if rows_alone else max(1, width / 2)
        filled = [r for r in rows if len(r.cells) == width and sum(map(bool, r.cells)) > least]
        return _by_position(filled, lines, separator, positional) if filled else None
    below = [] if rows_alone else rows[start + 1 :]
    captions = list(takewhile(lambda row: is_caption(row.cells), below))
    if start + 1 + len(captions) == len(rows) and len(captions) <= MAX_CAPTIONS and not complete:
        return None
    if start + 1 + len(captions) == len(rows) or len(captions) > MAX_CAPTIONS:
        captions = []  # a table of words alone
    header, body = [rows[start], *captions], rows[start + 1 + len(captions) :]
    columns = _names([row.cells for row in header], max(used) + 1)
    if _used(columns) <= width and not any(any(row.cells[len(columns) : width]) for row in body):
        columns = (columns + [""] * width)[
            :width
        ]  # only one of header and rows ends in a separator
    return Layout(
        column_names(columns),
        separator,
        list(lines[: header[-1].end]),
        len(captions),
        words_first=bool(body) and not _is_value(body[0].cells[0]),
    )


def column_names(header: Sequence[str]) -> list[str]:
    return names.distinct(" ".join(name.split()) for name in header)


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    except csv.Error:
        return []


def is_wordy(row: Sequence[str]) -> bool:
    """Whether this could be a header. Tags may be numbers, if a name for the time stands first."""
    if any(map(stamps.is_stamp, row[:4])):
        return False
    filled = list(filter(None, row))
    few_values = sum(map(_is_value, filled)) < len(filled) / 4
    return few_values or (
        bool(row) and roles.of_name(row[0]) is roles.Role.TIME and all(map(str.isalnum, filled[1:]))
    )


def is_caption(row: Sequence[str]) -> bool:
    """Whether this row has no value, and says more than that its readings are missing."""
    said = [cell for cell in row if cell.strip("-")]
    return not any(map(_is_value, said)) and not (said and all(map(cells.is_gap, said)))


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell)) or stamps.is_stamp(cell)


def _header_position(rows: list[_Row], width: int) -> int | None:
    """Titles, settings, sums and column numbers may stand above the header, but no record."""
    for position, row in enumerate(rows[:_MAX_ABOVE]):
        filled = list(filter(None, row.cells))
        if len(filled) <= max(1, width / 2) and not _names_groups(rows[position : position + 2]):
            continue
        if is_wordy(row.cells) and len(row.cells) >= width - 1:
            return position
        if _is_value(filled[0]) and not _numbers_columns(row.cells):
            break
    return None


def _names_groups(rows: list[_Row]) -> bool:
    """Whether the first row says which device each of the second's repeated names belongs to."""
    if len(rows) < 2 or sum(map(bool, rows[0].cells)) < 2:
        return False
    below = list(filter(None, rows[1].cells))
    return is_caption(below) and len(set(below)) < len(below)


def _numbers_columns(row: list[str]) -> bool:
    filled = list(filter(None, row))
    return any(filled == [str(first + n) for n in range(len(filled))] for first in (0, 1))


def _names(header: list[list[str]], width: int) -> list[str]:
    """The first row that tells the columns apart, or else all the rows together."""
    if len(header) == 1:
        return header[0]
    rows = [(row + [""] * width)[:width] for row in header]
    first = next((row[0] for row in rows if roles.of_name(row[0]) is roles.Role.TIME), None)
    for row in rows:
        if all(row[1:]) and len(set(row)) == width:
            return [first or row[0], *row[1:]]
    if all(rows[0][1:]) and len(set(rows[0])) > 0.75 * width:
        return rows[0]
    for position in range(1, width):  # a merged cell is written in its first column only
        rows[0][position] = rows[0][position] or rows[0][position - 1]
    joined = [" ".join(filter(None, column)) for column in zip(*rows[:2], strict=True)]
    return [first or joined[0], *joined[1:]]


def _by_position(
    rows: list[_Row], lines: Sequence[bytes], separator: str, positional: Sequence[str]
) -> Layout:
    if not positional:
        raise NoHeaderError(
            f"no header: line {rows[0].line + 1} holds values where the column names should be; "
            "add a line of names, or give them in order with --columns"
        )
    named = width = len(rows[0].cells)
    while named > len(positional) and not any(any(row.cells[named - 1 : named]) for row in rows):
        named -= 1
    if not len(positional) - 2 <= named <= len(positional):
        raise InputError(
            f"no header, and {named} columns where {len(positional)} are read by position; "
            "add a line of names"
        )
    first = rows[0].end if _numbers_columns(rows[0].cells) and width > 3 else rows[0].line
    columns = names.distinct([*positional[:named], *[""] * (width - named)])
    return Layout(columns, separator, list(lines[:first]), named=False)


def _rows(head: list[str], separator: str) -> list[_Row]:
    """The lines as rows of cells. A quote that the next few lines close joins them."""
    if not any(separator in line for line in head):
        return []
    rows, line = [], 0
    while line < len(head):
        ends = range(line + 1, min(line + MAX_LINES_IN_A_CELL, len(head)) + 1)
        end = next((end for end in ends if "".join(head[line:end]).count('"') % 2 == 0), line + 1)
        row = cells_of("\n".join(head[line:end]), separator)
        if not row:
            end, row = line + 1, cells_of(head[line], separator)
        rows.append(_Row(line, end, row))
        line = end
    return rows


def _used(row: list[str]) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths, key=lambda width: widths[width] * width, default=0)


def _fit(rows: list[_Row], separator: str) -> tuple[int, float]:
    """Rows of the usual width, then that width. Commas count for less: they also mark decimals."""
    width = _usual_width(rows)
    return sum(len(row.cells) == width > 1 for row in rows), width * (
        0.6 if separator == "," else 1
    )
