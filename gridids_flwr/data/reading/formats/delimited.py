"""The rows of a CSV file or its like, among which may stand a new header or a summary."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.block import MAX_COLUMNS, Block, unbroken
from gridids_flwr.data.reading.decimals import DecimalMarks
from gridids_flwr.data.reading.formats import layout, text
from gridids_flwr.data.reading.formats.layout import MAX_LINES_IN_A_CELL, Layout

_SUMS = r"(grand |sub)?totals?|sum"
_STATISTICS = r"average|avg|mean|median|max(imum)?|min(imum)?|count|std ?dev"
_REMARK = re.compile(
    rb"(?i)#|summary|end of |(total|generated|exported|printed|time window|sys)\b"
    rb"|no matching flows|\(?\d+ (rows?|records?)\b"
)
_MAX_SUMMARY_LINES = 20


class Delimited:
    def __init__(self, found: Layout, *, rows_alone: bool) -> None:
        self._layout, self._separator = found, found.separator.encode()
        self._blank = b' \t"' + self._separator
        self._marks = DecimalMarks(commas_separate=found.separator == ",", rows_alone=rows_alone)
        self._sums = f"(?i)^({_SUMS}{'' if found.words_first else '|' + _STATISTICS}) ?:?$"
        self._held: list[bytes] = []  # lines whose meaning the next ones will tell
        self._captions = 0  # that may still follow a new header
        self._use(found.columns)

    def _use(self, columns: list[str]) -> None:
        self._columns, self._keys = columns, set(map(names.key, columns))
        above = [cell for line in self._layout.preamble for cell in self._first_cells(line)]
        self._watched = {*above, *(name.lower().encode() for name in columns)} - {b""}
        separator = re.escape(self._layout.separator)
        cell = f'(?:"(?:[^"]++|"")*+"|(?!"))[^{separator}\n]*+'
        self._fits = re.compile(
            f"{cell}(?:{separator}{cell}){{{len(columns) - 1}}}".encode()
        ).fullmatch

    def goes_on_with(self, line: bytes) -> bool:
        cells = layout.cells_of(line.decode(), self._layout.separator)
        return len(cells) == len(self._columns) and not layout.is_wordy(cells)

    def blocks(self, piece: bytes, first_line: int, *, last: bool = False) -> Iterator[Block]:
        table = None
        if piece and not self._held and not self._captions:
            table = text.split_if_plain(piece, self._columns, self._layout.separator, '"')
        if table is not None and self._all_records(table):
            blocks = iter([unbroken(table, first_line)])
        else:
            held, self._held = self._held, []
            lines = held + piece.splitlines()
            blocks = self._line_by_line(lines, first_line - len(held), last, waits=bool(piece))
        return (replace(block, table=self._marks.as_points(block.table)) for block in blocks)

    def _all_records(self, table: pa.Table) -> bool:
        first, second = (pc.ascii_lower(pc.ascii_trim(c, ' \t"')) for c in table.columns[:2])
        watched = pa.array(self._watched, pa.string())
        wordy = first.filter(pc.greater_equal(first, "a"))
        unusual = (
            pc.is_in(first, watched),
            pc.is_in(second, watched),
            pc.match_substring_regex(wordy, self._sums + "|^summary"),
            pc.and_(pc.equal(first, ""), pc.equal(second, "")),
        )
        return not any(pc.any(rows).as_py() for rows in unusual)

    def _line_by_line(
        self, lines: list[bytes], first_line: int, last: bool, *, waits: bool
    ) -> Iterator[Block]:
        rows: dict[int, bytes | None] = {}
        position = 0
        while position < len(lines):
            if not lines[position].strip(self._blank):
                position += 1
                continue
            after_summary, row = self._after_summary(lines, position), self._row(lines, position)
            unclosed = row is None and b'"' in lines[position] and waits
            if (after_summary == len(lines) and not last) or (
                unclosed and len(lines) - position < MAX_LINES_IN_A_CELL and not last
            ):
                self._held = lines[position:]
                break
            if after_summary:
                position = after_summary
                continue
            if columns := self._header(row or lines[position], fits=row is not None):
                yield from self._block(rows)
                rows, self._captions = {}, self._layout.captions
                self._use(columns)
            elif not self._is_heading(row or lines[position]):
                rows[first_line + position], self._captions = row, 0
            position += 1 + (row or b"").count(b"\n")
        yield from self._block(rows)

    def _block(self, rows: dict[int, bytes | None]) -> Iterator[Block]:
        if rows:
            empty = self._separator * (len(self._columns) - 1)
            joined = b"\n".join([*(row or empty for row in rows.values()), b""])
            table = text.split(joined, self._columns, self._layout.separator, '"')
            yield Block(table, np.array(list(rows)), np.array([not row for row in rows.values()]))

    def _row(self, lines: list[bytes], position: int) -> bytes | None:
        """The row that starts here, with the further lines of a quoted cell; None if broken."""
        line, separators = lines[position], len(self._columns) - 1
        if b'"' not in line:
            return line if line.count(self._separator) == separators else None
        for end in range(position + 1, min(position + MAX_LINES_IN_A_CELL, len(lines)) + 1):
            if end > position + 1 and self._both_rows(line, lines[end - 1]):
                break  # stray quotes must not swallow the rows between them
            if self._fits(row := b"\n".join(lines[position:end])):
                return row
        return None

    def _both_rows(self, one: bytes, other: bytes) -> bool:
        separators = len(self._columns) - 1
        return min(one.count(self._separator), other.count(self._separator)) >= separators and (
            separators > 3 or one[:1].isdigit() == other[:1].isdigit()
        )

    def _first_cells(self, line: bytes) -> list[bytes]:
        return [cell.strip(b' \t"').lower() for cell in line.split(self._separator, 2)[:2]]

    def _header(self, line: bytes, *, fits: bool) -> list[str] | None:
        """The columns that this line names, if it is a header: most of the old ones, at least."""
        if fits and self._watched.isdisjoint(self._first_cells(line)):
            return None
        cells = layout.cells_of(line.decode(), self._layout.separator)
        if not 2 <= len(cells) <= MAX_COLUMNS or not layout.is_wordy(cells):
            return None
        columns = layout.column_names(cells)
        shared = len(self._keys.intersection(map(names.key, columns)))
        if shared < 2 or 2 * shared <= min(len(columns), len(self._columns)):
            return None
        spelt = {names.key(name): name for name in self._columns}
        return [spelt.get(names.key(name), name) for name in columns]

    def _is_heading(self, line: bytes) -> bool:
        """A title that comes again with the header, or a row of units under it."""
        if self._captions and layout.is_caption(
            layout.cells_of(line.decode(), self._layout.separator)
        ):
            self._captions -= 1
            return True
        return line in self._layout.preamble

    def _after_summary(self, lines: list[bytes], start: int) -> int | None:
        """Where a summary that starts here ends. None if records follow it: then it is none."""
        own_table = 0  # nfdump's has a header and a row
        for position in range(start, min(start + _MAX_SUMMARY_LINES, len(lines))):
            line = lines[position].strip(self._blank)
            if position > start and self._header(lines[position], fits=False):
                return position
            if line.lower() == b"summary":
                own_table = 2
            elif line and own_table:
                own_table -= 1
            elif line and not self._sums_up(lines[position]):
                return None
        return len(lines) if len(lines) - start <= _MAX_SUMMARY_LINES else None

    def _sums_up(self, line: bytes) -> bool:
        if line.count(self._separator) != len(self._columns) - 1 and _REMARK.match(
            line.lstrip(b' "')
        ):
            return True
        return bool(re.match(self._sums, self._first_cells(line)[0].decode()))
