import numpy as np
import pytest

from clients import hosting, state
from clients.dispatch import respond
from gridids_flwr import wire
from gridids_flwr.detection import profile
from gridids_flwr.exchange.messages import GOSSIP_REQUEST, GossipRequest
from gridids_flwr.transport.grid import content_of
from strategies.gossip import GossipState
from tests.support import configured, flows, rounds, simulated, started

WALK = {"strategy": "random-walk", "rounds": 40}


def test_a_peers_result_depends_only_on_its_rows_and_its_inbox(tmp_path):
    for site in range(3):
        flows(seed=site).to_csv(tmp_path / f"{site}.csv", index=False)
    federation, sites = started(
        preset="own-data", data=tmp_path, strategy="epidemic", sites="", site_rows=""
    )
    federation.train_round(1)
    before = sites.states[0]
    inbox = wire.unpack(GossipState, federation.save()).inboxes[0]
    federation.train_round(2)
    for other in (1, 2):
        (tmp_path / f"{other}.csv").unlink()

    def alone(inbox):
        holding = hosting.own_holding(federation.config, 0, str(tmp_path / "0.csv"))
        site = hosting.site_for(federation.config, 0, holding)
        return respond(site, before, GOSSIP_REQUEST, content_of(GossipRequest(2, inbox))).state

    assert alone(inbox) == sites.states[0] != alone([])


def test_peers_reach_the_encoder_that_a_server_would():
    _, sites = started(strategy="epidemic", topology="ring", alpha=0.5)
    agreed = {wire.unpack(state.SiteState, packed).encoder for packed in sites.states.values()}
    assert agreed == {wire.pack(started(alpha=0.5)[0].encoder)}


@pytest.mark.parametrize(
    "keys",
    [{}, {"strategy": "epidemic"}, {"message_loss": 0.3, "stragglers": 0.2, "dropout": 0.2}],
    ids=str,
)
def test_regions_learn_and_come_together(keys):
    result = simulated(**WALK | keys)
    distances = [record.consensus for record in result.rounds if record.consensus]
    assert result.test.worst_site_accuracy > 0.92
    assert distances[-1] < 0.5 * max(distances)
    assert result.test.accuracy == pytest.approx(np.mean(result.test.sites))
    assert result.test.exported_accuracy == pytest.approx(result.test.sites[0])


def test_a_message_is_25_times_smaller_than_in_float32():
    signs, floats = (
        started(**WALK, codec=codec)[0].train_round(1).bytes.peer_to_peer
        for codec in ("sign", "float32")
    )
    assert 25 * signs < floats


def test_a_bad_region_is_withstood_and_named():
    result = simulated(**WALK | {"rounds": 60}, attackers=1)
    assert result.test.accuracy > 0.92 and result.distrusted == result.attackers


def test_algorithm_1_moves_every_weight_by_the_rate():
    federation, sites = started(
        strategy="random-walk", gossip_rule="vote", schedule="constant", learning_rate=0.001
    )
    steps = [wire.unpack(state.SiteState, sites.states[0]).peer.weights for _ in rounds(federation)]
    np.testing.assert_allclose(np.abs(np.diff(steps, axis=0)), 0.001, rtol=1e-3)


def test_the_threshold_lies_at_the_knee_of_the_sorted_errors():
    errors = np.r_[np.linspace(0.001, 0.01, 950), np.linspace(0.02, 1, 50)]
    counts = np.bincount(
        np.searchsorted(profile.ERROR_EDGES, errors), minlength=len(profile.ERROR_EDGES) + 1
    )
    assert profile.inflection(counts) == pytest.approx(0.01, rel=0.06)


def test_by_default_the_inflection_is_raised_until_it_flags_few_rows():
    counts = np.zeros(len(profile.ERROR_EDGES) + 1)
    counts[[100, 101, 200, 250, 300]] = 500, 400, 90, 6, 4
    learnt = profile.Profile([], counts.tolist(), [])
    for share, edge in ((1.0, 200), (0.005, 250)):
        threshold = profile.thresholds_for(
            learnt, configured(anomaly_share=share).thresholds
        ).novelty
        assert threshold == profile.ERROR_EDGES[edge]
