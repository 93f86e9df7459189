import numpy as np
import pytest

from gridids_flwr.exchange import faults
from gridids_flwr.exchange.settings import ATTACKS
from tests.support import configured, final_weights, flows, rounds, simulated, started

TEN = {"sites": 10, "rounds": 10}


def test_the_defence_changes_nothing_in_a_clean_run():
    federation, _ = started(**TEN)
    assert not any(record.distrusted for record in rounds(federation))


@pytest.mark.parametrize(
    "keys", [{}, {"strategy": "fedavg"}, {"attackers": 2, "placement": "cluster"}], ids=str
)
def test_sign_flippers_are_withstood_and_named_by_default(keys):
    keys = TEN | {"attackers": 1} | keys
    result = simulated(**keys)
    assert result.test.accuracy > 0.93 and set(result.attackers) <= set(result.distrusted) <= {
        7,
        8,
        9,
    }


def test_without_the_defence_they_win():
    assert simulated(**TEN, attackers=3, defence=False).test.accuracy < 0.7


@pytest.mark.parametrize("rule", ["median", "trimmed-mean", "krum", "norm-clip"])
def test_each_rule_withstands_a_sign_flipper_alone(rule):
    assert simulated(**TEN, attackers=1, defence=False, aggregate=rule).test.accuracy > 0.85


@pytest.mark.parametrize("attack", ATTACKS)
def test_each_attack_reaches_an_undefended_model(attack):
    keys = {"rounds": 1, "defence": False}
    clean, attacked = final_weights(**keys), final_weights(**keys, attackers=2, attack=attack)
    assert clean.shape != attacked.shape or np.abs(clean - attacked).max() > 1e-3


def test_a_backdoor_reports_its_success():
    keys = TEN | {"attack": "backdoor", "options": "target=dos", "defence": False}
    assert (
        simulated(**keys, attackers=0).test.backdoor_success
        < 0.15
        < 0.6
        < simulated(**keys, attackers=5).test.backdoor_success
    )


def test_a_site_with_only_a_rare_class_is_no_attacker(tmp_path):
    for site in range(4):
        flows(seed=site).to_csv(tmp_path / f"{site}.csv", index=False)
    rare = flows(400, 9, ("Benign", "Flood", "Scan", "Rare"))
    rare[rare["Label"] == "Rare"].to_csv(tmp_path / "4.csv", index=False)
    result = simulated(
        preset="own-data", data=tmp_path, strategy="fedavg", sites="", rounds="", site_rows=""
    )
    assert not result.distrusted and result.test.classes["Rare"].recall > 0.9


def test_absent_and_late_sites_are_not_counted():
    keys = {"dropout": 0.3, "stragglers": 0.3, "participation": 0.8, "codec": "int8", "rounds": 6}
    federation, _ = started(**keys)
    for record in rounds(federation):
        absent, late = (
            draw(configured(**keys).faults, record.round) for draw in (faults.absent, faults.late)
        )
        assert record.sites == sorted(set(range(6)) - absent - late)
        assert record.late == sorted(late - absent)


def test_a_failed_edges_meters_move_to_another():
    federation, _ = started(edge_failure=0.5, rounds=6, codec="sign")
    records = list(rounds(federation))
    assert all(record.sites == list(range(6)) for record in records)
    assert len({record.bytes.to_cloud for record in records}) > 1
