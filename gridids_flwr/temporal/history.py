"""All that is remembered of earlier records: a few numbers for each stream, under a limit.

Each operation of `Steps` looks backwards only and carries its end over to the next block, so a
result depends neither on a later record nor on where a block ends.
"""

from dataclasses import dataclass, field

import numpy as np

from gridids_flwr.arrays import Array

MAX_STREAMS = 20_000
PIECE = 4096  # streams are forgotten only after each so many records, wherever blocks end


@dataclass
class History:
    """Plain data, which `wire.pack` saves."""

    slots: dict[int, int] = field(default_factory=dict)  # by key, the least recently heard first
    free: list[int] = field(default_factory=list)
    kept: dict[str, Array] = field(default_factory=dict)  # (..., slots); NaN where nothing is known
    capacity: int = 0

    def follow(self, keys: Array) -> Steps:
        """The next records, of which there is at least one, grouped by their keys."""
        order = None if (keys == keys[0]).all() else np.argsort(keys, kind="stable")
        ordered = keys if order is None else keys[order]
        firsts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
        lasts = np.r_[firsts[1:], len(keys)] - 1
        by_recency = np.argsort(lasts if order is None else order[lasts])
        heard = ordered[firsts[by_recency]].tolist()
        found = [self.slots.pop(key, -1) for key in heard]
        slots, new = np.empty(len(firsts), np.int64), np.empty(len(firsts), bool)
        slots[by_recency] = found
        new[:] = slots < 0
        slots[new] = self._fresh_slots(int(new.sum()))
        self.slots.update(zip(heard, slots[by_recency].tolist(), strict=True))
        return Steps(self, order, firsts, lasts, slots, new)

    def forget(self) -> None:
        """Drop the streams past the limit that have been silent for longest."""
        for key in list(self.slots)[: max(len(self.slots) - MAX_STREAMS, 0)]:
            self.free.append(self.slots.pop(key))

    def memory(self, name: str, shape: tuple[int, ...]) -> Array:
        kept = self.kept.get(name, np.empty((*shape, 0)))
        if kept.shape[-1] < self.capacity or not kept.flags.writeable:
            more = np.full((*shape, self.capacity - kept.shape[-1]), np.nan)
            kept = self.kept[name] = np.concatenate([kept, more], axis=-1)
        return kept

    def _fresh_slots(self, count: int) -> list[int]:
        if not count:
            return []
        if count > len(self.free):
            more = max(count - len(self.free), min(self.capacity, PIECE))
            self.free += range(self.capacity, self.capacity + more)
            self.capacity += more
        slots, self.free = self.free[-count:], self.free[:-count]
        for name, kept in list(self.kept.items()):
            self.memory(name, kept.shape[:-1])[..., slots] = np.nan
        return slots


@dataclass(frozen=True)
class Steps:
    """A block's records, stream by stream. Arrays are (..., records), in that order."""

    history: History
    order: Array | None  # None if there is one stream
    firsts: Array  # each stream's first position
    lasts: Array
    slots: Array
    new: Array  # whether each stream is heard for the first time

    def grouped(self, values: Array) -> Array:
        return values if self.order is None else values.take(self.order, axis=-1)

    def ungrouped(self, values: Array) -> Array:
        if self.order is None:
            return values
        result = np.empty_like(values)
        result[..., self.order] = values
        return result

    def rows(self, positions: Array) -> Array:
        """Where these records stand in the block."""
        return positions if self.order is None else self.order[positions]

    def position(self, row: int) -> int:
        return row if self.order is None else int((self.order == row).argmax())

    def past_the_limit(self, known: int) -> Array:
        """Which records, in the block's order, open a stream too many after `known` others."""
        opening = np.zeros(self.lasts[-1] + 1, bool)
        opening[self.rows(self.firsts[self.new])] = True
        return np.asarray(opening & (known + opening.cumsum() > MAX_STREAMS))

    def previous(self, name: str, values: Array) -> Array:
        """What the stream's record before had: NaN for its first."""
        return self._shifted(name, values, np.float64)

    def was(self, name: str, flags: Array) -> Array:
        """Whether the stream's record before had the flag set, or there is none."""
        return self._shifted(name, flags, np.bool_)

    def _shifted(self, name: str, values: Array, kind: type) -> Array:
        kept = self.history.memory(name, values.shape[:-1])
        result: Array = np.empty(values.shape, kind)
        result[..., 1:] = values[..., :-1]
        result[..., self.firsts] = kept[..., self.slots]
        kept[..., self.slots] = values[..., self.lasts]
        return result

    def last_known(self, name: str, values: Array) -> Array:
        """The latest earlier value in the stream that was not missing. (columns, records)."""
        result = self.previous(name, values)
        gappy = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(gappy):
            part = result[gappy]
            anchors = ~np.isnan(part)
            anchors[:, self.firsts] = True
            result[gappy] = part = np.take_along_axis(part, _latest(anchors), axis=1)
            ends = values[np.ix_(gappy, self.lasts)]
            ends = np.where(np.isnan(ends), part[:, self.lasts], ends)
            self.history.kept[name][np.ix_(gappy, self.slots)] = ends
        return result

    def held(self, name: str, values: Array) -> Array:
        """Each value, or where it is missing the stream's last. (records,)."""
        return np.where(np.isnan(values), self.last_known(name, values[None])[0], values)

    def run(self, name: str, flags: Array) -> Array:
        """For how many of the stream's records in a row each flag has been set."""
        kept = self.history.memory(name, flags.shape[:-1])
        result = np.zeros(flags.shape, np.float32)
        if len(active := np.flatnonzero(flags.any(axis=1))):
            # Streams are numbered so far apart that no run reaches back into another.
            places = np.ones(flags.shape[1], np.int64)
            places[self.firsts] = 1 << 32
            places = places.cumsum()
            unset = ~flags[active] * places
            carried = np.nan_to_num(kept[np.ix_(active, self.slots)]).astype(np.int64)
            unset[:, self.firsts] = np.maximum(
                unset[:, self.firsts], places[self.firsts] - 1 - carried
            )
            np.maximum.accumulate(unset, axis=1, out=unset)
            result[active] = np.subtract(places, unset, out=unset)
        kept[:, self.slots] = result[:, self.lasts]
        return result

    def decayed(self, name: str, values: Array, keep: Array | float) -> Array:
        """total = keep * the stream's total before + value, by doubling."""
        kept = self.history.memory(name, values.shape[:-1])
        totals, keeps = values.astype(float), np.broadcast_to(keep, values.shape).copy()
        totals[..., self.firsts] += keeps[..., self.firsts] * np.nan_to_num(kept[..., self.slots])
        keeps[..., self.firsts], reach = 0, 1
        while keeps.max() > 1e-17:
            totals[..., reach:] += keeps[..., reach:] * totals[..., :-reach]
            keeps[..., reach:] = keeps[..., reach:] * keeps[..., :-reach]
            reach *= 2
        kept[..., self.slots] = totals[..., self.lasts]
        return totals


def _latest(flags: Array) -> Array:
    """The position of the latest set flag, at or before each."""
    places = np.arange(flags.shape[1], dtype=np.int32)
    return np.maximum.accumulate(flags * places, axis=1)
