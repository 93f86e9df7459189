"""Scoring as an operator counts: attacks caught, the delay to each, and false incidents a day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.timeline import SHORTEST_GAP, episodes

EARLY = 1.0  # seconds by which an alert may precede an attack's recorded start


@dataclass(frozen=True)
class Event:
    start: float
    end: float
    name: str


@dataclass(frozen=True)
class Attack:
    name: str
    start: float
    end: float
    delay: float | None  # seconds to the first alert; None if it was missed


@dataclass(frozen=True)
class EventScores:
    attacks: list[Attack]
    caught: int
    false_incidents: int
    days: float
    false_incidents_a_day: float | None
    unit: str = "seconds"  # of starts, ends and delays; "records" where there is no clock

    @classmethod
    def of(cls, attacks: list[Attack], false_incidents: int, days: float) -> EventScores:
        caught = sum(attack.delay is not None for attack in attacks)
        return cls(attacks, caught, false_incidents, days, false_incidents / days if days else None)

    @classmethod
    def summed(cls, parts: Sequence[EventScores]) -> EventScores:
        attacks = [attack for part in parts for attack in part.attacks]
        return cls.of(attacks, sum(p.false_incidents for p in parts), sum(p.days for p in parts))


def labelled_events(times: Array, names: Array, gap: float) -> list[Event]:
    """Runs of attack records with no pause over `gap`, each under the name of its first."""
    order = np.argsort(times)[: np.isfinite(times).sum()]
    runs = np.split(order, np.flatnonzero(np.diff(times[order]) > gap) + 1)
    return [
        Event(float(times[r[0]]), float(times[r[-1]]), str(names[r[0]])) for r in runs if len(r)
    ]


def score(
    times: Array, alerts: Array, events: Sequence[Event], gap: float, days: float
) -> EventScores:
    """An attack is caught by an alert from 1 s before its start to `gap` after its end. All other
    alerts are false, and those within `gap` of each other are one incident.

    Where records are slower than that, as a historian's are, an attack is caught only while it
    lasts, and a run of alerts is false if it touches no attack.
    """
    slow = gap > SHORTEST_GAP
    moments = np.sort(times[alerts & np.isfinite(times)])
    true, attacks = np.zeros(len(moments), bool), []
    for event in events:
        first = moments.searchsorted(event.start - EARLY)
        last = moments.searchsorted(event.end + (SHORTEST_GAP if slow else gap), side="right")
        true[first:last] = True
        delay = max(float(moments[first]) - event.start, 0) if first < last else None
        attacks.append(Attack(event.name, event.start, event.end, delay))
    if slow:
        runs = np.cumsum(np.diff(moments, prepend=-np.inf) > gap)
        true = np.isin(runs, runs[true])
    return EventScores.of(attacks, episodes(moments[~true], gap), days)
