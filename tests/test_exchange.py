from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from clients.gossip import majority_signs
from clients.peer_messages import PeerMessage
from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.errors import InputError
from gridids_flwr.exchange import rules, topology
from gridids_flwr.exchange.codecs import CODECS, INT8, SIGN
from gridids_flwr.exchange.links import Changes, Inbound, Outbound
from gridids_flwr.exchange.messages import Participation, TrainedModel, Update

vectors = arrays(np.float32, st.integers(1, 700), elements=st.floats(-100, 100, width=32))


def test_signs_carry_the_mean_size():
    vector = np.array([1, -3, 2, -2], np.float32)
    payload, residual = SIGN.send(vector, None)
    assert SIGN.decode(payload, 4).tolist() == [2, -2, 2, -2]
    assert residual.tolist() == [-1, -1, 0, 0]
    assert 4 * 20_000 / SIGN.length(20_000) > 27


def test_a_residual_never_makes_an_honest_update_too_long():
    vector = np.array([1, -3, 2, -2], np.float32)
    payload, residual = SIGN.send(vector, 3 * vector, longest=2.01 * 18**0.5)
    assert SIGN.decode(payload, 4).tolist() == [4, -4, 4, -4]
    assert residual.tolist() == [0, -8, 4, -4]


@given(vectors)
def test_int8_is_within_half_a_step(vector):
    assert (
        np.abs(INT8.decode(INT8.encode(vector), len(vector)) - vector).max()
        <= np.abs(vector).max() / 253 + 1e-30
    )


@given(vectors, st.sampled_from(["int8", "sign"]))
def test_error_feedback_loses_nothing(vector, name):
    codec, residual, received = CODECS[name], None, 0
    for _ in range(5):
        payload, residual = codec.send(vector, residual)
        received += codec.decode(payload, len(vector))
    np.testing.assert_allclose(received + residual, 5 * vector, atol=1e-2)


@pytest.mark.parametrize("name", ["float32", "int8", "sign"])
def test_nan_and_wrong_shapes_are_refused(name):
    payload, _ = CODECS[name].send(np.array([1, np.nan], np.float32), None)
    for size, reason in ((2, "NaN"), (900, "wrong shape")):
        with pytest.raises(wire.MalformedError, match=reason):
            CODECS[name].decode(payload, size)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mean", [14.95, 0]),
        ("median", [3, 0]),
        ("trimmed-mean", [3, 0]),
        ("krum", [3, 0]),
        ("norm-clip", [2.1, 0]),
    ],
)
def test_rules_on_paper_values(name, expected):
    updates = np.array([[1.0, 0], [2, 0], [3, 0], [3.5, 0], [130.5, 0]])
    rows = np.array([3.0, 3, 1, 2, 1])
    # Mean: (3 + 6 + 3 + 7 + 130.5) / 10 = 14.95. Clipped to 3: (3 + 6 + 3 + 6 + 3) / 10.
    np.testing.assert_allclose(rules.RULES[name](updates, rows), expected)


@given(
    arrays(np.float64, (7, 3), elements=st.floats(-1, 1)),
    st.sampled_from(["median", "trimmed-mean", "krum"]),
)
def test_three_of_seven_cannot_drag_a_robust_rule_far(updates, name):
    updates[:3] = 1e6
    assert np.abs(rules.RULES[name](updates, np.ones(7))).max() <= 1


def test_the_screen_goes_by_length_given_rows_and_labels():
    lengths, even, all_labelled = np.array([1.0, 1, 2, 5]), np.full(4, 100), np.ones(4)
    assert rules.allowed_lengths(lengths, even, all_labelled).tolist() == [2.5] * 4
    assert rules.allowed_lengths(lengths, np.array([100, 100, 100, 2500]), all_labelled)[3] == 12.5
    assert rules.allowed_lengths(lengths, even, np.array([0, 0, 0, 1]))[3] == 12.5


