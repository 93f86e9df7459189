"""The encoder: a stateless function from one row to the model's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, labels, names
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.records import Records, by_key, require

UNLABELLED_CLASSES = ("normal", "anomaly")  # what a model says when training had no labels


@dataclass(frozen=True)
class Number:
    """A numeric column. Its knots go to evenly spaced points from 0 to 1."""

    name: str
    bins: int
    knots: tuple[float, ...] = ()
    flag_missing: bool = False
    flag_infinite: bool = False
    angle_from: str | None = None  # a phase angle is read against this column's
    precise: bool = False  # its last digits matter, so it is not rounded to float32


@dataclass(frozen=True)
class Category:
    """A column of words. Any word that is not listed shares one more code."""

    name: str
    words: tuple[str, ...]


@dataclass(frozen=True)
class Projection:
    """PCA and then min-max scaling, as one affine map."""

    matrix: tuple[tuple[float, ...], ...]
    offset: tuple[float, ...]


@dataclass(frozen=True)
class Encoded:
    numbers: Array  # (rows, inputs) float32
    codes: Array  # (rows, categories) int32, into one vocabulary for all columns
    labels: Array  # (rows,) int32; -1 is unknown

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, positions: Array | slice) -> Encoded:
        return Encoded(self.numbers[positions], self.codes[positions], self.labels[positions])

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The distinct rows of `codes`, and which of them each row has."""
        ids = np.zeros(len(self), np.int64)
        first = ids[:0]
        for column in self.codes.T:
            combined = ids * (int(column.max(initial=0)) + 1) + column
            _, first, ids = np.unique(combined, return_index=True, return_inverse=True)
        return self.codes[first], ids.astype(np.int32)


