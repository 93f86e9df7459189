"""Synthetic PMU records in MSU-ORNL's columns. No row here was ever measured.

Two lines in series, each with a relay at both ends. Rows come in events, in time order.
"""

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array, Random
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.sets import msu_ornl

_EVENTS = {
    "load change": ("no-events", 0.15),
    "fault": ("natural", 0.2),
    "maintenance": ("natural", 0.1),
    "data injection": ("attack", 0.2),
    "remote tripping": ("attack", 0.2),
    "setting change": ("attack", 0.15),
}
_EVENT_ROWS = 25
_PHASES = np.exp(-2j * np.pi / 3 * np.arange(3))
_SEQUENCES = np.array([_PHASES.conj(), _PHASES, np.ones(3)]).T / 3  # positive, negative, zero


def generate(count: int, random: Random) -> Records:
    kinds = random.choice(
        list(_EVENTS), -(-count // _EVENT_ROWS), p=[p for _, p in _EVENTS.values()]
    )
    values = np.concatenate([_event(kind, random) for kind in kinds])[:count].astype(np.float32)
    labels = np.repeat([_EVENTS[kind][0] for kind in kinds], _EVENT_ROWS)[:count]
    return Records(pa.table(dict(zip(msu_ornl.FEATURES, values.T, strict=True))), pa.array(labels))


def _event(kind: str, random: Random) -> Array:
    """(rows, 128): a few quiet rows, the disturbance, and what the breakers do about it."""
    shape = (_EVENT_ROWS, 4, 3)  # row, relay, phase
    load = random.uniform(250, 600)
    volts = (
        (133e3 - 10 * load) * _PHASES * np.exp(-1j * load * 3e-4 * np.array([0, 1, 1, 0]))[:, None]
    )
    volts = volts * random.normal(1, 0.002, shape)
    amps = (
        load
        * _PHASES
        * np.exp(-0.1j)
        * np.array([1, -1, -1, 1])[:, None]
        * random.normal(1, 0.01, shape)
    )
    logs = np.zeros((_EVENT_ROWS, 3, 4))  # control panel, relay, snort
    line = slice(0, 2) if random.random() < 0.5 else slice(2, 4)
    start, trip = random.integers(1, 3), random.integers(8, 14)

    if kind in ("fault", "setting change", "data injection"):
        # A forged fault shows at its own relays alone; a real one sags every bus.
        felt_by = line if kind == "data injection" else slice(0, 4)
        until = None if kind == "setting change" else trip  # a disabled relay never trips
        severity = random.uniform(0.15, 0.5)
        volts[start:until, felt_by, 0] *= 1 - severity
        amps[start:until, line, 0] *= (1 + 6 * severity) * np.exp(-1j)
        amps[start:trip, :, 0] *= 1.3 if kind == "fault" else 1
        if until:
            amps[trip:, line] = 0
            logs[trip:, 1, line] = 1
            volts[trip:] *= 0.985 if kind == "fault" else 1
    elif kind in ("maintenance", "remote tripping"):
        amps[start:, line] = 0
        logs[start:, 0 if kind == "maintenance" else 2, line] = (
            random.random((_EVENT_ROWS - start, 1)) < 0.8
        )

    slip = random.normal(0, 0.01)
    angles = random.uniform(0, 2 * np.pi) + 20 * slip * np.arange(_EVENT_ROWS)
    turn = np.exp(1j * angles)[:, None, None]
    volts, amps = volts * turn, amps * turn
    phasors = np.concatenate([volts, amps, volts @ _SEQUENCES, amps @ _SEQUENCES], axis=2)
    polar = np.stack([np.angle(phasors, deg=True), abs(phasors)], axis=3).reshape(
        _EVENT_ROWS, 4, 24
    )
    with np.errstate(divide="ignore"):
        impedance = abs(phasors[..., 6]) / abs(phasors[..., 9]) / 30  # infinite on an open line
    frequency = 60 + slip + random.normal(0, 0.002, shape[:2])
    lag = np.angle(phasors[..., 6] * phasors[..., 9].conj())
    rest = np.stack([frequency, np.gradient(frequency, axis=0), impedance, lag, 0 * lag], axis=2)
    relays = np.concatenate([polar, rest], axis=2).reshape(_EVENT_ROWS, -1)
    return np.concatenate([relays, logs.reshape(_EVENT_ROWS, -1)], axis=1)