def test_algorithm_1_votes_centres_and_signs():
    # The gradient counts (1.5, 0.5, -0.5, -1.5); with the vote, (0.5, 1.5, 0.5, -0.5), of mean 0.5.
    signs = majority_signs(np.array([3.0, 1, -1, -3]), [np.array([-1, 1, 1, 1])])
    assert signs.tolist() == [-1, 1, -1, -1]


@given(st.lists(st.sampled_from(["arrives", "lost", "twice", "late"]), max_size=30))
def test_a_link_mends_after_any_losses_repeats_and_delays(fates):
    random, initial = np.random.default_rng(0), np.zeros(40, np.float32)
    sender, receiver, delayed = Outbound(), Inbound(), []

    def deliver(changes):
        if not receiver.is_stale(changes) and not receiver.receive(changes, initial, SIGN):
            sender.resend_after = receiver.received

    for fate in [*fates, "arrives", "arrives"]:
        changes = sender.send(random.normal(size=40).astype(np.float32), initial, SIGN)
        for arriving in {"arrives": [changes, *delayed], "twice": [changes] * 2}.get(fate, []):
            deliver(arriving)
        delayed = [changes] if fate == "late" else []
    np.testing.assert_array_equal(receiver.copy, sender.copy)


def test_topologies(tmp_path):
    def peers(**keys):
        return topology.peer_lists(
            Config.from_keys({"strategy": "epidemic", "sites": 8}).with_keys(**keys).gossip
        )

    assert peers(topology="ring", radius=2)[0] == [1, 2, 6, 7]
    assert {len(links) for links in peers()} == {3}
    assert peers(topology="complete", strategy="random-walk")[7] == [0, 1, 3]
    (tmp_path / "links").write_bytes(
        b"\xef\xbb\xbfOur links\r\nfrom;to\r\n0;1\r\n;\r\n1;2 # spare\r\n"
    )
    assert peers(topology=str(tmp_path / "links"), sites=3) == [[1], [0, 2], [1]]
    with pytest.raises(InputError, match="not connected; region 3"):
        peers(topology=str(tmp_path / "links"), sites=4)
    with pytest.raises(InputError, match="line 5"):
        peers(topology=str(tmp_path / "links"), sites=2)


def test_attackers_are_spread_or_clustered():
    assert topology.attackers(Config.from_keys({"attackers": 3}).attack) == {3, 6, 9}
    assert topology.attackers(
        Config.from_keys({"attackers": 3, "placement": "cluster"}).attack
    ) == {7, 8, 9}


@given(
    st.sampled_from(
        [
            Update(1, "h", b"xy", 3, 1, Participation([1])),
            TrainedModel(b"e", np.ones(3, np.float32)),
            PeerMessage((1, 2, "h"), changes=Changes(1, [b"x"])),
        ]
    ),
    st.integers(0, 90),
    st.binary(min_size=1, max_size=6),
)
def test_a_damaged_message_is_refused_or_has_its_type(record, at, junk):
    packed = wire.pack(record)
    with suppress(wire.MalformedError):
        assert type(
            wire.unpack(type(record), packed[:at] + junk + packed[at + len(junk) :])
        ) is type(record)


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2 # a comment\n",
        "a,b,note\n0,1,by fibre\n1,2,\n",
        "Links of 2026\r\nfrom;to\r\n0;1\r\n\r\n1;2\r\n",
        "0.0,1.0\n1e0,2.00\n",
    ],
)
def test_an_edge_list_as_people_save_it(tmp_path, text):
    (tmp_path / "links").write_text(text)
    assert topology.read_edge_list(tmp_path / "links", 3) == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n/a,1\n1,2\n", "line 1"),
        ("#REF!,1\n1,2\n", "line 1"),
        ("about 0,1\n1,2\n", "line 1"),
        ("0 1 2\n", "line 1"),
        ("0,1\n1,3\n", "line 2"),
        ("a,b\n", "no links"),
    ],
)
def test_a_bad_edge_list_is_refused(tmp_path, text, cause):
    (tmp_path / "links").write_text(text)
    with pytest.raises(InputError, match=cause):
        topology.read_edge_list(tmp_path / "links", 3)
