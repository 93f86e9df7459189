"""Long form as one column for each tag.

A record is made for each time. A tag keeps its last value until it has a new one, since
historians store only changes.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, labels, names
from gridids_flwr.data.reading.block import MAX_COLUMNS, Block, joined
from gridids_flwr.data.reading.long_form import LongForm

_BAD = r"(?i)^\s*(bad|uncertain|questionable|invalid|suspect|fail)"
_MAX_CELLS_A_BLOCK = 1 << 21


def widened(form: LongForm, blocks: Iterable[Block | None]) -> Iterator[Block | None]:
    widener = _Widener(form)
    for block in blocks:
        yield from widener.add(block) if block else [*widener.flush(), None]
    yield from widener.flush()


class _Widener:
    def __init__(self, form: LongForm) -> None:
        self._form = form
        self._numbers: dict[str, int] = {}  # by `names.key`
        self._tags: list[str] = []
        self._held = pa.array([], pa.string())  # each tag's last value
        self._open: Block | None = None  # the lines of the latest time, of which more may come
        self._records = 0

    def add(self, block: Block) -> Iterator[Block]:
        self._open = joined([self._open, block] if self._open else [block])
        yield from self._emit(keep_last=True)

    def flush(self) -> Iterator[Block]:
        return self._emit(keep_last=False)

    def _emit(self, *, keep_last: bool) -> Iterator[Block]:
        if not (block := self._open):
            return
        tags = self._tag_numbers(self._form.tags(block.table))
        starts = self._starts(block, tags)
        ends = starts[1:] if keep_last else [*starts[1:], len(tags)]
        step = max(_MAX_CELLS_A_BLOCK // max(len(self._tags), 1), 1)
        for first in range(0, len(ends), step):
            yield self._records_of(block, tags, np.r_[starts[first], ends[first : first + step]])
        self._open = block.take(np.arange(starts[-1], len(tags))) if keep_last else None

    def _tag_numbers(self, column: cells.Column) -> Array:
        """-1 for a line with no tag, and for tags past the limit."""
        words, which = cells.as_words(column)
        keys = list(map(names.key, tags := words.to_pylist()))
        for tag, key in zip(tags, keys, strict=True):
            if key and key not in self._numbers and len(self._tags) < MAX_COLUMNS:
                self._numbers[key] = len(self._tags)
                self._tags.append(tag)
        added = pa.nulls(len(self._tags) - len(self._held), pa.string())
        self._held = pa.concat_arrays([self._held, added])
        return np.array([self._numbers.get(key, -1) for key in keys])[which]

    def _starts(self, block: Block, tags: Array) -> list[int]:
        """Each record's first line. The very first record lasts until some tag comes again."""
        stamps = pc.binary_join_element_wise(
            *map(cells.as_text, block.table.select(self._form.time).columns), " "
        )
        times = cells.as_words(stamps)[1].tolist()
        starts, seen, time = [0], set[int](), times[0]
        for line, (tag, own) in enumerate(zip(tags.tolist(), times, strict=True)):
            if tag >= 0 and (tag in seen or (own != time and (self._records or len(starts) > 1))):
                starts.append(line)
                seen.clear()
            if tag >= 0:
                seen.add(tag)
                time = own
        return starts

    def _records_of(self, block: Block, tags: Array, edges: Array) -> Block:
        form, lines, count = self._form, np.arange(edges[0], edges[-1]), len(edges) - 1
        record = np.repeat(np.arange(count), np.diff(edges))
        table, tags = block.table.slice(edges[0], len(lines)), tags[lines]
        values = table[form.value]
        for name in set(form.quality) & set(table.column_names):
            values = pc.if_else(
                pc.match_substring_regex(cells.as_text(table[name]), _BAD), "Bad", values
            )
        values = pa.concat_arrays([self._held, cells.whole(values)])
        latest = np.tile(np.arange(len(self._tags))[:, None], count)  # places in `values`
        latest[tags[tags >= 0], record[tags >= 0]] = np.flatnonzero(tags >= 0) + len(self._tags)
        latest = np.maximum.accumulate(latest, axis=1)
        self._held, self._records = values.take(latest[:, -1]), self._records + count
        firsts = edges[:-1] - edges[0]
        label = [name for name in form.label if name in table.column_names]
        columns = [table[name].take(firsts) for name in form.time]
        columns += [_gravest(table[name], firsts) for name in label]
        columns += map(values.take, latest)
        wide = pa.table(columns, names.distinct([*form.time, *label, *self._tags]))
        # A record with a broken line is named by that line.
        broken = np.maximum.reduceat(np.where(block.broken[lines], block.lines[lines], 0), firsts)
        numbers = np.where(broken, broken, block.lines[edges[:-1]])
        return Block(wide, numbers, broken > 0, sparse=True, notes=(*block.notes, form.note))


def _gravest(column: cells.Column, firsts: Array) -> cells.Column:
    """Each record's label: an attack's, if one of its lines has that."""
    words, which = cells.as_words(column)
    ranks = [
        0 if labels.is_blank(w) else 1 if labels.is_benign(w) else 2 for w in words.to_pylist()
    ]
    ranked = np.array(ranks)[which] * len(which) + np.arange(len(which))
    return column.take(np.maximum.reduceat(ranked, firsts) % len(which))
