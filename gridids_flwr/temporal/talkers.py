"""Who talks to whom with which function, and which address belongs to which MAC address."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import combinations
from gridids_flwr.temporal.combinations import NONE, Combinations, Known, Sightings
from gridids_flwr.temporal.findings import Finding, Reason
from gridids_flwr.temporal.history import Steps
from gridids_flwr.temporal.kinds import Kind
from gridids_flwr.temporal.observations import Observations, among, key_of
from gridids_flwr.temporal.period import Period
from gridids_flwr.temporal.timeline import Piece, episodes

MAX_COMBINATIONS = 100_000  # for each check
MAX_FUNCTIONS = 32
BURST = 5  # records of new talk within about a gap, which even an unsettled check reports
MANY = 20  # one-off episodes, from which a check, or a roaming device, is given up
_BY_MAC = " by MAC"
_ENDS = ("source", "target")


@dataclass(frozen=True)
class Talkers:
    known: Known
    unsettled: frozenset[str]  # checks that met more one-off talk than the budget allows
    roaming: Array  # sorted keys of the sources and targets that keep finding new partners

    def judge(self, kinds: dict[str, Kind], piece: Piece, gap: float) -> Finding:
        learned = self.known.keys.keys() | self.known.off  # a site may have lacked some columns
        every = combinations_in(kinds, piece.records, self.roaming)
        found = {seen.check: seen for seen in every if seen.check in learned}
        new = {check: self.known.is_new(seen) for check, seen in found.items()}
        for check in [check for check in found if check.endswith(_BY_MAC)]:
            # A device that gets another address and carries on as before is no new talker.
            new[check.removesuffix(_BY_MAC)] &= new.pop(check)
        strange = np.zeros(len(piece.records), bool)
        for check, is_new in list(new.items()):
            rows = found[check].rows
            if check == "talk":
                strange[rows] = is_new
            elif check.startswith("use:"):
                is_new &= ~strange[rows]
            if check.startswith("address:"):
                continue
            keys, alerts = found[check].keys[is_new], rows[is_new]
            told = np.ones(len(keys), bool)
            if check in self.unsettled:
                told = _recent(check, alerts, piece, gap)[alerts] >= BURST
            if len(keys) and (check in self.unsettled or check.startswith("binding:")):
                steps = piece.newcomers.follow(keys)
                told |= _lasting(check, steps, piece.records.times[alerts], gap)
                if check.startswith("binding:"):
                    # A known address on another MAC address is always news, a new address once.
                    fresh = new[check.replace("binding", "address")][is_new]
                    told &= ~fresh | _first(check, steps, told)
            is_new[is_new] = told
        said = ((found[c], new[c]) for c in new if not c.startswith("address:"))
        return combinations.finding(len(piece.records), said)


def _lasting(check: str, steps: Steps, times: Array, gap: float) -> Array:
    """Whether a new combination has come again, some seconds after it began."""
    times = steps.grouped(times)
    goes_on = np.abs(times - steps.previous(f"heard {check}", times)) <= 6 * gap
    began = steps.held(f"began {check}", np.where(goes_on, np.nan, times))
    return steps.ungrouped(np.abs(times - began) >= gap / 2)


def _first(check: str, steps: Steps, flags: Array) -> Array:
    earlier = steps.last_known(f"told {check}", np.where(steps.grouped(flags), 1, np.nan)[None])
    return steps.ungrouped(np.isnan(earlier[0]))


def _recent(check: str, rows: Array, piece: Piece, gap: float) -> Array:
    """How many such records there were within about the last `gap`."""
    counted, times = np.bincount(rows, minlength=len(piece.records)), piece.records.times
    pauses = np.abs(times - piece.whole.previous(f"time of {check}", times))
    return piece.whole.decayed(check, counted, np.exp(-np.fmin(pauses / gap, 50)))


def combinations_in(
    kinds: dict[str, Kind], records: Observations, roaming: Array = NONE
) -> Iterator[Combinations]:
    if not records.addresses:
        return
    ends = {role: words.values for role, words in records.addresses.items()}
    source, target = (ends.get(end, np.full(len(records), np.nan)) for end in _ENDS)
    identities: dict[str, tuple[Array, ...]] = {"": (source, target)}
    if "source mac" in ends:
        macs = ends["source mac"], ends.get("target mac", target)
        identities[_BY_MAC] = tuple(np.where(np.isnan(macs[0]), identities[""], macs))
    talks = ~(np.isnan(source) & np.isnan(target))
    if len(roaming):
        talks &= ~among(key_of(source), roaming) & ~among(key_of(target) + 1, roaming)
    rows, pairs = np.flatnonzero(talks), {}
    for suffix, (sender, receiver) in identities.items():
        pairs[suffix] = key_of(sender, receiver)
        yield Combinations(
            f"device{suffix}", rows, key_of(sender[rows]), partial(_stranger, records)
        )
        yield Combinations(f"talk{suffix}", rows, pairs[suffix][rows], partial(_new_talk, records))
    functions = [name for name, kind in kinds.items() if kind in (Kind.FUNCTION, Kind.FIXED)]
    for name in sorted(functions, key=lambda name: kinds[name] is Kind.FIXED)[:MAX_FUNCTIONS]:
        values = records.values(name)
        rows = np.flatnonzero(talks & ~np.isnan(values))
        reason, used = partial(_new_function, records, name), (values[rows] + 0.0).view(np.int64)
        for suffix, keys in pairs.items():
            yield Combinations(f"use:{name}{suffix}", rows, keys[rows] ^ used, reason)
    for end in _ENDS:
        if end in ends and (mac := ends.get(f"{end} mac")) is not None:
            rows = np.flatnonzero(~np.isnan(ends[end] + mac) & (ends[end] != mac))
            reason = partial(_new_binding, records, end)
            yield Combinations(f"binding:{end}", rows, key_of(ends[end][rows], mac[rows]), reason)
            yield Combinations(f"address:{end}", rows, key_of(ends[end][rows]), reason)


def _stranger(records: Observations, row: int) -> Reason:
    return Reason(
        f"{records.address('source', row) or 'a nameless source'} has never been heard here"
    )


def _new_talk(records: Observations, row: int) -> Reason:
    source, target = (records.address(end, row) or "a nameless device" for end in _ENDS)
    return Reason(f"{source} has never talked to {target}")


def _new_function(records: Observations, name: str, row: int) -> Reason:
    source, target = (records.address(end, row) for end in _ENDS)
    sent = f"{name} {records.text(name, row)}" + f" to {target}" * bool(target)
    return Reason(f"{source or 'this source'} has never sent {sent}", (name,))


def _new_binding(records: Observations, end: str, row: int) -> Reason:
    address, mac = records.address(end, row), records.address(f"{end} mac", row)
    return Reason(f"{address} has never had the MAC address {mac}")


def sight(kinds: dict[str, Kind], period: Period) -> tuple[dict[str, Sightings], Array]:
    """The period's combinations, and the keys of those who roam, whose talk is left out."""

    def found(roaming: Array) -> dict[str, Sightings]:
        blocks = (
            (span, combinations_in(kinds, piece.records, roaming))
            for span, piece in period.pieces()
        )
        return combinations.sight(period, blocks, MAX_COMBINATIONS)

    everyone, roaming = found(NONE), []
    rows = _one_offs(everyone, "talk")
    for place, end in enumerate(_ENDS):
        if len(rows) and all(end in source.addresses for source in period.sources):
            own = period.joined([key_of(s.addresses[end].values) for s in period.sources])[rows]
            keys, counts = np.unique(own, return_counts=True)
            for key in keys[counts >= MANY]:
                if episodes(period.moments[rows[own == key]], period.gap) >= MANY:
                    roaming.append(key + place)
    keys = np.unique(np.array(roaming, np.int64))
    return found(keys) if len(keys) else everyone, keys


