"""A whole file in memory, as training needs it. What cannot be read is refused with its line."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridids_flwr.data.reading import addresses, cells, folders, label_column, labels, names
from gridids_flwr.data.reading.block import Block, check_width, naming
from gridids_flwr.data.reading.cells import Column, Kind
from gridids_flwr.data.reading.reader import Expected
from gridids_flwr.data.reading.records import MAX_CELLS, Records, Source, context_of, one_column
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Clock, Times
from gridids_flwr.errors import InputError


def read(path: Path, expected: Expected, as_text: Collection[str] = ()) -> Block:
    """The file as one block. A column of nothing but numbers and blanks comes as float64, unless
    its name gives it another role."""
    pieces: dict[str, list[Column]] = {}
    spelt: dict[str, str] = {}
    declared: dict[str, Role] = {}
    lines, notes, rows, sparse = [], dict[str, None](), 0, False
    malformed, frames = 0, False
    wordy = set(map(names.key, as_text))
    for file, block in folders.blocks(path, expected):
        if (frames := block.frames) and block.broken.any():
            malformed += len(np.unique(block.lines[block.broken]))
            block = block.take(np.flatnonzero(~block.broken))
        with naming(file):
            if block.broken.any():
                raise InputError(
                    f"{broken_row(block, int(block.broken.argmax()))}; mend or delete it"
                )
            named = block.roles
            for written, column in zip(block.table.column_names, block.table.columns, strict=True):
                name = spelt.setdefault(names.key(written), written)
                if written in block.declared:
                    declared[name] = block.declared[written]
                earlier = pieces.setdefault(name, [])
                _pad(earlier, rows)
                text = written in named or declared.get(name) is Role.CATEGORY
                text = text or names.key(name) in wordy or label_column.named_as_label(name)
                earlier.append(cells.as_text(column) if text else _typed(column))
            rows, notes = rows + len(block.lines), notes | dict.fromkeys(block.notes)
            sparse = block.sparse
            lines.append(block.lines)
            check_width(len(pieces))
            if rows * len(pieces) > MAX_CELLS:
                raise InputError(
                    f"more than the limit of {MAX_CELLS:,} cells; use a shorter period"
                )
    if malformed:
        notes[f"{malformed:,} malformed frames are left out"] = None
    if not rows:
        raise InputError(f"{path}: holds no rows")
    table = pa.table({name: one_column(_pad(pieces.pop(name), rows)) for name in list(pieces)})
    return Block(
        table, np.concatenate(lines), np.zeros(rows, bool), declared, sparse, tuple(notes), frames
    )


def _pad(pieces: list[Column], rows: int) -> list[Column]:
    """Gaps for the rows that did not have this column."""
    if lacking := rows - sum(map(len, pieces)):
        pieces.append(pa.nulls(lacking, pa.float64()))
    return pieces


def _typed(column: Column) -> Column:
    if pa.types.is_boolean(column.type):
        return cells.as_text(column)
    if (plain := cells.plain_numbers(column)) is not None:
        return pa.array(plain)
    for part in (column[:16], column):  # most columns of words show it at once
        words, positions = cells.as_words(part)
        values, kinds = cells.classify(words)
        if (kinds > Kind.BLANK).any():
            return cells.as_text(column)
    return pa.array(values[positions])


def records(file: Block, source: Source, written: Column | None, times: Times) -> Records:
    """`written` are the labels."""
    streams = addresses.streams(file.table, file.roles)
    written = pa.repeat("", len(file.table)) if written is None else written
    return Records(file.table, written, context_of(times, streams), (source,))


def of_named_set(path: Path, file: Block, classes: Column) -> Records:
    """Its schema is public, so no roles are decided."""
    clock = Clock([name for name, role in file.roles.items() if role is Role.TIME][:1])
    source = Source(name=str(path), time=clock.columns, notes=file.notes)
    return records(file, source, classes, clock.read(file.table))


def broken_row(block: Block, row: int) -> str:
    if block.frames:
        return f"frame {block.lines[row]} is malformed"
    if block.sparse:
        return f"line {block.lines[row]} is no whole record: it is cut off, or breaks its format"
    return (
        f"line {block.lines[row]} does not have the {block.table.num_columns} cells of a row: "
        "it is damaged, cut off, or has a stray quote"
    )


def not_a_number(block: Block, name: str, row: int) -> str:
    text = str(block.table[name][row].as_py())[:80]
    cause = "is not a plain number (no units or thousands marks)"
    if "," in text and "." not in text and text.strip()[-4:-3] == ",":
        cause = "has a comma that may mark decimals or thousands"
    return f"line {block.lines[row]}, column {name!r}: {text!r} {cause}"


def refuse_non_numbers(file: Block, name: str, worst: Kind = Kind.WORD) -> None:
    """Up to the `worst` kind, a cell that is no number is a gap."""
    name = names.find(name, file.table.column_names) or name
    if cells.is_numeric(file.table[name]):
        return
    words, positions = cells.as_words(file.table[name])
    if (bad := (cells.classify(words)[1] > worst)[positions]).any():
        raise InputError(
            f"{not_a_number(file, name, int(bad.argmax()))}; "
            "save plain numbers, or leave the column out with --ignore"
        )


def relabel(file: Block, name: str, classes: Mapping[str, str]) -> Column:
    """A named data set's labels as its class names; any other label is refused."""
    words, positions = cells.as_words(file.table[name])
    by_key = {labels.key(label): known for label, known in classes.items()}
    known = [
        by_key.get(labels.key(w), "" if labels.is_blank(w) else None) for w in words.to_pylist()
    ]
    if None in known:
        stray = known.index(None)
        raise InputError(
            f"line {file.lines[(positions == stray).argmax()]}: {words[stray].as_py()!r} is no "
            "label of this data set; mend it, or read the file with --dataset table"
        )
    return pa.array(known).take(positions)
