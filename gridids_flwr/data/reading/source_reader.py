"""One source's blocks, read as training decided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from gridids_flwr.data.reading import cells, label_column, names, time_columns
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.records import by_key, require
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Clock, DateOrder, Times
from gridids_flwr.errors import InputError, unknown


@dataclass(frozen=True, kw_only=True)
class Told:
    """The user's word on one source, which goes before what training decided."""

    label: str | None = None
    normal: tuple[str, ...] = ()
    dates: DateOrder | None = None
    zone: str | None = None


class SourceReader:
    """`inputs` are the columns that the model needs. Each warning is given once."""

    def __init__(
        self, decisions: Decisions, inputs: Sequence[str], told: Told, warn: Callable[[str], None]
    ) -> None:
        self._decisions, self._inputs, self._told = decisions, inputs, told
        self.warn = lru_cache(maxsize=256)(warn)
        self.normal = told.normal or decisions.normal
        self.clock = self._clock_for((), told.dates)
        self._started, self._never_set = False, set(inputs)
        self._frames = False
        self._header: list[str] = []

    def completed(self, block: Block) -> Block:
        """The block with every input. A source that lacks one from its start is refused."""
        for note in block.notes:
            self.warn(note)
        present, self._frames = by_key(block.table), block.frames
        missing = [name for name in self._inputs if names.key(name) not in present]
        self._never_set.intersection_update(missing)
        if not self._started and (
            not block.sparse
            or len(missing) == len(self._inputs)
            or (block.frames and not self._decisions.with_role(Role.CHANNEL))
        ):
            _require(block, self._inputs)
        self._started, block = True, block.with_gaps(missing)
        if missing and not block.sparse:
            self.warn(f"a later header lacks {missing[0]!r}, so the rows under it are unreadable")
            return replace(block, broken=np.ones(len(block.table), bool))
        return block

    def finish(self) -> None:
        if self._started and self._never_set and not self._frames:
            self.warn(f"no record had {', '.join(sorted(self._never_set)[:5])}; read as gaps")

    def times(self, block: Block) -> Times:
        """Each block must come once, and in its turn."""
        present, columns = block.table.column_names, self.clock.columns
        changed, self._header = present != self._header, present
        if changed and not (columns and (block.sparse or _all_in(columns, present))):
            columns = self._decisions.time
            if not columns or not _all_in(columns, present):
                inputs = [name for name in present if names.find(name, self._inputs)]
                columns = time_columns.find(block.table, block.roles, inputs)
            self.clock = self._clock_for(columns, self.clock.dates)
        return self.clock.read(block.table)

    def _clock_for(self, columns: Sequence[str], dates: DateOrder | None) -> Clock:
        zone = self._told.zone or self._decisions.zone
        return Clock(columns, dates=dates, usual_dates=self._decisions.dates, zone=zone)

    def labels(self, block: Block) -> cells.Column:
        """From training's label column, or else from one that is found as training would."""
        present, inputs = block.table.column_names, set(map(names.key, self._inputs))
        asked = self._told.label
        wanted = [asked] if asked else self._decisions.with_role(Role.LABEL)
        name = next(filter(None, (names.find(name, present) for name in wanted)), None)
        if not name and not asked and not block.frames:
            named = block.roles
            others = [n for n in present if n not in named and names.key(n) not in inputs]
            name, _ = label_column.find(block.table, others, None)
        if name:
            return label_column.read(name, block.table[name], self.normal)
        if asked and asked.lower() != "none" and not block.sparse:
            raise unknown("label column", asked, present)
        return pa.repeat("", len(block.table))


def _require(block: Block, inputs: Sequence[str]) -> None:
    if block.frames:
        raise InputError("this is a capture, and the model was trained on a table")
    require(block.table, inputs)


def _all_in(wanted: Sequence[str], present: Sequence[str]) -> bool:
    return all(names.find(name, present) for name in wanted)
