"""Small synthetic sources for the temporal models, as arrays."""

import numpy as np

from gridids_flwr.temporal import agreement, site
from gridids_flwr.temporal.budget import Budget
from gridids_flwr.temporal.kinds import Columns
from gridids_flwr.temporal.models import TemporalModel
from gridids_flwr.temporal.observations import Observations, Words, key_of
from gridids_flwr.temporal.period import Period
from gridids_flwr.temporal.scoring import Scorer


def words(texts):
    distinct, codes = np.unique(np.asarray(texts, str), return_inverse=True)
    return Words.coded(distinct.tolist(), codes)


def observed(times, addresses=None, **columns):
    ends = {role: words(texts) for role, texts in (addresses or {}).items()}
    pair = [ends[end].values for end in ("source", "target") if end in ends]
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    return Observations(
        np.asarray(times, float),
        key_of(*pair) if pair else np.zeros(len(times), np.int64),
        {name: values.astype(float) for name, values in arrays.items() if values.dtype.kind != "U"},
        {name: words(values) for name, values in arrays.items() if values.dtype.kind == "U"},
        ends,
    )


def line(count, seed, step=1.0):
    """A line's readings: two rotating angles, a register, a breaker that stays closed."""
    random, ticks = np.random.default_rng(seed), np.arange(count)
    load = 300 + 60 * np.sin(ticks / 37 + seed) + random.normal(0, 4, count)
    rotation = ticks * 7.3 + random.normal(0, 0.2, count)
    return observed(
        ticks * step,
        sent=(load + random.normal(0, 1, count)).round(2),
        received=(0.97 * load + random.normal(0, 1, count)).round(2),
        near=((rotation + 180) % 360 - 180).round(2),
        far=((rotation - 12 + random.normal(0, 0.2, count) + 180) % 360 - 180).round(2),
        register=(1e6 * (seed + 1) + np.cumsum(load / 10)).round(2),
        breaker=np.ones(count),
    )


def relays(count, seed, faults=()):
    """Two relays that publish in turn, once a second. The first trips at each fault."""
    random, ticks = np.random.default_rng(seed), np.arange(count)
    first, current, tripped = ticks % 2 == 0, random.normal(100, 3, count), np.zeros(count, bool)
    for start in faults:
        current[start - 2 : start] += 4000
        tripped[start : start + 20] = first[start : start + 20]
    state, sequence = np.zeros((2, count))
    for own in (first, ~first):
        changes, places = np.diff(tripped[own], prepend=False), np.arange(own.sum())
        state[own] = 1 + changes.cumsum()
        sequence[own] = places - np.maximum.accumulate(changes * places)
    return observed(
        ticks,
        {
            "source": np.where(first, "10.0.0.1", "10.0.0.2"),
            "target": ["10.0.0.9"] * count,
            "source mac": np.where(first, "aa:01", "aa:02"),
        },
        state=state,
        sequence=sequence,
        current=current.round(1),
        position=np.where(tripped, "open", "closed"),
        function=["status"] * count,
    )


def with_word(records, name, rows, text):
    holder = records.words if name in records.words else records.addresses
    texts = np.array(holder[name].texts, object)[holder[name].codes]
    texts[rows] = text
    holder[name] = words(texts.tolist())
    if name == "source":
        records.streams[:] = key_of(holder["source"].values, holder["target"].values)
    return records


def columns_of(records):
    return Columns(tuple(records.numbers), tuple(records.words))


def trained(*sites, budget=None):
    """The first site's model."""
    periods, budget = [Period([records]) for records in sites], budget or Budget()
    shared = agreement.agree(columns_of(sites[0]), periods, budget)
    return site.fit(TemporalModel(shared), periods[0], budget, {}, trained_on=True).model


def alerts(model, records):
    """What is said of each record that raises an alert."""
    judged = Scorer(model).judge(records)
    return {
        row: [reason.text for reason in judged.reasons(row)]
        for row in np.flatnonzero(judged.fired).tolist()
    }
