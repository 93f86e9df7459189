import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord
from flwr.serverapp.strategy import FedAvg

from gridids_flwr import wire
from gridids_flwr.errors import RunError
from gridids_flwr.pattern import FLOWER_STRATEGIES
from tests.support import final_weights, rounds, simulated, started

ROUNDING = {"atol": 2e-6, "rtol": 0}


@pytest.mark.parametrize("tiers", [{"edges": 1}, {"edges": 6}, {"clusters": "1,2,3"}], ids=str)
def test_two_tiers_equal_flat_averaging(tiers):
    uneven = {"alpha": 2, "rounds": 1}
    np.testing.assert_allclose(
        final_weights(**uneven, **tiers), final_weights(**uneven, strategy="fedavg"), **ROUNDING
    )


def test_flowers_own_fedavg_runs_unchanged_over_the_site_grid():
    keys = {"strategy": "fedavg", "alpha": 2, "rounds": 1, "server_momentum": 0}
    federation, sites = started(**keys)
    settings = ConfigRecord({"encoder": wire.pack(federation.encoder)})
    result = FedAvg(fraction_evaluate=0).start(
        sites, ArrayRecord([federation.weights]), 1, train_config=settings
    )
    np.testing.assert_allclose(
        result.arrays.to_numpy_ndarrays()[0], final_weights(**keys), **ROUNDING
    )


@pytest.mark.parametrize(
    "keys", [{"codec": "sign", "keep_moments": True}, {"strategy": "random-walk"}], ids=str
)
def test_hosting_changes_nothing(keys):
    for hosts in (2, 5):
        np.testing.assert_array_equal(final_weights(hosts, **keys), final_weights(1, **keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"codec": "sign", "keep_moments": True, "dropout": 0.3, "edge_failure": 0.3},
        {"strategy": "epidemic", "message_loss": 0.2, "stragglers": 0.2},
        {"strategy": "FedAdam"},
        {"strategy": "FedAvgM", "options": "server_momentum=0.5"},
    ],
    ids=str,
)
def test_saved_state_is_all_the_state(keys):
    first, sites = started(rounds=5, **keys)
    first.train_round(1), first.train_round(2)
    second, new_sites = started(rounds=5, **keys)
    second.restore(first.save())
    new_sites.states = dict(sites.states)
    list(rounds(second, done=2))
    np.testing.assert_array_equal(second.finish().weights, final_weights(rounds=5, **keys))


@pytest.mark.parametrize("strategy", FLOWER_STRATEGIES)
def test_flowers_strategies_work_by_name(strategy):
    federation, _ = started(strategy=strategy, rounds=2)
    before = federation.weights
    assert [record.sites for record in rounds(federation)] == [list(range(6))] * 2
    assert np.abs(federation.weights - before).max() > 1e-5


def test_bytes_are_the_payloads_of_each_tier():
    federation, _ = started()
    size = 4 * len(federation.weights)
    sent = federation.train_round(1).bytes
    assert (sent.to_edge, sent.to_cloud, sent.down) == (6 * size, 3 * size, 9 * size)
    federation, _ = started(codec="sign")
    _, coded = federation.train_round(1), federation.train_round(2).bytes
    assert all(
        25 * getattr(coded, tier) < getattr(sent, tier) for tier in ("to_edge", "to_cloud", "down")
    )


def test_federating_beats_training_alone_on_skewed_sites():
    scores = {
        s: simulated(strategy=s, alpha=0.3, rounds=20).test.accuracy
        for s in ("central", "hierarchical", "isolated")
    }
    assert min(scores["central"], scores["hierarchical"]) > max(0.9, scores["isolated"] + 0.05)


@pytest.mark.parametrize("strategy", ["hierarchical", "FedAvg"])
@pytest.mark.parametrize(
    ("update", "reason"), [("site.honest() * float('nan')", "NaN"), ("site.honest()[:-1]", "shape")]
)
def test_an_unusable_update_is_left_out_and_reported(tmp_path, strategy, update, reason):
    (tmp_path / "bad.py").write_text(f"def send(site):\n    return {update}\n")
    federation, _ = started(strategy=strategy, attackers=1, attack=f"{tmp_path}/bad.py:send")
    record = federation.train_round(1)
    assert record.sites == [0, 1, 2, 3, 4] and reason in record.rejected[5]
    assert np.isfinite(federation.weights).all()


def test_a_run_that_no_update_reaches_fails():
    with pytest.raises(RunError, match="no site's update"):
        simulated(stragglers=0.999999)
