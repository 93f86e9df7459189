"""Records in memory: typed columns, the label as text, and when and where each one is from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Times
from gridids_flwr.errors import InputError

MAX_CELLS = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class Source:
    """A file, and what reading it showed."""

    name: str = ""
    roles: Mapping[str, Role] = field(default_factory=dict)
    time: tuple[str, ...] = ()  # the columns that its times were read from
    notes: tuple[str, ...] = ()
    capture: bool = False


@dataclass(frozen=True)
class Records:
    """A blank label means unknown. Generated records have no time, one stream and one source."""

    table: pa.Table
    labels: Column
    context: pa.Table | None = None  # the columns of `context_of`
    sources: tuple[Source, ...] = (Source(),)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, positions: Array) -> Records:
        context = None if self.context is None else self.context.take(positions)
        return Records(
            self.table.take(positions), self.labels.take(positions), context, self.sources
        )

    @property
    def captured(self) -> bool:
        return all(source.capture for source in self.sources)

    def with_points(self, wanted: Iterable[str]) -> Records:
        """A capture does not lack a point that it never carried: it has gaps there."""
        if not self.captured:
            return self
        table, present = self.table, by_key(self.table)
        for name in {names.key(n): n for n in wanted if names.key(n) not in present}.values():
            table = table.append_column(name, pa.nulls(len(table), pa.float64()))
        return replace(self, table=table)

    @property
    def times(self) -> Times:
        context = self._context
        return Times(cells.to_numpy(context["seconds"]), cells.to_numpy(context["dated"]))

    @property
    def streams(self) -> Column:
        """Each record's "sender > receiver", dictionary-encoded; empty with no address columns."""
        return cells.whole(self._context["stream"])

    @property
    def origins(self) -> Array:
        """Each record's position in `sources`."""
        return cells.to_numpy(self._context["origin"])

    @property
    def _context(self) -> pa.Table:
        if self.context is not None:
            return self.context
        timeless = Times(np.full(len(self), np.nan), np.zeros(len(self), bool))
        return context_of(timeless, pa.repeat("", len(self)))


def context_of(times: Times, streams: Column) -> pa.Table:
    origin = np.zeros(len(streams), np.int32)
    columns = [times.seconds, times.dated, streams.dictionary_encode(), origin]
    return pa.table(columns, ["seconds", "dated", "stream", "origin"])


def by_key(table: pa.Table) -> dict[str, Column]:
    return dict(zip(map(names.key, table.column_names), table.columns, strict=True))


def require(table: pa.Table, wanted: Iterable[str]) -> None:
    present = by_key(table)
    if missing := [name for name in wanted if names.key(name) not in present]:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise InputError(
            f"missing column {', '.join(map(repr, missing[:5]))}{more}; export it with the others"
        )


def one_column(pieces: Sequence[Column]) -> Column:
    """Numbers if every piece holds numbers, and otherwise text."""
    if not all(map(cells.is_numeric, pieces)):
        pieces = list(map(cells.as_text, pieces))
    return pa.concat_arrays(list(map(cells.whole, pieces)))


def concatenate(parts: Sequence[Records]) -> Records:
    """All the rows, in the columns that every part has, under the first part's spelling."""
    if len(parts) == 1:
        return parts[0]
    keyed = [by_key(part.table) for part in parts]
    shared = [
        name for name in parts[0].table.column_names if all(names.key(name) in k for k in keyed)
    ]
    table = pa.table({name: one_column([k[names.key(name)] for k in keyed]) for name in shared})
    labels = pa.concat_arrays([part.labels for part in parts])
    if all(part.context is None for part in parts):
        return Records(table, labels)
    sources: list[Source] = []
    contexts = []
    for part in parts:
        contexts.append(
            part._context.drop_columns("origin").append_column(
                "origin", [part.origins + len(sources)]
            )
        )
        sources += part.sources
    return Records(table, labels, pa.concat_tables(contexts).combine_chunks(), tuple(sources))