def _one_offs(found: dict[str, Sightings], check: str) -> Array:
    """The records that would have been new to a baseline made without their slice of the period.
    A period like it will hold about as many (Good and Turing's estimate)."""
    rows = found.get(check, Sightings()).one_offs
    if by_mac := found.get(check + _BY_MAC):
        rows = np.intersect1d(rows, by_mac.one_offs)
    if check.startswith("use:") and "talk" in found:
        rows = np.setdiff1d(rows, found["talk"].first)
    return np.sort(rows)


def learn(found: dict[str, Sightings], roaming: Array, period: Period, allowance: float) -> Talkers:
    """`allowance` is the false incidents that the baseline may raise in such a period."""
    counts = {
        check: episodes(period.moments[_one_offs(found, check)], period.gap)
        for check in found
        if check.startswith(("device", "talk", "use:")) and not check.endswith(_BY_MAC)
    }
    off = {check for check, count in counts.items() if count >= max(MANY, 10 * allowance)}
    off |= {check for check, seen in found.items() if len(seen.keys) > MAX_COMBINATIONS}
    known = Known({c: seen.keys for c, seen in found.items() if c not in off}, frozenset(off))
    unsettled = combinations.over_budget(counts, allowance, few=1)
    if "talk" in unsettled and len(known.of("binding:source")):
        unsettled |= {"device", "binding:source", "binding:target"}
    return Talkers(known, unsettled, roaming)
