"""What the temporal models see of a source's records, and the keys by which they remember it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np

from gridids_flwr.arrays import Array

MAX_TEXT = 200
_ODD = np.int64(-0x61C8864680B583EB)  # 2**64 over the golden ratio


@dataclass(frozen=True)
class Words:
    """A column of text: its distinct texts, and which of them each record has."""

    texts: Sequence[str]
    codes: Array
    values: Array  # a 48-bit hash of each record's text, as a float, so that a blank can be NaN

    @classmethod
    def coded(cls, texts: Sequence[str], codes: Array, spell: Callable[[str], str] = str) -> Words:
        """Texts that `spell` makes equal are one word."""
        return cls(texts, codes, np.array([hashed(spell(text)) for text in texts])[codes])

    @classmethod
    def joined(cls, parts: Sequence[Words]) -> Words:
        starts = np.cumsum([0, *(len(part.texts) for part in parts)])
        return cls(
            [text for part in parts for text in part.texts],
            np.concatenate([part.codes + starts[place] for place, part in enumerate(parts)]),
            np.concatenate([part.values for part in parts]),
        )

    def text(self, row: int) -> str:
        return self.texts[int(self.codes[row])][:MAX_TEXT]

    def __getitem__(self, rows: slice | Array) -> Words:
        return Words(self.texts, self.codes[rows], self.values[rows])


@dataclass(frozen=True)
class Observations:
    """Consecutive records of one source, in the order in which they came."""

    times: Array  # seconds, NaN where unknown
    streams: Array  # int64 keys
    numbers: dict[str, Array] = field(default_factory=dict)  # float64, NaN where missing
    words: dict[str, Words] = field(default_factory=dict)
    # Any of "source", "target", "source mac" and "target mac". They never leave a site.
    addresses: dict[str, Words] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Observations]) -> Observations:
        first, roles = parts[0], set.intersection(*(set(part.addresses) for part in parts))
        return cls(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.streams for part in parts]),
            {name: np.concatenate([p.numbers[name] for p in parts]) for name in first.numbers},
            {name: Words.joined([p.words[name] for p in parts]) for name in first.words},
            {role: Words.joined([p.addresses[role] for p in parts]) for role in sorted(roles)},
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Array) -> Observations:
        return Observations(
            self.times[rows],
            self.streams[rows],
            {name: values[rows] for name, values in self.numbers.items()},
            {name: words[rows] for name, words in self.words.items()},
            {role: words[rows] for role, words in self.addresses.items()},
        )

    def values(self, name: str) -> Array:
        """A column as floats. One that this source lacks is missing throughout."""
        if name in self.words:
            return self.words[name].values
        return self.numbers[name] if name in self.numbers else np.full(len(self), np.nan)

    def matrix(self, names: Sequence[str]) -> Array:
        """(columns, records), with infinite values as missing."""
        values = np.empty((len(names), len(self)))
        for row, name in zip(values, names, strict=True):
            np.add(self.values(name), 0.0, out=row)  # -0.0 and 0.0 get one key
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
        return values

    def text(self, name: str, row: int) -> str:
        return self.words[name].text(row) if name in self.words else shown(self.values(name)[row])

    def address(self, role: str, row: int) -> str:
        return self.addresses[role].text(row) if role in self.addresses else ""

    def pieces(self, size: int, done: int = 0) -> Iterator[Observations]:
        """These records, cut wherever their count, after `done` earlier ones, passes `size`."""
        for start in range(-(done % size), len(self), size):
            if len(piece := self[max(start, 0) : start + size]):
                yield piece


def hashed(text: str) -> float:
    digest = blake2b(text.encode(errors="replace"), digest_size=6).digest()
    return float(int.from_bytes(digest)) if text else np.nan


def key_of(*columns: Array) -> Array:
    """One int64 for each record's combination of these values."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.dtype.kind == "f":
            column = np.where(np.isnan(column), np.inf, column).view(np.int64)
        key ^= column
        key ^= key >> 32 & 0xFFFFFFFF
        key *= _ODD
        key += 1
    return key


def among(keys: Array, known: Array) -> Array:
    """Whether each key is in the sorted array `known`."""
    if not len(known):
        return np.zeros(len(keys), bool)
    return np.asarray(known.take(known.searchsorted(keys), mode="clip") == keys)


def shown(value: float, digits: int = 12) -> str:
    """A number as an engineer writes it: no exponent, and no digit of a whole part lost."""
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value + 0.0:.{max(digits, min(whole_digits, 17))}g}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{shown(seconds / length, 2)} {unit}"
    return f"{shown(seconds, 2)} s"
