"""Whole files in memory: typed columns, and the label as raw text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.data.reading.reader import read_blocks
from gridids_flwr.errors import InputError

MAX_CELLS = 1_000_000_000
_NUMBER_LIKE = r"^\s*[-+($€£]*\s*\d[\d.,' \x{a0}\x{202f}]*\s*[%)€]?\s*$"
_DOTTED_ADDRESS = r"^\s*\d+(\.\d+){3}\s*$"


@dataclass(frozen=True)
class Records:
    """Records with their labels. A blank label means unknown."""

    table: pa.Table
    labels: Column

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, positions: Array) -> Records:
        return Records(self.table.take(positions), self.labels.take(positions))


def by_key(table: pa.Table) -> dict[str, Column]:
    return dict(zip(map(names.key, table.column_names), table.columns, strict=True))


def require(table: pa.Table, wanted: Iterable[str]) -> None:
    present = by_key(table)
    if missing := [name for name in wanted if names.key(name) not in present]:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise InputError(f"missing column {', '.join(map(repr, missing[:5]))}{more}")


def read_table(
    path: Path, *, positional: Sequence[str] = (), is_text: Callable[[str], bool]
) -> tuple[pa.Table, Array]:
    """The file's columns, as float32 where they hold numbers, and each row's line in the file.

    A broken row, or a stray word in a column of numbers, is refused with its line.
    """
    pieces: dict[str, list[Column]] = {}
    line_numbers, cell_count = [], 0
    for block in read_blocks(path, positional):
        if block.broken.any():
            raise InputError(
                f"{path}: line {block.lines[block.broken][0]} does not have the "
                f"{block.table.num_columns} cells of a row; the file is damaged or cut off"
            )
        cell_count += block.table.num_rows * block.table.num_columns
        if cell_count > MAX_CELLS:
            raise InputError(f"{path}: more than the limit of {MAX_CELLS:,} cells")
        line_numbers.append(block.lines)
        for name in block.table.column_names:
            column = block.table[name]
            pieces.setdefault(name, []).append(
                cells.as_text(column) if is_text(name) else _typed(column)
            )
    if not cell_count:
        raise InputError(f"{path}: holds no rows")
    lines = np.concatenate(line_numbers)
    table = pa.table({name: _joined(pieces.pop(name)) for name in list(pieces)})
    for name in table.column_names:
        if not is_text(name) and not cells.is_numeric(table[name]) and _mostly_numbers(table[name]):
            refuse_words(path, name, table[name], lines)
    return table, lines


def refuse_words(path: Path, name: str, column: Column, lines: Array) -> None:
    _, unreadable = cells.as_numbers(column)
    if unreadable is not None:
        row = int(unreadable.argmax())
        fault = not_a_number(name, column, row)
        raise InputError(f"{path}: line {lines[row]}, {fault}; mend it, or leave the column out")


def not_a_number(name: str, column: Column, row: int) -> str:
    text = str(column[row].as_py())[:80]
    return f"column {name!r}: {text!r} is not a plain number (no units or thousands marks)"


def _typed(column: Column) -> Column:
    values, unreadable = cells.as_numbers(column)
    return pa.chunked_array([values]) if unreadable is None else cells.as_text(column)


def _joined(pieces: list[Column]) -> Column:
    if not all(map(cells.is_numeric, pieces)):
        pieces = [cells.as_text(piece) for piece in pieces]
    return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks]).combine_chunks()


def _mostly_numbers(column: Column) -> bool:
    words, positions = cells.as_words(column)
    values, unreadable = cells.as_numbers(words)
    assert unreadable is not None
    formatted = pc.and_not(
        pc.match_substring_regex(words, _NUMBER_LIKE),
        pc.match_substring_regex(words, _DOTTED_ADDRESS),
    )
    numeric = ~np.isnan(values) | cells.to_numpy(formatted)
    return bool(numeric[positions].sum() >= 0.9 * (numeric | unreadable)[positions].sum())


def relabel(path: Path, column: Column, lines: Array, classes: Mapping[str, str]) -> Column:
    """A named data set's labels as its class names; any other label is refused."""
    words, positions = cells.as_words(column)
    known = [{**classes, "": ""}.get(cells.label_word(word)) for word in words.to_pylist()]
    if None in known:
        stray = known.index(None)
        line = lines[(positions == stray).argmax()]
        raise InputError(
            f"{path}: line {line}: {words[stray].as_py()!r} is no label of this data set"
        )
    return pa.array(known).take(positions)


def concatenate(parts: Sequence[Records]) -> Records:
    """All the rows, in the columns that every part has, under the first part's spelling."""
    if len(parts) == 1:
        return parts[0]
    keyed = [by_key(part.table) for part in parts]
    shared = [
        name for name in parts[0].table.column_names if all(names.key(name) in k for k in keyed)
    ]
    table = pa.table({name: _joined([k[names.key(name)] for k in keyed]) for name in shared})
    return Records(table, pa.concat_arrays([part.labels for part in parts]))
