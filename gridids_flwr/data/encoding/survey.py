"""The first summary of a user's table: what one site says of its columns and its labels."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, labels, looks, names
from gridids_flwr.data.reading.block import MAX_COLUMNS
from gridids_flwr.data.reading.cells import Column, Kind
from gridids_flwr.data.reading.records import Records, Source
from gridids_flwr.data.reading.roles import INPUTS, Role
from gridids_flwr.wire import MalformedError

MIN_WORD_COUNT = 3
MAX_WORDS = 100
MAX_WORD_LENGTH = 200
_FINEST_SPREAD = 2.0**-13  # of a column's level: what three passes of counts can still resolve


@dataclass(frozen=True)
class Band:
    """A bin, with a power of two for its width, that holds the middle of a column's values."""

    low: float
    width: float


@dataclass(frozen=True)
class ColumnFacts:
    kind: str  # a `Role`
    words: dict[str, int]  # a category's common words, or those that are gaps among numbers
    constant: bool = False
    band: Band | None = None  # only where values differ in their last digits alone


@dataclass(frozen=True)
class Survey:
    rows: int
    columns: dict[str, ColumnFacts]
    labels: dict[str, int]
    site: int = -1  # by its own word, and only to name it
    time: tuple[str, ...] = ()
    capture: bool = False  # which has gaps, and no lack, where it never carried a point

    def __post_init__(self) -> None:
        lists = [self.labels, self.time, *(facts.words for facts in self.columns.values())]
        if len(self.columns) > MAX_COLUMNS or max(map(len, lists)) > labels.MAX_CLASSES:
            raise MalformedError("a survey past the limits")

    @classmethod
    def of_names(cls, columns: Iterable[str], site: int) -> Survey:
        """Only the names of the columns, which no row can change."""
        return cls(0, dict.fromkeys(columns, ColumnFacts(Role.NUMBER, {})), {}, site)


def survey(rows: Records) -> Survey:
    sources = [rows.sources[origin] for origin in np.flatnonzero(np.bincount(rows.origins))]
    columns = {
        name: _facts(role, rows.table[name]) if role in INPUTS else ColumnFacts(role, {})
        for name, role in _roles(rows, sources).items()
    }
    time = sources[0].time if sources else ()
    return Survey(len(rows), columns, labels.count(rows.labels), time=time, capture=rows.captured)


def by_file(rows: Records) -> list[Survey]:
    """As if each file were a site."""
    if len(rows.sources) == 1:
        return [survey(rows)]
    files = {origin: np.flatnonzero(rows.origins == origin) for origin in range(len(rows.sources))}
    return [replace(survey(rows.take(own)), site=n) for n, own in files.items() if len(own)]


def _roles(rows: Records, sources: list[Source]) -> dict[str, Role]:
    """Of the rows' columns, and of the label columns, which not every file may have."""
    said: dict[str, set[Role]] = {}
    for source in sources:
        for name, role in source.roles.items():
            said.setdefault(names.key(name), set()).add(role)
    roles = {}
    for name in rows.table.column_names:
        own = said.get(names.key(name), set())
        own = own - {Role.BLANK} or own
        if len(own) != 1:  # a role that one file shows is not lost among the others
            own = own - {Role.NUMBER, Role.CATEGORY} or {looks.type_of(rows.table[name])}
        roles[name] = min(own)
    labelled = (name for s in sources for name, role in s.roles.items() if role is Role.LABEL)
    return roles | {name: Role.LABEL for name in labelled if not names.find(name, roles)}


def _facts(role: Role, column: Column) -> ColumnFacts:
    if role is not Role.NUMBER:
        counts = Counter[str]()
        for word, rows in cells.counted_words(column).items():
            counts[cells.category_word(word)] += rows
        return ColumnFacts(role, _common(counts), len(counts) < 2)
    values = cells.as_numbers(column)[0]
    constant = np.array_equal(values, np.full_like(values, values[:1].sum()), equal_nan=True)
    return ColumnFacts(role, _common(gap_words(column, Kind.WORD)), constant, _band(values))


def gap_words(column: Column, *kinds: Kind) -> Counter[str]:
    """How often each word of these kinds stands among a column's numbers."""
    found = Counter[str]()
    if not cells.is_numeric(column):
        words, positions = cells.as_words(column)
        rows = np.bincount(positions)
        for position in np.flatnonzero(np.isin(cells.classify(words)[1], kinds)).tolist():
            found[words[position].as_py().strip()] += int(rows[position])
    return found


def _common(counts: Counter[str]) -> dict[str, int]:
    common = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_WORDS]
    return {w: n for w, n in common if n >= MIN_WORD_COUNT and len(w) <= MAX_WORD_LENGTH}


def _band(values: Array) -> Band | None:
    sample = values[:: len(values) // 2000 + 1]
    if not len(sample := np.sort(sample[np.abs(sample) < 1e30])):
        return None
    middle = float(sample[len(sample) // 2])
    spreads = (sample[-1 - n] - sample[n] for n in (len(sample) // 4, len(sample) // 20, 0))
    spread = float(next(filter(None, spreads), 0))
    if not 1e-14 * abs(middle) < spread < _FINEST_SPREAD * abs(middle):
        return None
    width = 2.0 ** math.ceil(math.log2(16 * spread))
    return Band(middle // width * width, width)