@dataclass(frozen=True, kw_only=True)
class Encoder:
    numbers: tuple[Number, ...]
    categories: tuple[Category, ...] = ()
    classes: tuple[str, ...]
    normal: tuple[str, ...]
    binned: bool = True  # whether the model should expand each number into its bins
    projection: Projection | None = None
    positional: tuple[str, ...] = ()  # the columns of a file with no header
    left_out: dict[str, str] = field(default_factory=dict)  # column: why
    sites_left_out: dict[int, str] = field(default_factory=dict)  # site: why
    decisions: Decisions = field(default_factory=Decisions)  # none for a public schema
    class_shares: tuple[float, ...] = ()
    site_rows: float = 0.0  # a site's mean training rows; 0 where that is private
    temporal: bytes = b""  # the process and sequence models, which sites agree on beside it

    @cached_property
    def hash(self) -> str:
        return wire.digest(self)

    @cached_property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys([n.name for n in self.numbers] + [c.name for c in self.categories])
        )

    @cached_property
    def inputs(self) -> list[tuple[str, int]]:
        """For each number that the model gets: the column behind it, and its bins."""
        if self.projection:
            return [(f"component {i + 1}", 1) for i in range(len(self.projection.offset))]
        flagged = [n for n in self.numbers if n.flag_missing]
        flagged += [n for n in self.numbers if n.flag_infinite]
        inputs = [(n.name, n.bins) for n in self.numbers] + [(n.name, 1) for n in flagged]
        return inputs or [("", 1)]

    @cached_property
    def vocabularies(self) -> tuple[int, ...]:
        """Codes in each column. With no categories there is one constant column."""
        return tuple(len(category.words) + 1 for category in self.categories) or (1,)

    @cached_property
    def is_normal(self) -> Array:
        return np.array([name in self.normal for name in self.classes], bool)

    def presumed_normal(self, codes: Array) -> Array:
        """Rows labelled benign. A blank label is not benign, unless no row has a label at all."""
        if not self.classes:
            return np.ones(len(codes), bool)
        return np.append(self.is_normal, False)[codes]

    def label_codes(self, column: cells.Column, *, other: int, normal: Sequence[str] = ()) -> Array:
        """Each label's class, or -1 for a blank. An attack of none of the classes is `other`."""
        classes, benign = self.classes or UNLABELLED_CLASSES, self.normal or UNLABELLED_CLASSES[:1]
        return labels.codes(column, classes, benign, normal or self.decisions.normal, other=other)

    def class_codes(self, rows: Records) -> Array:
        """What training learns from: -1 wherever a row has none of the classes."""
        if not self.classes:
            return np.full(len(rows), -1, np.int32)
        return self.label_codes(rows.labels, other=-1)

    def read_numbers(self, table: pa.Table) -> tuple[Array, Array]:
        """Raw values (columns, rows), and the rows in which one of them is no number."""
        columns, precise = by_key(table), any(number.precise for number in self.numbers)
        values = np.empty((len(self.numbers), len(table)), np.float64 if precise else np.float32)
        unreadable = np.zeros(len(table), bool)
        with np.errstate(over="ignore", invalid="ignore"):
            for row, number in zip(values, self.numbers, strict=True):
                read, words = cells.as_numbers(
                    columns[names.key(number.name)], self.decisions.gap_words
                )
                row[:] = read.astype(np.float32) if precise and not number.precise else read
                if words is not None:
                    unreadable |= words
                if number.angle_from:
                    reference, _ = cells.as_numbers(columns[names.key(number.angle_from)])
                    row[:] = (row - reference.astype(np.float32) + 180) % 360 - 180
        return values, unreadable

    def scale(self, values: Array) -> Array:
        """(columns, rows) raw values to (rows, inputs). With two knots this is equation 8."""
        missing, infinite = np.isnan(values), np.isinf(values)
        scaled = [np.interp(row, *curve) for row, curve in zip(values, self._curves, strict=True)]
        for position in np.flatnonzero(missing.any(axis=1)):
            scaled[position][missing[position]] = (
                0.5 if self.numbers[position].flag_missing else 0.0
            )
        scaled += [missing[i] for i, number in enumerate(self.numbers) if number.flag_missing]
        scaled += [infinite[i] for i, number in enumerate(self.numbers) if number.flag_infinite]
        inputs = np.array(scaled or [np.zeros(values.shape[1])], np.float32).T
        if self.projection:
            inputs = inputs @ np.array(self.projection.matrix) + self.projection.offset
        return np.ascontiguousarray(inputs, np.float32)

    @cached_property
    def _curves(self) -> list[tuple[Array, Array]]:
        # Binned values past the knots go on to -1 and 2, which is what makes them look novel.
        beyond = np.array([1.0, 10.0, 1000.0] if self.binned else [])
        heights = np.array([0.25, 0.5, 1.0] if self.binned else [])
        curves = []
        for number in self.numbers:
            low, high = number.knots[0], number.knots[-1]
            reach = beyond * (high - low)
            evenly = np.linspace(0, 1, len(number.knots))
            curves.append(
                (
                    np.r_[low - reach[::-1], number.knots, high + reach],
                    np.r_[-heights[::-1], evenly, 1 + heights],
                )
            )
        return curves

    def read_codes(self, table: pa.Table) -> Array:
        columns = by_key(table)
        codes = np.zeros((len(table), len(self.vocabularies)), np.int32)
        offset = 0
        for position, category in enumerate(self.categories):
            index = {cells.category_word(w): code for code, w in enumerate(category.words, start=1)}
            words, which = cells.as_words(columns[names.key(category.name)])
            known = [index.get(cells.category_word(word), 0) for word in words.to_pylist()]
            codes[:, position] = np.array(known, np.int32)[which] + offset
            offset += len(category.words) + 1
        return codes

    def encode_table(self, table: pa.Table) -> tuple[Encoded, Array]:
        """The model's inputs for rows without labels, and which rows could not be read."""
        require(table, self.columns)
        values, unreadable = self.read_numbers(table)
        return self.encode_values(values, table), unreadable

    def encode_values(self, values: Array, table: pa.Table) -> Encoded:
        """The same, given the table's `read_numbers`."""
        unknown = np.full(len(table), -1, np.int32)
        return Encoded(self.scale(values), self.read_codes(table), unknown)

    def encode(self, rows: Records) -> Encoded:
        # In slices, so that the float64 steps on the way stay small.
        starts = range(0, max(len(rows), 1), 65536)
        parts = [self.encode_table(rows.table.slice(start, 65536))[0] for start in starts]
        numbers = np.concatenate([p.numbers for p in parts])
        codes = np.concatenate([p.codes for p in parts])
        return Encoded(numbers, codes, self.class_codes(rows))
