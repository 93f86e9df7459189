"""Any file as blocks of rows. Its first bytes tell its format, whatever its name."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BufferedReader
from itertools import chain
from pathlib import Path

from gridids_flwr.data.reading import long_form
from gridids_flwr.data.reading.block import Block, check_growth, naming
from gridids_flwr.data.reading.captures import capture
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.formats import typed, workbook
from gridids_flwr.data.reading.formats.parser import Parser
from gridids_flwr.data.reading.widening import widened
from gridids_flwr.errors import InputError

PIECE_BYTES = 1 << 20
GZIP, PARQUET, ZIP, OLD_OFFICE = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
PACKED = (GZIP, PARQUET, ZIP, OLD_OFFICE)


@dataclass(frozen=True, kw_only=True)
class Expected:
    """What is known of a file before it is opened."""

    positional: Sequence[str] = ()  # its columns, should it have no header
    inputs: Sequence[str] = ()  # long form is left as it is, if these include its own columns
    decoding: Decoding = field(default_factory=Decoding)  # should it be a capture
    points: Sequence[str] = ()  # a capture's values that are needed; none: all
    rows_alone: bool = False  # no row may change how another is read, as privacy needs


def read_blocks(path: Path, expected: Expected) -> Iterator[Block]:
    def read() -> Iterator[Block]:
        return filter(None, _as_written(path, expected))

    with naming(path):
        if captures := capture.files_of(path):
            yield from capture.of_files(captures, expected.decoding, expected.points)
            return
        yield from filter(None, as_records(read(), expected, read if path.is_file() else None))


def as_records(
    blocks: Iterable[Block | None],
    expected: Expected,
    read_again: Callable[[], Iterator[Block]] | None = None,
) -> Iterator[Block | None]:
    """The same blocks, unless they are in long form. None means that a live source is idle."""
    blocks = iter(blocks)
    for first in blocks:
        if first:
            break
        yield None
    else:
        return
    blocks = chain([first], blocks)
    form = None if expected.rows_alone else long_form.recognise(first.table, expected.inputs)
    if not form:
        yield from blocks
    elif read_again:
        lines = long_form.in_time_order(form, lambda: map(form.completed, read_again()))
        yield from widened(form, lines)
    else:
        yield from widened(
            form, long_form.checked(form, (block and form.completed(block) for block in blocks))
        )


def _as_written(path: Path, expected: Expected) -> Iterator[Block | None]:
    parser = Parser(expected.positional, rows_alone=expected.rows_alone, live=False)
    with path.open("rb") as file:
        start = file.peek(4)
        if start.startswith(PARQUET):
            yield from typed.parquet_blocks(path)
        elif start.startswith(ZIP):
            with workbook.largest_sheet(path) as (text, notes):
                yield from (block and replace(block, notes=notes) for block in parser.blocks(text))
        elif start.startswith(OLD_OFFICE):
            raise InputError(
                "an xls or encrypted workbook; save it as xlsx or CSV, with no password"
            )
        elif start.startswith(GZIP):
            yield from parser.blocks(_unzipped(file))
        else:
            yield from parser.blocks(iter(lambda: file.read(PIECE_BYTES), b""))


def _unzipped(file: BufferedReader) -> Iterator[bytes]:
    with gzip.open(file) as unpacked:
        while piece := unpacked.read(PIECE_BYTES):
            if file.seekable():
                check_growth(file.tell(), unpacked.tell())
            yield piece
