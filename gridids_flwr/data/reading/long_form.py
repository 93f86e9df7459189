"""Recognising a historian's long form, with a line for each tag and time, and ordering it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.data.reading import cells, label_column, names, roles, time_columns
from gridids_flwr.data.reading.block import MAX_COLUMNS, Block, joined
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Clock
from gridids_flwr.errors import InputError

_TAG = re.compile(
    "(pi)?(tag|point|device|asset|signal|sensor|variable|item|node|channel|metric|parameter|attribute|field)"
    "(name|id|path)?|name|measurement"
)
_VALUE = re.compile("(tag|point|device|asset|float|numeric|raw)?(value|val|reading)")
_QUALITY = re.compile(r"\w*(quality|status)\w*|flags?|isgood|good")
_FEWEST_SORTED = 12
_REMARK = re.compile(
    r"\w*(units?|uom|description|descriptor|desc|comment)|questionable|substituted|annotated"
    "|annotations?|confidence|server|(data|value)?type|vvalue|ms|millitm|marker"
)


@dataclass(frozen=True)
class LongForm:
    tag: tuple[str, ...]  # together, as with a device and a signal
    value: str
    time: tuple[str, ...]
    quality: tuple[str, ...]
    label: tuple[str, ...]

    @property
    def note(self) -> str:
        tag = " and ".join(self.tag)
        undo = f"train with --keep {self.value} to read each line alone"
        return f"long form, read as one column for each {tag} ({undo})"

    def tags(self, table: pa.Table) -> cells.Column:
        parts = map(cells.as_text, table.select(self.tag).columns)
        return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " "))

    def completed(self, block: Block) -> Block:
        """Lines that lack a tag, a time or a value are broken."""
        missing = {*self.tag, self.value, *self.time} - set(block.table.column_names)
        if not missing:
            return block
        gaps = [name for name in missing if name == self.value and block.sparse]
        return replace(block.with_gaps(missing), broken=block.broken | (len(gaps) < len(missing)))


def holds_values(name: str) -> bool:
    return bool(_VALUE.fullmatch(names.key(name)))


def recognise(table: pa.Table, inputs: Sequence[str]) -> LongForm | None:
    """None if each line is a record of its own: if widening would lose a column, or if the
    columns of tags and values are themselves among the `inputs`."""
    named = roles.by_name(table.column_names)
    tags, values, quality, remarks = (
        [name for name in table.column_names if pattern.fullmatch(names.key(name))]
        for pattern in (_TAG, _VALUE, _QUALITY, _REMARK)
    )
    if not tags or len(values) != 1 or any(names.find(name, inputs) for name in tags + values):
        return None
    label = [name for name in table.column_names if label_column.named_as_label(name)]
    known = {*tags, *values, *quality, *label}
    time = time_columns.find(table, named, known)
    tag = [name for name in tags if not names.key(name).endswith("id")] or tags
    form = LongForm(tuple(tag), values[0], time, tuple(quality), tuple(label))
    known |= {*remarks, *time}
    known |= {name for name, role in named.items() if role in (Role.TIME, Role.ID, Role.ROW_NUMBER)}
    words, which = cells.as_words(form.tags(table))
    lost = [name for name in table.column_names if name not in known]
    wanted = any(names.find(word, inputs) for word in words[:MAX_COLUMNS].to_pylist())
    describe_tags = 2 * len(words) <= len(table) and all(
        cells.follows(table[name], which) for name in lost
    )
    return form if time and (not lost or describe_tags or wanted) else None


def in_time_order(form: LongForm, read: Callable[[], Iterator[Block]]) -> Iterator[Block]:
    """A file's lines. Only one that is out of order, as when sorted by tag, is held in memory."""
    clock, latest, lines = Clock(form.time), -np.inf, 0
    runs: list[str] = []  # of lines with one tag; not kept past the first tag that comes back
    for block in read():
        seconds = np.r_[latest, clock.read(block.table).seconds]
        if (seconds < np.fmax.accumulate(seconds)).any():
            return _sorted(form, list(read()))
        latest, lines = np.nanmax(seconds), lines + len(block.lines)
        if len(runs) == len(set(runs)) <= MAX_COLUMNS:
            tags = form.tags(block.table).to_pylist()
            runs = [tag for tag, _ in groupby([*runs, *tags])]
    # A clock with no date seems to pass midnight where the next tag begins.
    by_tag = 1 < len(runs) == len(set(runs)) < lines / 2
    return _sorted(form, list(read())) if by_tag else read()


def _sorted(form: LongForm, blocks: list[Block]) -> Iterator[Block]:
    table = (block := joined(blocks)).table
    times = (clock := Clock(form.time)).read(table)
    if not times.dated.any():
        tags = cells.as_words(form.tags(block.table))[1]
        for rows in np.split(np.argsort(tags, kind="stable"), np.cumsum(np.bincount(tags))[:-1]):
            own = Clock(form.time, dates=clock.dates).read(table.select(form.time).take(rows))
            times.seconds[rows] = own.seconds
    order = np.argsort(times.seconds, kind="stable")
    return map(block.take, np.array_split(order, len(order) // 65536 + 1))


def checked(form: LongForm, blocks: Iterable[Block | None]) -> Iterator[Block | None]:
    """A live source's lines, which cannot be sorted."""
    first = True
    for block in blocks:
        if block and first:
            tags, first = cells.as_words(form.tags(block.table))[1], False
            if (
                len(tags) > _FEWEST_SORTED
                and (np.diff(tags) >= 0).all()
                and 0 < tags[-1] < len(tags) / 4
            ):
                raise InputError(
                    "this long form is sorted by tag; name the file, or sort it by time"
                )
        yield block
