"""A source's passing time, from stamps that may come late, jump, repeat or stand still."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.history import PIECE, History, Steps
from gridids_flwr.temporal.observations import Observations

DAY = 86400.0
SHORTEST_GAP = 10.0
_RECENT = 64  # a power of two


@dataclass(frozen=True)
class Piece:
    """Some records, ready for the models."""

    records: Observations
    elapsed: Array  # seconds since the source began; never falls
    streams: Steps
    whole: Steps  # all the records as one stream
    newcomers: History  # of combinations that the baseline does not know
    crowded: Array  # whether each record opens a stream past the limit


@dataclass
class Timeline:
    """One source's history. Plain data, which `wire.pack` saves."""

    records: int = 0
    elapsed: float = 0.0
    recent: Array = field(default_factory=lambda: np.full(_RECENT, np.nan))
    streams: History = field(default_factory=History)
    whole: History = field(default_factory=History)
    newcomers: History = field(default_factory=History)

    def follow(self, records: Observations) -> Iterator[Piece]:
        """The next records. Each piece must be used before the next is taken."""
        for part in records.pieces(PIECE, self.records):
            known = len(self.streams.slots)
            streams = self.streams.follow(part.streams)
            whole = self.whole.follow(np.zeros(len(part), np.int64))
            crowded = streams.past_the_limit(known)
            yield Piece(part, self.advance(part.times), streams, whole, self.newcomers, crowded)
            self.records += len(part)
            if not self.records % PIECE:
                self.streams.forget()
                self.newcomers.forget()

    def advance(self, times: Array) -> Array:
        """Time passes when the latest of the recent stamps rises. So a late record changes
        nothing, and after a step back, or one stamp far ahead, time soon passes again."""
        stamps = np.r_[self.recent, np.where(np.isfinite(times), times, np.nan)]
        elapsed = np.cumsum(np.r_[self.elapsed, np.fmax(np.diff(_latest(stamps)), 0)])[1:]
        self.recent, self.elapsed = stamps[-_RECENT:], float(elapsed[-1])
        return elapsed


def _latest(stamps: Array) -> Array:
    """The highest of each run of recent stamps."""
    for reach in 2 ** np.arange(_RECENT.bit_length() - 1):
        stamps = np.fmax(stamps[reach:], stamps[:-reach])
    return stamps


def lateness(times: Array) -> Array:
    latest = _latest(np.r_[np.full(_RECENT - 1, np.nan), times])
    return np.where(latest > times, latest - times, 0)


def shuffled(times: Array) -> bool:
    times = times[~np.isnan(times)]
    return len(times) > _RECENT and bool(np.median(np.abs(np.diff(times))) > np.ptp(times) / 10)


def gap_of(times: Array) -> float:
    """The pause that ends an episode: 10 s, or for slower records a step and a half."""
    steps = (steps := np.diff(times))[steps > 0]
    return max(SHORTEST_GAP, 1.5 * float(np.median(steps))) if len(steps) else SHORTEST_GAP


def episodes(moments: Array, gap: float) -> int:
    """How many groups these moments form."""
    return int((np.diff(np.sort(moments)) > gap).sum()) + bool(len(moments))
