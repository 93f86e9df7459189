from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clients import attacks
from gridids_flwr import wire
from gridids_flwr.arrays import seeded
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement, histograms, pca
from gridids_flwr.data.encoding.encoder import Category, Encoder, Number
from gridids_flwr.data.reading.block import unbroken
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.sets import demo_pmu, own_table
from tests.support import flows

TABLE = Config.from_keys({"dataset": "table"}).encoding


def rows_of(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return own_table.records(unbroken(table, 1), TABLE.data.columns)


def agree(sites, config=TABLE, lie=lambda summary: summary):
    proposal = agreement.first_proposal(config)
    while not proposal.agreed:
        first, *others = (agreement.summarise(proposal, rows, config) for rows in sites)
        proposal = agreement.advance(proposal, [lie(first), *others], config)
    return proposal.encoder


def test_a_row_is_encoded_as_on_paper():
    number = Number("x", 2, (0.0, 10.0, 110.0), flag_missing=True, flag_infinite=True)
    encoder = Encoder(
        numbers=(number,), categories=(Category("port", ("502", "80")),), classes=(), normal=()
    )
    table = pa.table(
        {"PORT": ["80.0", " 502", "7", "80", "80"], " X": ["5", "60", "", "Infinity", "220"]}
    )
    encoded, unreadable = encoder.encode_table(table)
    np.testing.assert_allclose(
        encoded.numbers, [[0.25, 0, 0], [0.75, 0, 0], [0.5, 1, 0], [2, 0, 1], [1.25, 0, 0]]
    )
    assert encoded.codes.ravel().tolist() == [2, 1, 0, 2, 2]
    assert not unreadable.any()


def test_knots_resolve_values_that_differ_from_the_fourth_digit_on():
    volts = np.random.default_rng(0).normal(131_000, 20, 4000).astype(np.float32)
    sites = [Records(pa.table({"v": part}), pa.array([""] * 1000)) for part in np.split(volts, 4)]
    (number,) = agree(sites).numbers
    shares = np.histogram(volts, number.knots)[0] / len(volts)
    np.testing.assert_allclose(shares, 1 / number.bins, atol=0.03)


def test_a_summary_does_not_grow_with_the_rows_and_holds_no_rare_word():
    small, large = (
        flows(count).assign(State=["secret"] + ["SF"] * (count - 1)) for count in (100, 10_000)
    )
    first = agreement.first_proposal(TABLE)
    survey = agreement.summarise(first, rows_of(small), TABLE)
    assert b"secret" not in survey and b"192.0.2" not in survey
    counting = agreement.advance(first, [survey], TABLE)
    summaries = (agreement.summarise(counting, rows_of(frame), TABLE) for frame in (small, large))
    assert len({wire.unpack(histograms.Sums, summary).values.shape for summary in summaries}) == 1


def false_summary(summary):
    return attacks.false_summary(summary, seeded(0, "lie"))


def test_one_false_summary_leaves_knots_between_the_classes():
    sites = [rows_of(flows(seed=seed)) for seed in range(5)]
    numbers = {number.name: number for number in agree(sites, lie=false_summary).numbers}
    frame = flows(seed=9)
    for name in ("Flow Byts/s", "Tot Fwd Pkts"):
        by_bin = pd.crosstab(np.digitize(frame[name], numbers[name].knots), frame["Label"])
        assert by_bin.max(axis=1).sum() > 0.97 * len(frame)


def test_one_false_summary_barely_moves_the_quantiles():
    sites = [rows_of(flows(seed=seed).assign(Label="")) for seed in range(5)]
    rows = rows_of(flows(seed=9))
    lied_to = agree(sites, lie=false_summary)
    undefended = agree(sites, replace(TABLE, defence=False), false_summary)
    spreads = [
        e.encode(rows).numbers[:, : len(e.numbers)].std(axis=0).mean()
        for e in (agree(sites), lied_to, undefended)
    ]
    # One site in five has a fifth of the say over the knots, so 0.8 is the most that can remain.
    assert spreads[1] > 0.75 * spreads[0] > 3 * spreads[2]


def test_the_guard_holds_each_bin_to_thrice_its_second_count():
    tally = histograms.Tally()
    for counts in ([10, 0], [20, 0], [900, 500]):
        tally.add(np.array(counts))
    assert tally.guarded().tolist() == [10 + 20 + 62, 2]


def test_sites_agree_whatever_their_columns_order_and_classes():
    first = flows(labels=("Benign", "Flood")).assign(attack_cat="x", Counter=range(600))
    second = (
        flows(seed=1, labels=("BENIGN", "Scan"))
        .assign(attack_cat="y", Counter=range(600))
        .iloc[:, ::-1]
    )
    unlabelled = flows(seed=2).assign(Label="", attack_cat="", Counter=range(600))
    second.columns = [name if name == "Label" else f" {name.upper()}" for name in second.columns]
    encoder = agree([rows_of(frame) for frame in (first, second, unlabelled)])
    assert (encoder.classes, encoder.normal) == (("Benign", "Flood", "Scan"), ("Benign",))
    assert [category.name for category in encoder.categories] == ["Dst Port", "State"]
    assert set(encoder.left_out) == {
        "Flow ID",
        "Src IP",
        "Src Port",
        "Dst IP",
        "Timestamp",
        "attack_cat",
        "Counter",
    }
    assert not encoder.presumed_normal(encoder.encode(rows_of(unlabelled)).labels).any()


def test_an_open_line_is_flagged_and_never_a_gap():
    rows = demo_pmu.generate(500, seeded(0, "pmu"))
    encoder = agreement.agree_alone(rows, Config.from_keys({"dataset": "demo-pmu"}).encoding)
    numbers, open_line = encoder.encode(rows).numbers, np.isinf(rows.table["R1-PA:Z"].to_numpy())
    flag = max(position for position, (name, _) in enumerate(encoder.inputs) if name == "R1-PA:Z")
    assert open_line.any() and np.isfinite(numbers).all()
    np.testing.assert_array_equal(numbers[:, flag], open_line)


def test_summed_moments_give_the_pooled_principal_axis():
    # The points lie on y = 2x, so the axis is (1, 2) over the root of 5.
    first, second = np.array([[0.0, 0], [1, 2]]), np.array([[2.0, 4], [5, 10]])
    axes = pca.principal_axes(pca.moments(first) + pca.moments(second))
    np.testing.assert_allclose(np.array(axes.matrix)[:, 0], np.array([1, 2]) / 5**0.5, atol=1e-5)
    assert axes.offset[0] == pytest.approx(-(2 + 2 * 4) / 5**0.5, abs=1e-5)


def test_a_gap_is_filled_from_the_five_nearest_rows():
    values = np.array([[0, 1, 2, 3, 4, 5, 100], [np.nan, 10, 20, 30, 40, 50, 9000]], np.float32)
    assert pca.impute(values)[1, 0] == 30


def test_the_encoder_keeps_its_hash_on_the_wire():
    encoder = agree([rows_of(flows())])
    assert wire.unpack(Encoder, wire.pack(encoder)).hash == encoder.hash
