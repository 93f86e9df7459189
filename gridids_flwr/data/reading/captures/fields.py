"""The values of one protocol's fields in some frames, and which message each belongs to."""

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.captures.protocol import PLACEHOLDER, Point, Protocol
from gridids_flwr.data.reading.captures.tshark import AGGREGATOR, ORDER
from gridids_flwr.data.reading.cells import Column

MAX_TEXT = 130
_FRAME, _MESSAGE = 1 << 40, 1 << 20


@dataclass(frozen=True)
class Values:
    """In the order in which they came."""

    texts: Column
    places: Array  # rise with the frame, and within it
    messages: Array


@dataclass(frozen=True)
class Texts:
    distinct: list[str]
    codes: Array  # -1 where there is none

    def column(self) -> Column:
        return pa.array([*self.distinct, None], pa.string()).take(
            self.codes % (len(self.distinct) + 1)
        )


class Fields:
    def __init__(self, protocol: Protocol, table: pa.Table) -> None:
        """Each row of `table` is a frame with at least one message."""
        self._protocol, self._table, self._names = protocol, table, protocol.fields
        marks, frames, _ = _split(table[ORDER], " ")
        self._marks, self._marked_frames = cells.to_numpy(pc.cast(marks, pa.int32())), frames
        self._ordered = np.bincount(frames, minlength=len(table)) > 0
        self.muddled = np.zeros(len(table), bool)  # text from the wire has upset the count
        _, self.frames, _ = _split(table[protocol.message])  # of each message
        self._counts = np.bincount(self.frames, minlength=len(table))
        self._starts = self._places(protocol.message)[1]
        self._known: dict[str, Values] = {}

    def values(self, field: str) -> Values:
        # A cached bound method would be a cycle, and hold the block until the collector ran.
        if field not in self._known:
            self._known[field] = self._values(field)
        return self._known[field]

    def _places(self, field: str) -> tuple[Column, Array]:
        texts, frames, ranks = _split(self._table[field])
        counts = np.bincount(frames, minlength=len(self._table))
        # With no word on their order, a frame's messages each have as many values.
        message = ranks * self._counts[frames] // counts[frames]
        places = (
            frames * _FRAME + message * _MESSAGE + (ranks + 1) * (field != self._protocol.message)
        )
        if len(self._marks):
            marked = np.flatnonzero(
                self._marks == self._names.index(field.removeprefix("gridids.label."))
            )
            told = self._marked_frames[marked]
            agree = self._ordered & (np.bincount(told, minlength=len(counts)) == counts)
            self.muddled |= self._ordered & ~agree
            places[agree[frames]] = (told * _FRAME + marked)[agree[told]]
        return texts, places

    def _values(self, field: str) -> Values:
        if "|" in field:
            parts = list(map(self.values, field.split("|")))
            order = np.argsort(places := np.concatenate([p.places for p in parts]), kind="stable")
            texts = pa.concat_arrays([part.texts for part in parts]).take(order)
            return Values(texts, places[order], np.concatenate([p.messages for p in parts])[order])
        if field not in self._table.column_names:
            return Values(pa.array([], pa.string()), *[np.zeros(0, np.int64)] * 2)
        texts, places = self._places(field)
        earliest = np.searchsorted(self._starts, places // _FRAME * _FRAME)
        return Values(
            texts, places, np.maximum(np.searchsorted(self._starts, places, "right") - 1, earliest)
        )

    def first(self, field: str, messages: Array) -> Array:
        """For each of `messages`, the position of its first value of `field`, or -1."""
        own = self.values(field).messages
        found = np.searchsorted(own, messages)
        return np.where(np.append(own, -1)[found] == messages, found, -1)

    def _latest(self, field: str, at: Values) -> Array:
        values = self.values(field)
        found = np.searchsorted(values.places, at.places, "right") - 1
        return np.where(np.append(values.messages, -1)[found] == at.messages, found, -1)

    def fill(self, template: str, at: Values | None = None) -> Texts:
        """The template for each message, or for each value of `at`; none where a part is absent."""
        messages = at.messages if at else np.arange(len(self.frames))
        filled = Texts([""], np.zeros(len(messages), np.int64))
        parts = PLACEHOLDER.split(template)
        for before, field, names in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            if field == "#":
                ranks = np.arange(len(messages)) - np.searchsorted(messages, messages)
                part = Texts(list(map(str, range(1, ranks.max(initial=0) + 2))), ranks)
            else:
                found = self._latest(field, at) if at else self.first(field, messages)
                part = self._named(self.values(field).texts, found, names)
            filled = _joined(filled, before, part)
        return Texts([text + parts[-1] for text in filled.distinct], filled.codes)

    def _named(self, texts: Column, found: Array, names: str) -> Texts:
        words, codes = cells.as_words(texts)
        spelt: list[str | None] = list(map(_plain, words.to_pylist()))
        if names == "x":
            spelt = [f"{int(word):#06x}" if word and word.isdecimal() else word for word in spelt]
        elif names:
            spelt = [self._protocol.names[names].get(word or "") for word in spelt]
        known = np.array([word is not None for word in spelt] + [False])
        codes = np.append(codes, -1)[found]
        return Texts([word or "" for word in spelt], np.where(known[codes], codes, -1))


def _joined(left: Texts, between: str, right: Texts) -> Texts:
    width, present = max(len(right.distinct), 1), (left.codes >= 0) & (right.codes >= 0)
    pairs = pa.array((left.codes * width + right.codes)[present]).dictionary_encode()
    codes = np.full(len(present), -1)
    codes[present] = cells.to_numpy(pairs.indices)
    parts = (divmod(pair, width) for pair in pairs.dictionary.to_pylist())
    return Texts([left.distinct[a] + between + right.distinct[b] for a, b in parts], codes)


def _split(column: Column, separator: str = AGGREGATOR) -> tuple[Column, Array, Array]:
    """All the values, with the frame of each and its rank there."""
    lists = pc.split_pattern(cells.whole(column), separator)
    frames = cells.to_numpy(pc.list_parent_indices(lists)).astype(np.int64)
    return lists.flatten(), frames, np.arange(len(frames)) - cells.to_numpy(lists.offsets)[frames]


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    """Versions of tshark spell numbers and truth differently."""
    if re.fullmatch("0x[0-9a-f]{1,16}", text):
        return str(int(text, 16))
    return {"True": "1", "False": "0"}.get(text, text.strip()[:MAX_TEXT])


_READERS: Mapping[str, Callable[[str], float]] = {
    "number": lambda text: float(_plain(text)),
    "hex": lambda text: float(int(text.replace(":", "")[:12], 16)),
    "flag": lambda text: float(int(text.replace(":", ""), 16) != 0),
    # IEC 61850's floats start with their exponent's width.
    "float-bytes": lambda text: struct.unpack(
        ">xf" if text[:2] == "08" else ">xd", bytes.fromhex(text.replace(":", ""))
    )[0],
}


def numbers(texts: Column, point: Point | None = None) -> Array:
    """NaN where a value is no number."""
    read, label = (point.read, point.label) if point else ("number", "")
    if read == "number" and not label and (plain := cells.plain_numbers(texts)) is not None:
        return plain

    def number(text: str) -> float:
        try:
            return _READERS[read]((re.findall(label, text) or [""])[0] if label else text)
        except ValueError, struct.error:
            return np.nan

    words, codes = cells.as_words(texts)
    return np.array(list(map(number, words.to_pylist())), np.float64)[codes]
