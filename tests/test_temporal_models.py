"""What the process, sequence and baseline models catch, what they let pass, and what they say."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gridids_flwr import wire
from gridids_flwr.temporal import agreement, budget, events, site, vouching
from gridids_flwr.temporal.budget import Budget
from gridids_flwr.temporal.events import Event
from gridids_flwr.temporal.kinds import Kind
from gridids_flwr.temporal.models import TemporalModel
from gridids_flwr.temporal.observations import hashed
from gridids_flwr.temporal.period import Period
from gridids_flwr.temporal.timeline import episodes
from tests.plants import alerts, columns_of, line, observed, relays, trained, with_word

FAULTS = range(100, 1450, 130)


@pytest.fixture(scope="module")
def plant():
    return trained(line(1500, 0))


@pytest.fixture(scope="module")
def substation():
    """Of a site that has never seen a fault, trained with two that have."""
    return trained(relays(1500, 0), relays(1500, 1, FAULTS), relays(1500, 2, FAULTS))


def test_kinds_are_found_from_values_alone(plant, substation):
    assert plant.shared.kinds == {
        "sent": Kind.READING,
        "received": Kind.READING,
        "near": Kind.DEGREES,
        "far": Kind.DEGREES,
        "register": Kind.TOTAL,
        "breaker": Kind.FIXED,
    }
    kinds = substation.shared.kinds
    assert [kinds[name] for name in ("state", "sequence", "position")] == [
        "counter",
        "counter",
        "state",
    ]


def test_normal_readings_pass_though_angles_wrap_and_the_register_is_far_higher(plant):
    assert alerts(plant, line(5000, 7)) == {}


def test_a_spoofed_reading_within_its_range_is_told_with_the_true_value(plant):
    records = line(300, 1)
    true = records.numbers["received"][200]
    records.numbers["received"][200:230] -= 15
    found = alerts(plant, records)
    assert min(found) == 200
    said = next(text for text in found[200] if text.startswith("received"))
    read, expected = map(
        float, re.fullmatch(r"received read (.+); (.+) was expected", said).groups()
    )
    assert (read, expected) == (pytest.approx(true - 15, abs=0.1), pytest.approx(true, abs=3))


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("breaker", lambda v: v * 0, "breaker is 0, which it has never been"),
        ("far", lambda v: (v + 160) % 360 - 180, "the angle from near to far was -3"),
        ("register", lambda v: v[0] + (v - v[0]) * 0.3, "the step in register was"),
        ("sent", lambda v: v * np.nan, "no reading of sent for 50 records"),
        ("sent", lambda v: np.full(len(v), v[0]), "for 50 records; the longest in training was"),
    ],
)
def test_each_kind_of_signal_has_its_own_alert(plant, column, change, words):
    records = line(150, 2)
    records.numbers[column][100:] = change(records.numbers[column][100:])
    found = alerts(plant, records)
    assert 100 <= min(found) <= 112
    assert any(words in text for text in found[149])


def test_one_blank_cell_is_no_alert_and_a_blank_record_is(plant):
    records = line(200, 3)
    records.numbers["sent"][50] = np.nan
    for values in records.numbers.values():
        values[120] = np.nan
    assert list(alerts(plant, records)) == [120]


def test_a_real_fault_passes_only_at_a_site_that_learned_with_others(substation):
    records = relays(600, 9, (200, 400))
    assert alerts(substation, records) == {}
    assert {200, 400} <= set(alerts(trained(relays(1500, 0)), records))


def test_a_trip_with_right_counters_and_no_fault_current_is_forged(substation):
    records = relays(300, 9, (200,))
    records.numbers["current"][198:200] -= 4000
    assert alerts(substation, records) == {
        200: ["position changed to open with no disturbance in the readings to explain it"]
    }


def test_a_counter_out_of_step_is_told_in_its_own_numbers(substation):
    records = relays(300, 9)
    records.numbers["state"][200::2] = 15
    found = alerts(substation, records)
    assert list(found) == [200]
    assert found[200][0] == "state went from 1 to 15 with no change in position"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("source", "10.0.0.66", "10.0.0.66 has never had the MAC address aa:01"),
        ("source mac", "aa:02", "10.0.0.1 has never had the MAC address aa:02"),
        ("function", "write", "10.0.0.1 has never sent function write to 10.0.0.9"),
    ],
)
def test_the_baseline_names_what_is_new(substation, name, text, words):
    assert words in alerts(substation, with_word(relays(300, 9), name, 100, text))[100]


def test_a_flood_and_a_silence_are_alerts(substation):
    records = relays(900, 9)
    records.times[300:] = 300 + np.r_[np.arange(300) / 50, 6 + np.arange(300)]
    found = alerts(substation, records)
    assert 300 < min(found) < 350
    assert max(found) <= 601
    assert "the most in training was 6" in found[599][0]

    records = relays(400, 9)
    quiet = records[(records.times < 100) | (records.times % 2 == 0)]
    # Last heard at 99 s, and allowed three times 2 s and a gap of 10 s: the row at 116 s shows it.
    assert alerts(substation, quiet) == {
        108: ["nothing from 10.0.0.2 to 10.0.0.9 for 17 s; the longest silence in training was 2 s"]
    }


def test_a_device_that_keeps_finding_new_partners_does_not_blind_the_baseline():
    def traffic(seed):
        partners = np.random.default_rng(seed).integers(0, 10**6, 2000).astype(str)
        browsing = np.arange(2000) % 20 == 0
        ends = {
            "source": np.where(browsing, "office", "plc"),
            "target": np.where(browsing, partners, "hmi"),
        }
        return observed(np.arange(2000), ends, function=["read"] * 2000)

    later = with_word(traffic(1), "target", 501, "elsewhere")
    assert alerts(trained(traffic(0)), later) == {501: ["plc has never talked to elsewhere"]}


def test_sites_that_are_alike_learn_what_their_pooled_records_teach():
    parts = [line(1000, seed) for seed in range(4)]
    apart = agreement.agree(columns_of(parts[0]), [Period([part]) for part in parts], Budget())
    pooled = agreement.agree(columns_of(parts[0]), [Period(parts)], Budget())
    in_units = [model.process.spread * model.habits.deviation for model in (apart, pooled)]
    np.testing.assert_allclose(*in_units, rtol=0.1)


def test_no_site_adds_over_thrice_what_the_others_do():
    honest, liar = np.eye(2), np.diag([900.0, 1.0])
    # Equal weights: the others add 2/3 in each direction, so the liar adds 2 at most.
    merged = vouching.mean_of_moments([honest, liar, honest], [50, 50, 50])
    np.testing.assert_allclose(merged, np.diag([2 / 3 + 2, 1]), atol=1e-5)


def _wild(seed):
    random, records = np.random.default_rng(seed), relays(1500, seed)
    records.numbers["current"][:] = random.normal(1e6, 1e5, 1500)
    for name in ("state", "sequence"):
        records.numbers[name][:] = random.integers(0, 16, 1500)
    records.times[:] *= 1000
    return with_word(records, "position", random.random(1500) < 0.5, "ajar")


@pytest.mark.parametrize("lie", ["wild records", "noise", "a flipped byte"])
def test_one_lying_site_neither_blinds_the_model_nor_makes_it_cry_wolf(lie):
    honest = [Period([relays(1500, seed, FAULTS)]) for seed in range(3)]
    proposal, random = (
        agreement.first_proposal(columns_of(relays(9, 0)), Budget()),
        np.random.default_rng(0),
    )
    while not proposal.agreed:
        summaries = [agreement.summarise(proposal, period) for period in honest]
        false = bytearray(agreement.summarise(proposal, Period([_wild(0)])))
        if lie == "noise":
            false = bytearray(random.bytes(500))
        elif lie == "a flipped byte":
            false[-3] ^= 0x7F
        proposal = agreement.advance(proposal, [bytes(false), *summaries])
    model, records = TemporalModel(proposal.learned), relays(600, 9, (100, 300))
    records.numbers["state"][500::2] += 7
    records.numbers["current"][400] = 1e5
    assert {400, 500} <= set(found := alerts(model, records))
    assert not [row for row in found if row < 400]


def test_summaries_hold_no_address_and_do_not_grow_with_the_records(substation):
    sizes = []
    for count in (1500, 15_000):
        period = Period([relays(count, 0, FAULTS)])
        proposals = (
            agreement.Proposal(stage, substation.shared) for stage in range(agreement.AGREED)
        )
        sent = b"".join(agreement.summarise(proposal, period) for proposal in proposals)
        sizes.append(len(sent))
        for address in ("10.0.0.1", "10.0.0.9", "aa:01"):
            assert address.encode() not in sent + wire.pack(substation.shared)
            assert np.float64(hashed(address)).tobytes() not in sent
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize("a_day", [24, 200])
def test_false_incidents_keep_to_the_budget_and_use_it(a_day):
    def noisy(count, seed):
        values = np.random.default_rng(seed).standard_t(4, (3, count))
        return observed(np.arange(count) * 4, a=values[0], b=values[1], c=values[2])

    model, day = trained(noisy(60_000, 0), budget=Budget(a_day)), noisy(21_600, 1)
    assert a_day / 5 <= episodes(day.times[list(alerts(model, day))], 10) <= a_day


def test_a_rate_that_is_asked_for_counts_records():
    model = trained(line(10_000, 0), budget=Budget(false_alarm_rate=0.05))
    assert len(alerts(model, line(10_000, 1))) / 10_000 == pytest.approx(0.05, abs=0.015)


def test_the_default_budget_is_the_fewer_of_one_a_day_and_one_in_a_thousand():
    assert Budget().allowance(50_000, 2 * 86400) == 2
    assert Budget().allowance(500, 20 * 86400) == 0.5
    # Peaks of 9, 7 and 5. Three incidents allowed: two above the level, and one for chance.
    scores = np.zeros(1000)
    scores[[100, 101, 500, 900]] = 9, 8, 7, 5
    thresholds = budget.for_incidents({"signal": scores}, np.arange(1000.0), 10, 3 / 0.75)
    assert thresholds.levels == {"signal": 5}


def test_calibrating_on_a_period_with_hidden_attacks_still_catches_them(substation):
    def attacked(seed):
        records = relays(4000, seed)
        records.numbers["current"][1000:1040] += 4e4
        records.numbers["state"][2000::2] += 5
        return with_word(records, "function", slice(3000, 3006), "write")

    fitted = site.fit(
        replace(substation, site=None), Period([attacked(4)]), Budget(), {}, trained_on=False
    )
    assert {1000, 2000, 3000} <= set(alerts(fitted.model, attacked(5)))
    assert alerts(fitted.model, relays(4000, 6)) == {}
    assert "3 episodes look like attacks" in fitted.notes[-1]
    assert fitted.notes[-1].endswith(", 2001, 3001")


def test_a_short_period_says_how_much_more_it_needs():
    period = Period([line(1000, 0, step=60)])
    shared = agreement.agree(columns_of(period.sources[0]), [period], Budget())
    # Its last 200 minutes allow 0.139 false incidents, and one takes 7.2 times as long.
    (note,) = site.fit(TemporalModel(shared), period, Budget(), {}, trained_on=True).notes
    assert "about 6,200 more records (4.3 days)" in note
    assert agreement.agree(shared.columns, [Period([line(60, 0)])], Budget()) is None


def test_an_operator_counts_attacks_delays_and_grouped_false_alerts():
    times = np.arange(0.0, 43_201)
    raised = np.isin(times, [99, 400, 405, 420, 1030, 1040, 2011])
    attacks = [Event(100, 110, "early"), Event(1000, 1025, "late"), Event(1990, 2000, "missed")]
    scores = events.score(times, raised, attacks, 10, days=0.5)
    assert [attack.delay for attack in scores.attacks] == [0, 30, None]
    assert (scores.caught, scores.false_incidents, scores.false_incidents_a_day) == (2, 4, 8)


def test_among_hourly_records_a_run_of_alerts_that_touches_an_attack_is_true():
    hours = np.arange(48.0)
    raised, attack = np.isin(hours, [12, 13, 14, 15, 16, 30, 31]), (hours >= 10) & (hours <= 13)
    attacks = events.labelled_events(hours[attack] * 3600, np.full(4, "spoof"), 5400)
    scores = events.score(hours * 3600, raised, attacks, 5400, days=2)
    assert ([a.delay for a in scores.attacks], scores.false_incidents) == ([7200], 1)
