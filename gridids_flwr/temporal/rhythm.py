"""Each stream's highest rate and longest silence: a flood, and a device gone quiet."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.findings import Finding, Findings, Reason
from gridids_flwr.temporal.history import MAX_STREAMS
from gridids_flwr.temporal.observations import Observations, among, duration
from gridids_flwr.temporal.period import SLICES, Period
from gridids_flwr.temporal.timeline import Piece

MAX_WATCHED = 2000
TOLERANCE = 3.0  # times the highest rate, or the longest silence, in training
_WINDOWS = np.array([1.0, 10.0])  # gaps: for a flood, and for a slow one
_SLACK = 3.0  # records, for a stream that is nearly always quiet
_REGULAR = 20  # records; and no silence of over an eighth of the period


@dataclass(frozen=True)
class Rhythm:
    streams: Array  # sorted keys
    peaks: Array  # (windows, streams): the most records within each
    peak: Array  # (windows, 1): of all streams together
    watched: Array  # sorted keys of the streams that never pause for long
    silences: Array
    ends: list[tuple[str, str]]  # of each watched stream

    @classmethod
    def fit(cls, period: Period, gap: float, *, wary: bool) -> Self:
        """With `wary`, a flood or a silence in only a few slices of the period is not learned."""
        rates = np.concatenate([_rates(piece, gap)[0] for _, piece in period.pieces()], axis=-1)
        # A period shorter than a window never fills it.
        rates *= period.normal / -np.expm1(-max(period.elapsed[-1], 1) / (gap * _WINDOWS))[:, None]
        keys = period.joined([source.streams for source in period.sources])
        streams, first, which, counts = np.unique(keys, True, True, True)
        order = np.argsort(which, kind="stable")
        heard, starts = period.elapsed[order], np.cumsum(counts) - counts
        pauses = np.diff(heard, prepend=0)
        pauses[starts] = heard[starts]
        kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_STREAMS])
        peaks = np.array([_peaks(own, which, period.slices, kept, wary) for own in rates[0]])
        silences = _peaks(pauses, which[order], period.slices[order], kept, wary)
        silences = np.maximum(silences, period.elapsed[-1] - heard[(starts + counts - 1)[kept]])
        regular = (counts[kept] >= _REGULAR) & (silences < period.elapsed[-1] / 8)
        watched = np.sort(np.argsort(-counts[kept] * regular)[: min(regular.sum(), MAX_WATCHED)])
        peak = np.array(
            [_peaks(own, which * 0, period.slices, np.arange(1), wary) for own in rates[1]]
        )
        ends = [_ends(*period.record(row)) for row in first[kept[watched]]]
        return cls(streams[kept], peaks, peak, streams[kept[watched]], silences[watched], ends)

    def judge(self, piece: Piece, gap: float) -> Findings:
        if piece.records.addresses.keys().isdisjoint(("source", "target")) and self.streams.any():
            return {}  # these records do not say which stream they are
        findings = {"silence": self._silence(piece, gap)}
        if piece.records.addresses:  # a plant's readings come at the historian's pace
            findings["rate"] = self._floods(piece, gap)
        return findings

    def _floods(self, piece: Piece, gap: float) -> Finding:
        records, (rates, pauses) = piece.records, _rates(piece, gap)
        known = among(records.streams, self.streams)
        own = self.peaks.take(self.streams.searchsorted(records.streams), axis=1, mode="clip")
        # Streams that are not known are counted together, however many addresses they use.
        peaks, rates = np.where(known, own, self.peak), np.where(known, rates[0], rates[1])
        # The count takes long to fall after a flood, but the pace does not.
        hurried = np.where(known, *pauses) * (peaks + _SLACK) < gap * _WINDOWS[:, None] / 2
        ratios = hurried * rates / (peaks + _SLACK)

        def reasons(row: int) -> list[Reason]:
            window = ratios[:, row].argmax()
            text = (
                f"{_name(_ends(records, row)) if known[row] else 'all streams together'}: about "
                f"{rates[window, row]:.0f} records in {duration(gap * _WINDOWS[window])}; the "
                f"most in training was {peaks[window, row]:.0f}"
            )
            return [Reason(text)]

        return Finding(ratios.max(axis=0) / TOLERANCE, reasons)

    def _silence(self, piece: Piece, gap: float) -> Finding:
        """It shows on the first record, of any stream, after the time allowed has run out."""
        count, elapsed = len(piece.records), piece.elapsed
        heard = piece.whole.history.memory("heard", self.watched.shape)[:, piece.whole.slots[0]]
        so_far = piece.whole.previous("elapsed", elapsed)[0]
        rows = np.flatnonzero(among(piece.records.streams, self.watched))
        owners = np.r_[
            np.arange(len(heard)), self.watched.searchsorted(piece.records.streams[rows])
        ]
        order = np.argsort(owners, kind="stable")
        owners, since = owners[order], np.r_[np.nan_to_num(heard), elapsed[rows]][order]
        ending = np.roll(np.r_[np.full(len(heard), count), rows][order], -1)
        heard[:] = since[ending == count]
        due = since + TOLERANCE * self.silences[owners] + gap
        late = np.flatnonzero((elapsed[np.minimum(ending, count - 1)] > due) & ~(so_far > due))
        shows = elapsed.searchsorted(due[late], side="right")

        def reasons(row: int) -> list[Reason]:
            said = []
            for place in late[shows == row].tolist():
                ends, usual = self.ends[owners[place]], duration(self.silences[owners[place]])
                text = f"nothing from {_name(ends)} for {duration(elapsed[row] - since[place])}"
                said.append(
                    Reason(f"{text}; the longest silence in training was {usual}", (), ends)
                )
            return said

        scores = np.zeros(count, np.float32)
        scores[shows] = 2
        return Finding(scores, reasons)


def _ends(records: Observations, row: int) -> tuple[str, str]:
    return records.address("source", row), records.address("target", row)


def _name(ends: tuple[str, str]) -> str:
    return " to ".join(filter(None, ends)) or "this source"


def _rates(piece: Piece, gap: float) -> tuple[Array, Array]:
    """For each record's stream and for all: the records within about each window, and the pause
    before it. No rate while the clock stands still: that is no flood."""
    rates, pauses = [], []
    for steps in (piece.streams, piece.whole):
        times = steps.grouped(piece.records.times)
        pause = np.abs(times - steps.previous("time", times))
        keep = np.exp(-np.fmin(pause / (gap * _WINDOWS[:, None]), 30))
        counts = steps.decayed("rate", np.ones(keep.shape), keep)
        rates.append(steps.ungrouped(counts * (pause > 0)))
        pauses.append(steps.ungrouped(pause))
    return np.array(rates), np.array(pauses)


def _peaks(values: Array, owners: Array, slices: Array, kept: Array, wary: bool) -> Array:
    mine = among(owners, kept)
    by_slice = np.zeros((len(kept), SLICES))
    np.maximum.at(by_slice, (kept.searchsorted(owners[mine]), slices[mine]), values[mine])
    if wary:
        often = np.sort(by_slice, axis=1)[:, -SLICES // 4 - 1, None]
        by_slice[(by_slice > 2 * often) & (often > 0)] = 0
    return np.asarray(by_slice.max(axis=1))
