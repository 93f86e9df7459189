"""The sequence model: how a stream's record follows its last.

It knows each word's values and changes, which changes come while all readings are calm, and how
each counter steps beside the other counters and the words. Anything else is an alert.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import vouching
from gridids_flwr.temporal.combinations import (
    NONE,
    Combinations,
    Known,
    Sightings,
    finding,
    over_budget,
)
from gridids_flwr.temporal.findings import Finding, Reason
from gridids_flwr.temporal.kinds import DISCRETE, Kind
from gridids_flwr.temporal.observations import among, key_of, shown
from gridids_flwr.temporal.timeline import Piece

MAX_COMBINATIONS = 2048  # for each check
MAX_DISCRETE, MAX_COUNTERS, MAX_PAIRED = 512, 16, 32
MAX_CHECKS = 3 * MAX_DISCRETE + MAX_COUNTERS * (MAX_COUNTERS + MAX_PAIRED)
FEW = 2  # new combinations at the end of training that do not yet make a check unreliable
SAME, NEXT, SKIP, JUMP, RESTART, BACK = range(6)  # a network that loses a message skips one
_WAKE = 30  # gaps
_WRAPS = (2**15 - 1, 2**16 - 1, 2**32 - 1)


def combinations(
    kinds: dict[str, Kind], piece: Piece, calm: Array | None
) -> Iterator[Combinations]:
    discrete = [name for name, kind in kinds.items() if kind in DISCRETE][:MAX_DISCRETE]
    counters = [name for name, kind in kinds.items() if kind is Kind.COUNTER][:MAX_COUNTERS]
    names, steps = counters + discrete, piece.streams
    now = steps.grouped(piece.records.matrix(names))
    before = steps.last_known("sequence", now)
    present = ~np.isnan(now)
    follows = present & ~np.isnan(before)
    changed = follows & (now != before)
    say = _Wording(piece, names, now, before)

    def at(check: str, mask: Array, keys: Array, reason: partial[Reason]) -> Combinations:
        return Combinations(check, steps.rows(np.flatnonzero(mask)), keys, reason)

    moving = [i for i, name in enumerate(names) if kinds[name] is not Kind.FIXED]
    idle = ~changed[len(counters) :].any(axis=0) & (calm is not None and calm)
    moves = [_moves(before[i], now[i]) for i in range(len(counters))]
    for i, name in enumerate(counters):  # the wordiest reasons first
        for j in moving[len(counters) :][:MAX_PAIRED]:
            both = follows[i] & follows[j]
            keys, reason = (moves[i] * 2 + changed[j])[both], partial(say.step, i, j)
            yield replace(at(f"step:{name}:{names[j]}", both, keys, reason), idle=idle[both])
        yield at(f"step:{name}", follows[i], moves[i][follows[i]], partial(say.step, i, None))
        for j in range(i):
            both = follows[i] & follows[j]
            keys = (moves[i] * 8 + moves[j])[both]
            yield at(f"step:{name}:{names[j]}", both, keys, partial(say.step, i, j))
    for i, name in enumerate(discrete, len(counters)):
        yield at(
            f"value:{name}", present[i], now[i][present[i]].view(np.int64), partial(say.value, i)
        )
        if kinds[name] is not Kind.FIXED:
            keys = key_of(before[i][changed[i]], now[i][changed[i]])
            check = "order" if kinds[name] is Kind.FUNCTION else "change"
            yield at(f"{check}:{name}", changed[i], keys, partial(say.change, i))
            if calm is not None:
                keys = keys[calm[changed[i]]]
                yield at(f"calm:{name}", changed[i] & calm, keys, partial(say.calm_change, i))


def judge(known: Known, found: Iterable[Combinations], piece: Piece, gap: float) -> Finding:
    """After an attack has altered a stream's words, its counters catch up with no change in them.
    That, in calm, is the same incident's end and no new alert."""
    new = [(seen, known.is_new(seen)) for seen in found]
    moments = np.full(len(piece.records), np.nan)
    for seen, is_new in new:
        rows = seen.rows[is_new if seen.idle is None else is_new & ~seen.idle]
        moments[rows] = piece.elapsed[rows]
    latest = piece.streams.ungrouped(piece.streams.held("attacked", piece.streams.grouped(moments)))
    since = piece.elapsed - latest
    for seen, is_new in new:
        if seen.idle is not None and is_new.any():
            is_new &= ~(seen.idle & (since[seen.rows] > 0) & (since[seen.rows] <= _WAKE * gap))
    return finding(len(piece.records), new)


