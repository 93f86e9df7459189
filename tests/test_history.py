"""History: its arithmetic, its limits, bad clocks, and that no verdict looks ahead."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridids_flwr import wire
from gridids_flwr.temporal import history, timeline
from gridids_flwr.temporal.history import History
from gridids_flwr.temporal.scoring import Scorer, bits
from gridids_flwr.temporal.timeline import Timeline, episodes
from tests.plants import alerts, line, observed, relays, trained, with_word

NAN = np.nan


@pytest.fixture(scope="module")
def substation():
    return trained(*(relays(1500, seed, range(100, 1450, 130)) for seed in range(2)))


def test_each_stream_follows_its_own_records_across_blocks():
    kept = History()

    def step(keys, values):
        steps = kept.follow(np.array(keys))
        own = steps.grouped(np.array([values]))
        results = (
            steps.last_known("last", own),
            steps.run("run", own > 1),
            steps.decayed("sum", np.nan_to_num(own), 0.5),
        )
        return [steps.ungrouped(result)[0].tolist() for result in results]

    np.testing.assert_equal(
        step([7, 3, 7, 7], [2, 8, 4, NAN]), [[NAN, NAN, 2, 4], [1, 1, 2, 0], [2, 8, 5, 2.5]]
    )
    np.testing.assert_equal(step([3, 7, 3], [2, 6, 2]), [[8, 4, 2], [2, 1, 3], [6, 7.25, 5]])


def test_time_passes_despite_late_records_and_a_clock_that_steps_back():
    assert Timeline().advance(np.array([10, 12, 11, NAN, 15.0])).tolist() == [0, 2, 2, 2, 5]
    # 99 s, and then the 135 s that follow the 64 records for which the old stamps are recalled.
    assert Timeline().advance(np.r_[5000:5100, 0:199].astype(float))[-1] == 99 + 135


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), cuts=st.lists(st.integers(1, 399), max_size=6, unique=True))
def test_no_verdict_depends_on_a_later_record_or_on_where_a_block_ends(substation, seed, cuts):
    random, records = np.random.default_rng(seed), relays(400, seed, (60, 200))
    for values in records.numbers.values():
        values[random.random(400) < 0.03] = NAN
        values[random.random(400) < 0.01] += 500
    for stranger in range(12):
        with_word(records, "source", random.random(400) < 0.01, f"10.1.0.{stranger}")
    records.times[:] = np.cumsum(
        random.choice([0, 0.01, 1, -3, 40], 400, p=[0.2, 0.5, 0.2, 0.05, 0.05])
    )
    with pytest.MonkeyPatch.context() as patch:  # so that streams are forgotten on the way
        patch.setattr(history, "MAX_STREAMS", 5)
        patch.setattr(timeline, "PIECE", 64)
        whole, kept, parts = Scorer(substation).judge(records), Timeline(), []
        for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 400], strict=True):
            parts.append(Scorer(substation, timeline=kept).judge(records[start:stop]))
            kept = wire.unpack(Timeline, wire.pack(kept))
    assert 0 < np.count_nonzero(whole.fired) < 400
    assert np.concatenate([part.fired for part in parts]).tolist() == whole.fired.tolist()
    np.testing.assert_allclose(np.concatenate([p.scores for p in parts]), whole.scores, rtol=1e-4)
    said = [part.reasons(row) for part in parts for row in np.flatnonzero(part.fired)]
    assert said == [whole.reasons(row) for row in np.flatnonzero(whole.fired)]


def test_spoofed_addresses_leave_memory_bounded_and_are_an_alert(substation):
    count = 3 * history.MAX_STREAMS
    ends = {"source": [f"host {i}" for i in range(count)], "target": ["10.0.0.9"] * count}
    scorer = Scorer(type(substation)(substation.shared))  # even with no baseline
    judged = scorer.judge(observed(np.arange(count) / 1000, ends, current=np.full(count, 100)))
    assert scorer.timeline.streams.capacity <= history.MAX_STREAMS + 2 * history.PIECE
    crowded = np.flatnonzero(judged.fired & bits("streams"))
    assert crowded.tolist() == list(range(history.MAX_STREAMS, count))
    assert "over 20,000 streams" in judged.reasons(count - 1)[0].text


@pytest.mark.parametrize(
    "clock",
    [
        lambda t: t + 86400 * (t >= 300),
        lambda t: t - 3600 * (t >= 300),
        lambda t: np.where(t == 300, 4e9, t),
        lambda t: t // 4 * 4,
        lambda t: np.minimum(t, 300),
        lambda t: np.where((t > 300) & (t < 700), 300, t),
        lambda t: np.where(t % 3 == 0, NAN, t),
        lambda t: t + np.random.default_rng(0).uniform(-3, 3, len(t)),
    ],
    ids=["ahead", "back", "once far ahead", "repeats", "stops", "pauses", "blank", "out of order"],
)
def test_a_bad_clock_raises_one_alert_at_most(substation, clock):
    records = relays(1000, 5)
    records.times[:] = clock(records.times)
    assert len(alerts(substation, records)) <= 1


def test_a_gross_attack_stops_alerting_soon_after_it_ends():
    model, records = trained(line(1500, 0)), line(300, 1)
    records.numbers["sent"][100:150] += 5000
    found = list(alerts(model, records))
    assert found[:50] == list(range(100, 150))
    assert found[-1] <= 152
    assert episodes(records.times[found], 10) == 1
