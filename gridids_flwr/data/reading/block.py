"""What every format is read into: blocks of consecutive rows."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.roles import Role, by_name
from gridids_flwr.errors import InputError

MAX_COLUMNS = 2000
MAX_GROWTH, ALWAYS_UNPACKED = 250, 32 << 20


@dataclass(frozen=True)
class Block:
    """A broken row, one that cannot be split into its cells, has empty ones."""

    table: pa.Table
    lines: Array  # where each row starts in its file, from 1
    broken: Array
    declared: Mapping[str, Role] = field(default_factory=dict)  # by the format's own types
    sparse: bool = False  # the format does not write a cell that is not set, as in JSON
    notes: tuple[str, ...] = ()  # what the user should know of how the file was read
    frames: bool = False  # of a capture: `lines` are frames, each with one or more rows

    @property
    def roles(self) -> dict[str, Role]:
        """Those that the header gives, by its names and by the format's own types."""
        given = {**self.declared, **by_name(self.table.column_names)}
        given |= {
            n: role for n, role in self.declared.items() if role is Role.BINARY or self.frames
        }
        types = (None, Role.NUMBER, Role.CATEGORY)
        return {
            name: given[name] for name in self.table.column_names if given.get(name) not in types
        }

    def with_gaps(self, columns: Iterable[str]) -> Block:
        """With these further columns, in which no cell is set."""
        table = self.table
        for name in columns:
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        return replace(self, table=table)

    def take(self, rows: Array) -> Block:
        return replace(
            self, table=self.table.take(rows), lines=self.lines[rows], broken=self.broken[rows]
        )


def unbroken(table: pa.Table, first_line: int, declared: Mapping[str, Role] | None = None) -> Block:
    lines = np.arange(first_line, first_line + len(table))
    return Block(table, lines, np.zeros(len(table), bool), declared or {})


def joined(blocks: Sequence[Block]) -> Block:
    """One block of text. Where one of these lacks a column, its cells are null."""
    tables = [
        pa.table(list(map(cells.as_text, b.table.columns)), b.table.column_names) for b in blocks
    ]
    return replace(
        blocks[-1],
        table=pa.concat_tables(tables, promote_options="default").combine_chunks(),
        lines=np.concatenate([block.lines for block in blocks]),
        broken=np.concatenate([block.broken for block in blocks]),
    )


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the file's name in front of whatever goes wrong while it is read."""
    try:
        yield
    except BrokenPipeError:
        raise
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut off ({error}); copy it again"
        raise InputError(f"{source}: {cause}") from error


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{columns} columns; the limit is {MAX_COLUMNS}, so export fewer")


def check_growth(packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MAX_GROWTH * packed):
        raise InputError(
            f"unpacks past the limit of {MAX_GROWTH} times its size; "
            "if you trust it, unpack it to a plain text file first"
        )