def _moves(before: Array, now: Array) -> Array:
    moves = np.where(now == before, SAME, NEXT)
    odd = np.flatnonzero((now != before) & (now != before + 1))
    before, now = before[odd], now[odd]
    fall = np.where(now > 1, BACK, np.where(np.isin(before, _WRAPS), NEXT, RESTART))
    moves[odd] = np.where(now > before, np.where(now == before + 2, SKIP, JUMP), fall)
    return moves


@dataclass(frozen=True)
class _Wording:
    piece: Piece
    names: list[str]
    now: Array
    before: Array

    def step(self, counter: int, beside: int | None, row: int) -> Reason:
        text, at = self._move(counter, row), self.piece.streams.position(row)
        if beside is None:
            return Reason(f"{text}, a step that it never takes", (self.names[counter],))
        if self.now[beside, at] == self.before[beside, at]:
            text += f" with no change in {self.names[beside]}"
        else:
            text += f" while {self._move(beside, row)}"
        return Reason(text, (self.names[counter], self.names[beside]))

    def value(self, column: int, row: int) -> Reason:
        name = self.names[column]
        return Reason(
            f"{name} is {self.piece.records.text(name, row)}, which it has never been", (name,)
        )

    def change(self, column: int, row: int) -> Reason:
        return Reason(f"{self._move(column, row)}, a change never seen", (self.names[column],))

    def calm_change(self, column: int, row: int) -> Reason:
        text = f"{self._move(column, row)} with no disturbance in the readings to explain it"
        return Reason(text, (self.names[column],))

    def _move(self, column: int, row: int) -> str:
        name, at = self.names[column], self.piece.streams.position(row)
        now, before = self.piece.records.text(name, row), self.before[column, at]
        if before == self.now[column, at]:
            return f"{name} stayed at {now}"
        if name in self.piece.records.words:  # history holds only a word's hash
            return f"{name} changed to {now}"
        return f"{name} went from {shown(before)} to {now}"


@dataclass(frozen=True)
class Seen:
    """One site's combinations in one check."""

    early: Array
    late: Array  # first seen in the end of its period

    @classmethod
    def of(cls, check: str, found: Sightings, end: int) -> Seen:
        found = found[np.argsort(found.first)[:MAX_COMBINATIONS]]
        # The order of messages is judged only where every turn of it has been seen again.
        late = (found.first >= end) | (found.once & check.startswith("order:"))
        return cls(np.sort(found.keys[~late]), np.sort(found.keys[late]))

    @property
    def fits(self) -> bool:
        parts = (self.early, self.late)
        sound = all(part.ndim == 1 and part.dtype == np.int64 for part in parts)
        return sound and sum(map(len, parts)) <= MAX_COMBINATIONS


def merge(sites: Sequence[dict[str, Seen]], allowance: float) -> Known:
    """What sites have seen. A check is switched off if the ends of their periods still showed it
    more new combinations than a few, or than its part of the `allowance` of false incidents."""
    keys, novelty = {}, {}
    for check in sorted({check for site in sites for check in site}):
        reports = [site.get(check, Seen(NONE, NONE)) for site in sites]
        if len(vouched := _vouched(check, [np.union1d(r.early, r.late) for r in reports])):
            keys[check] = vouched
        early = np.unique(np.concatenate([report.early for report in reports]))
        new = [int((~among(report.late, early)).sum()) for report in reports]
        # The site that reports most counts as the next, or one could switch every check off.
        novelty[check] = sum(new) - max(new) + int(vouching.highest(new))
    full = {check for check, known in keys.items() if len(known) >= MAX_COMBINATIONS}
    keys = {check: known for check, known in keys.items() if check not in full}
    return Known(keys, over_budget(novelty, allowance, few=FEW) | full)


def _vouched(check: str, sites: list[Array]) -> Array:
    """One site's word is enough, since a kind of fault may have struck only there. But not for
    far more than any other site has to itself, nor for steps of a counter that others know well."""
    keys, holders = np.unique(np.concatenate(sites), return_counts=True)
    if len(sites) < vouching.QUORUM:
        return keys
    common = keys[holders > 1]
    if check.startswith("step:") and sum(len(site) > 1 for site in sites) >= vouching.QUORUM:
        return common
    lone = [site[~among(site, common)] for site in sites]
    most = vouching.MOST_LEVERAGE * vouching.highest(list(map(len, lone))) + 4
    return np.unique(np.concatenate([common, *(own for own in lone if len(own) <= most)]))
