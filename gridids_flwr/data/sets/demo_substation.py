"""A synthetic substation's messages, with real faults and attacks. No record here was measured.

Three feeder relays each publish their breaker's state, with the readings at that moment, every
two seconds. An operator's console polls a gateway.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gridids_flwr.arrays import Array, Random, seeded

START = datetime(2026, 3, 2, 8, tzinfo=UTC).timestamp()
RELAYS = ("10.0.0.11", "10.0.0.12", "10.0.0.13")
GATEWAY, CONSOLE, INTRUDER = "10.0.0.2", "10.0.0.9", "10.0.0.66"
# Each attack's length in seconds.
ATTACKS = {
    "forged trip": 20,
    "spoofed current": 60,
    "unknown writer": 6,
    "replayed messages": 12,
    "frozen voltage": 90,
    "flood": 15,
    "new command": 1,
    "silenced relay": 60,
}
_PERIOD, _POLL, _FAULT, _OPEN = 2.0, 5.0, 3.0, 20.0
_READINGS = ("bus_kv", "incomer_a", "feeder_1_a", "feeder_2_a", "feeder_3_a", "energy_kwh")

type Row = dict[str, float | str | None]


@dataclass(frozen=True)
class Scenario:
    """Times are seconds from START."""

    begin: float
    end: float
    faults: tuple[float, ...] = ()  # on each feeder in turn
    attacks: tuple[tuple[str, float], ...] = ()

    def during(self, name: str, times: Array) -> Array:
        starts = np.array([start for attack, start in self.attacks if attack == name])[:, None]
        return np.asarray(((starts <= times) & (times < starts + ATTACKS[name])).any(axis=0))


def normal_hour(*, faults: bool) -> Scenario:
    return Scenario(0, 3600, tuple(np.arange(200.0, 3500, 290)) if faults else ())


def attacked_hour() -> Scenario:
    attacks = tuple(zip(ATTACKS, np.arange(3900.0, 7100, 400), strict=True))
    return Scenario(3600, 7200, (4100.0, 5300.0, 6500.0), attacks)


def files(seed: int) -> Iterator[tuple[str, bytes]]:
    """The demo's files. North has seen no fault, and so needs what the others have learned."""
    for place, name in enumerate(("north", "south", "west")):
        table = generate(normal_hour(faults=name != "north"), seeded(seed, "substation", place))
        yield f"normal/{name}.csv", _as_csv(table.drop_columns("label"))
    later = attacked_hour()
    yield "later/north.csv", _as_csv(generate(later, seeded(seed, "attacked")))
    starts, lengths = np.array([(start, ATTACKS[name]) for name, start in later.attacks]).T
    events = {"start": _stamps(starts), "end": _stamps(starts + lengths), "name": list(ATTACKS)}
    yield "events.csv", _as_csv(pa.table(events))


def _as_csv(table: pa.Table) -> bytes:
    plain = csv.WriteOptions(quoting_style="none", quoting_header="none")
    csv.write_csv(table, text := io.BytesIO(), plain)
    return text.getvalue()


def _stamps(seconds: Array) -> pa.Array:
    stamps = ((START + seconds) * 1000).round().astype("datetime64[ms]")
    return pa.array(np.datetime_as_string(stamps, timezone="UTC"))


def generate(scenario: Scenario, random: Random) -> pa.Table:
    """The messages in time order. The last column, `label`, is "normal" or the attack's name."""
    phases = random.uniform(0, 2 * np.pi, 3)
    rows = [row for relay in range(3) for row in _published(relay, scenario, phases, random)]
    polls = np.arange(scenario.begin + 1, scenario.end, _POLL)
    rows += [_command(time, CONSOLE, "read", "normal") for time in polls]
    for name, start in scenario.attacks:
        if name == "unknown writer":
            rows += [_command(start + 2 * i, INTRUDER, "write", name) for i in range(3)]
        elif name == "new command":
            rows.append(_command(start, CONSOLE, "write", name))
        elif name == "flood":
            rows += [_command(start + i / 20, CONSOLE, "read", name) for i in range(300)]
    table = pa.Table.from_pylist(rows).sort_by("time")
    return table.set_column(0, "time", _stamps(table["time"].to_numpy()))


def _command(time: float, source: str, function: str, label: str) -> Row:
    return {"time": time, "src_ip": source, "dst_ip": GATEWAY, "function": function, "label": label}


def _published(relay: int, scenario: Scenario, phases: Array, random: Random) -> list[Row]:
    times = np.arange(scenario.begin + 0.6 * relay, scenario.end, _PERIOD)
    times += random.uniform(0, 0.05, len(times))
    readings, opened = _plant(scenario, times, phases, random)
    labels = np.full(len(times), "normal", object)
    for name in ("forged trip", "replayed messages") if relay == 0 else ():
        labels[scenario.during(name, times)] = name
    spoofed, frozen = (scenario.during(n, times) for n in ("spoofed current", "frozen voltage"))
    readings[3, spoofed] -= 40
    readings[0, frozen] = 21.97
    labels[spoofed], labels[frozen] = "spoofed current", "frozen voltage"

    changes = np.r_[False, opened[relay, 1:] != opened[relay, :-1]]
    places = np.arange(len(times))
    state, sequence = 1 + changes.cumsum(), places - np.maximum.accumulate(changes * places)
    sequence[labels == "replayed messages"] -= 30
    sent = np.ones(len(times), bool)
    if relay == 2:
        sent = ~scenario.during("silenced relay", times)
    elif relay == 1:  # a silence has no record of its own to bear its label
        labels[scenario.during("silenced relay", times)] = "silenced relay"
    return [
        {
            "time": times[i],
            "src_ip": RELAYS[relay],
            "dst_ip": GATEWAY,
            "function": "status",
            "state_number": int(state[i]),
            "sequence_number": int(sequence[i]),
            "breaker": "open" if opened[relay, i] else "closed",
            **dict(zip(_READINGS, readings[:, i].tolist(), strict=True)),
            "label": labels[i],
        }
        for i in np.flatnonzero(sent)
    ]


def _plant(scenario: Scenario, times: Array, phases: Array, random: Random) -> tuple[Array, Array]:
    """(readings, times), and whether each feeder's breaker is open."""
    periods = np.array([[410.0], [530.0], [670.0]])
    load = 150 + 40 * np.sin(2 * np.pi * times / periods + phases[:, None])
    feeders, opened = load + random.normal(0, 3, load.shape), np.zeros(load.shape, bool)
    for count, start in enumerate(scenario.faults):
        feeder, since = count % 3, times - start
        feeders[feeder, (since >= 0) & (since < _FAULT)] += 3000
        opened[feeder] |= (since >= _FAULT) & (since < _FAULT + _OPEN)
    opened[0] |= scenario.during("forged trip", times)
    feeders[opened] = 0
    incomer = feeders.sum(axis=0)
    volts = 22.2 - incomer / 2000 + random.normal(0, 0.05, len(times))
    energy = 52_000 + 4.5 * scenario.begin + np.cumsum(load.sum(axis=0) * 0.02)
    currents = np.vstack([incomer, feeders]) + random.normal(0, 1, (4, len(times)))
    return np.vstack([volts.round(2), np.abs(currents).round(1), energy.round(1)]), opened
