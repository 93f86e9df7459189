"""Reading CSV, TSV, Parquet, ARFF and Zeek logs, plain or gzipped, block by block."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.parser import MAX_LINES_IN_A_CELL, Block, Parser
from gridids_flwr.errors import InputError

PIECE_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".arff", ".log", ".labeled", ".gz")


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the file's name in front of whatever goes wrong while it is read."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError, EOFError, zlib.error, pa.ArrowException) as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{source}: {getattr(error, 'strerror', None) or error}") from error


def read_blocks(path: Path, positional: Sequence[str] = ()) -> Iterator[Block]:
    with naming(path):
        if path.suffix.lower() == ".parquet":
            yield from _parquet_blocks(path)
            return
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield from parse(whole_lines(_pieces(file)), positional)


def parse(pieces: Iterable[bytes], positional: Sequence[str]) -> Iterator[Block]:
    parser = Parser(positional)
    last = None
    for block in filter(None, map(parser.feed, pieces)):
        if last:
            yield last
        last = block
    parser.finish()
    if last:
        yield _without_totals(last)


def _without_totals(block: Block) -> Block:
    """A spreadsheet's closing row of sums is no record."""
    last = str(block.table.column(0)[-1]).strip(" :").lower() if len(block.lines) else ""
    if last not in ("total", "totals", "grand total", "sum"):
        return block
    return Block(block.table[:-1], block.lines[:-1], block.broken[:-1])


def whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only at line ends. An overlong line comes out as a broken row."""
    rest, overlong = b"", False
    for piece in pieces:
        if not piece:
            yield piece  # a live source is idle
        if overlong:
            _, line_end, piece = piece.partition(b"\n")
            overlong = not line_end
        rest += piece
        cut = (rest.rfind(b"\n") + 1) or (rest.rfind(b"\r", 0, -1) + 1)
        if cut:
            yield rest[:cut]
            rest = rest[cut:]
        if len(rest) > MAX_LINE_BYTES:
            yield b"overlong\n"
            rest, overlong = b"", True
    if rest:
        yield rest


def _pieces(file: io.BufferedIOBase) -> Iterator[bytes]:
    while piece := file.read(PIECE_BYTES) + file.readline(MAX_LINE_BYTES):
        for _ in range(MAX_LINES_IN_A_CELL):  # do not cut inside a quoted cell
            if piece.count(b'"') % 2 == 0:
                break
            piece += file.readline(MAX_LINE_BYTES)
        yield piece


def _parquet_blocks(path: Path) -> Iterator[Block]:
    from pyarrow import parquet  # slow to import, and most files are text

    first = 1
    with parquet.ParquetFile(path, buffer_size=PIECE_BYTES, pre_buffer=False) as file:
        for batch in file.iter_batches(batch_size=16384):
            table = flat_table(pa.Table.from_batches([batch]))
            yield Block(table, np.arange(first, first + len(table)), np.zeros(len(table), bool))
            first += len(table)


def flat_table(table: pa.Table) -> pa.Table:
    """A typed table with distinct names, and without the nested columns that no model reads."""
    table = table.rename_columns(names.distinct(table.column_names))
    return table.select(
        [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    )


def table_files(path: Path) -> list[Path]:
    """The file itself, or a folder's tables in natural order (data2 before data10)."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in TABLE_SUFFIXES and file.name[0] not in ".~" and file.is_file()
    ]
    if not files:
        raise InputError(f"{path}: holds no file ending in {', '.join(TABLE_SUFFIXES)}")
    return sorted(files, key=lambda file: names.natural_order(file.name))
