"""Lines of a text table to columns of text, keeping the place of each row that is broken."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.layout import MAX_COLUMNS, Layout, sniff
from gridids_flwr.errors import InputError

MAX_LINES_IN_A_CELL = 8
_DECIMAL_COMMA = r"^\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*$"
_THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$"


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file. A broken row, one of the wrong width, has empty cells."""

    table: pa.Table
    lines: Array
    broken: Array


class Parser:
    """Turns the successive pieces of one file, each cut at a line's end, into blocks."""

    def __init__(self, positional: Sequence[str] = (), *, earlier: Layout | None = None) -> None:
        """A log that was rotated may go on in its `earlier` layout, without a new header."""
        self._positional, self._earlier = positional, earlier
        self.layout: Layout | None = None
        self._waiting: list[bytes] = []
        self._next_line = 1
        self._decimal_comma = False

    def feed(self, piece: bytes) -> Block | None:
        piece = piece.decode("utf-8-sig", "replace").encode()
        lines = piece.splitlines()
        if self.layout is None:
            self._waiting += lines
            self.layout = sniff(self._waiting, self._positional, self._earlier)
            if self.layout is None:
                if len(self._waiting) > 2 * MAX_COLUMNS:
                    self.finish()
                return None
            lines, self._waiting = self._waiting[self.layout.first_row :], []
            self._next_line += self.layout.first_row
            piece = b"\n".join([*lines, b""])
        first, self._next_line = self._next_line, self._next_line + len(lines)
        quoted = bool(self.layout.quote) and self.layout.quote.encode() in piece
        if not quoted and _all_rows(self.layout, piece, lines):
            rows, positions, broken = lines, np.arange(len(lines)), np.zeros(len(lines), bool)
        else:
            rows, positions, broken = _pick_rows(self.layout, lines, quoted=quoted)
        table = _columns(self.layout, rows)
        if self.layout.separator != "," and not self.layout.comment and b"," in piece:
            table = self._with_decimal_points(table)
        return Block(table, positions + first, broken)

    def finish(self) -> None:
        if self.layout is None:
            raise InputError("no table found: expected columns split by comma, semicolon, tab or |")

    def _with_decimal_points(self, table: pa.Table) -> pa.Table:
        marked = {
            name: pc.match_substring_regex(table[name], _DECIMAL_COMMA)
            for name in table.column_names
        }
        commas = {
            name: table[name].filter(mask) for name, mask in marked.items() if pc.any(mask).as_py()
        }
        self._decimal_comma = self._decimal_comma or any(
            not pc.all(pc.match_substring_regex(cells, _THOUSANDS)).as_py()
            for cells in commas.values()
        )
        for name, cells in commas.items():
            if not self._decimal_comma:
                raise InputError(
                    f"column {name!r}: the comma in {cells[0].as_py()!r} may mark decimals or "
                    "thousands; save the numbers without grouping, or with a decimal point"
                )
            pointed = pc.if_else(
                marked[name], pc.replace_substring(table[name], ",", "."), table[name]
            )
            table = table.set_column(table.column_names.index(name), name, pointed)
        return table


def _blank_and_first_name(layout: Layout) -> tuple[bytes, bytes]:
    """The bytes that an empty row is made of, and the word with which a header starts."""
    blank = b' \t"' + layout.separator.encode()
    return blank, layout.header.split(layout.separator.encode())[0].strip(blank).lower()


def _all_rows(layout: Layout, piece: bytes, lines: list[bytes]) -> bool:
    """Whether each line is plainly a row, so that none needs a look of its own."""
    blank, first_name = _blank_and_first_name(layout)
    starts = [b"\r", b"\n", *[layout.comment] * bool(layout.comment)]
    starts += [first_name] * bool(layout.header)
    unusual = b"(?i)\n[%b]*(?:%b)" % (re.escape(blank), b"|".join(map(re.escape, starts)))
    return (
        set(map(bytes.count, lines, repeat(layout.separator.encode()))) == {len(layout.columns) - 1}
        and piece.count(b"\n") == len(lines)
        and not re.search(unusual, b"\n" + piece)
    )


def _pick_rows(
    layout: Layout, lines: list[bytes], *, quoted: bool
) -> tuple[list[bytes], Array, Array]:
    """The lines that are rows, their positions, and which of them are broken."""
    separator, gaps = layout.separator.encode(), len(layout.columns) - 1
    blank, first_name = _blank_and_first_name(layout)
    well_formed = _row_pattern(layout).fullmatch if quoted else None
    rows, positions, broken = [], [], []
    resume = 0
    for position, line in enumerate(lines):
        bare = line.lstrip(blank)
        if position < resume or not bare:
            continue
        if layout.comment and bare.startswith(layout.comment):
            if line.startswith(b"#fields") and line != layout.header:
                raise InputError("the log's #fields change part-way; read each log by itself")
            continue
        if (
            layout.header
            and bare[: len(first_name)].lower() == first_name
            and _is_header(layout, line)
        ):
            continue
        if layout.spaced_labels and line.count(separator) < gaps:
            start, _, last = line.rpartition(separator)
            line = separator.join([start, *re.split(b"  +" if b"  " in last else b" ", last)])
        fits = bool(well_formed(line)) if well_formed else line.count(separator) == gaps
        if well_formed and not fits and layout.quote.encode() in line:
            for end in range(position + 2, position + MAX_LINES_IN_A_CELL + 1):
                if well_formed(joined := b"\n".join(lines[position:end])):
                    line, fits, resume = joined, True, end
                    break
        rows.append(line if fits else separator * gaps)
        positions.append(position)
        broken.append(not fits)
    return rows, np.array(positions, np.int64), np.array(broken, bool)


def _is_header(layout: Layout, line: bytes) -> bool:
    def keys(text: bytes) -> list[str]:
        return [names.key(cell) for cell in text.decode().split(layout.separator, 3)[:3]]

    return keys(line) == keys(layout.header) and names.key(line.decode()) == names.key(
        layout.header.decode()
    )


def _row_pattern(layout: Layout) -> re.Pattern[bytes]:
    quote, separator = layout.quote, re.escape(layout.separator)
    cell = f"(?:{quote}(?:[^{quote}]++|{quote}{quote})*+{quote} *+|(?!{quote})[^{separator}\n]*+)"
    return re.compile(f"{cell}(?:{separator}{cell}){{{len(layout.columns) - 1}}}".encode())


def _columns(layout: Layout, rows: list[bytes]) -> pa.Table:
    schema = pa.schema([(name, pa.string()) for name in layout.columns])
    if not rows:
        return schema.empty_table()
    text = b"\n".join([*rows, b""])
    return csv.read_csv(
        io.BytesIO(text),
        csv.ReadOptions(column_names=layout.columns, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(
            delimiter=layout.separator, quote_char=layout.quote or False, newlines_in_values=True
        ),
        csv.ConvertOptions(column_types=schema, null_values=layout.gaps, strings_can_be_null=True),
    )
