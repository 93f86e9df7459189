import json

import pytest
import yaml

from gridids_flwr.errors import InputError
from gridids_flwr.fleet.ledger import Ledger
from gridids_flwr.fleet.roster import Box
from tests.fleets import Fleet, example


def keys(fleet):
    return {path.parent.name: path.read_bytes() for path in fleet.folder.glob("*/key.pem")}


def test_each_box_gets_its_own_secret_and_no_other(tmp_path):
    fleet = Fleet(tmp_path, example("hierarchy"))
    assert len(set(keys(fleet).values())) == 8
    holders = [
        path
        for path in fleet.folder.rglob("*")
        if path.is_file() and b"PRIVATE KEY" in path.read_bytes()
    ]
    assert len(holders) == 8 and all(path.stat().st_mode & 0o077 == 0 for path in holders)
    services = yaml.safe_load((fleet.folder / "compose.yaml").read_text())["services"]
    for name in fleet.names:
        assert [volume["source"] for volume in services[name]["volumes"]] == [f"./{name}"]
        assert services[name]["read_only"] and not services[name]["user"].startswith("0:")


def test_a_meters_roster_names_no_other_meter_and_serves_no_other_box(tmp_path):
    folder = Fleet(tmp_path, example("hierarchy")).folder
    assert [m.name for m in Box.open(folder / "meter-3").roster.active("meter")] == ["meter-3"]
    (folder / "edge-south/fleet.json").write_bytes((folder / "meter-3/fleet.json").read_bytes())
    with pytest.raises(InputError, match="is meter-3's"):
        Box.open(folder / "edge-south")


def test_adding_renewing_and_revoking_leave_the_others_alone(tmp_path, gridids):
    fleet = Fleet(tmp_path, example("hierarchy"))
    before, edge = keys(fleet), Box.open(fleet.folder / "edge-north")
    run = edge.roster.run
    (fleet.folder / "meter-3/box.toml").write_text(edited := 'name = "meter-3"\nmax-epsilon = 1\n')
    fleet.file.write_text(
        fleet.file.read_text() + '[nodes.late]\nrole = "meter"\nparent = "edge-north"\n'
    )
    assert (
        gridids(
            "provision",
            fleet.file,
            "--out",
            fleet.folder,
            "--renew",
            "meter-1",
            "--revoke",
            "meter-2",
        ).status
        == 0
    )
    assert {name for name, key in keys(fleet).items() if before.get(name) != key} == {
        "late",
        "meter-1",
    }
    assert [(m.name, m.number) for m in edge.roster.active("meter")] == [
        ("meter-1", 0),
        ("meter-3", 2),
        ("meter-4", 3),
        ("late", 4),
    ]
    assert (
        Box.open(fleet.folder / "late").roster.run == run
        and (fleet.folder / "meter-3/box.toml").read_text() == edited
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("hierarchy", 'parent = "edge-south"', 'parent = "edge-sout"', "'edge-south'"),
        ("hierarchy", "[nodes.meter-1]", '[nodes."../x"]', "cannot be a name"),
        ("hierarchy", 'role = "cloud"', 'role = "cloud"\ndata = "x"', "holds no rows"),
        ("hierarchy", "deadline", "dedline", "dedline"),
        ("hierarchy", '"demo"', '"hfed-ids"', "needs data"),
        ("hierarchy", "deadline = 30", 'keys.strategy = "epidemic"', "epidemic"),
        ("gossip", 'role = "peer"', 'role = "peer"\nmax-epsilon = 3', "no privacy"),
        (
            "gossip",
            "deadline = 30",
            'nodes.lone = { role = "peer", address = "127.0.0.1:9" }',
            "not connected",
        ),
    ],
)
def test_a_bad_fleet_file_is_refused_and_nothing_is_written(
    tmp_path, refused, name, old, new, named
):
    (tmp_path / "fleet.toml").write_text(example(name).replace(old, new))
    line = refused("provision", tmp_path / "fleet.toml", "--out", tmp_path / "out")
    assert "fleet.toml" in line and named in line and not (tmp_path / "out").exists()


def booked(folder, text, done=0):
    text += example("gossip").replace('role = "peer"', 'role = "peer"\nmax-epsilon = 3')
    return Ledger(Box.open(Fleet(folder, text).folder / "region-1"), done=done)


def test_a_boxs_ceiling_holds_over_restarts_and_over_runs(tmp_path):
    booked(tmp_path, "keys.epsilon = 2\n").spend(7)
    assert booked(tmp_path, "keys.epsilon = 2\n").round == 7
    with pytest.raises(InputError, match="would make it 4"):
        booked(tmp_path, 'run = "second"\nkeys.epsilon = 2\n')
    assert booked(tmp_path, 'run = "third"\nkeys.epsilon = 1\n').round == 0


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"delta": 0.5}, r"at delta 1e-05, and this run would make it \d\d"),
        ({"epsilon": None}, "no privacy"),
        ({"attackers": 3, "placement": "spread"}, "no privacy"),
    ],
    ids=str,
)
def test_no_roster_gets_a_box_past_its_ceiling(tmp_path, keys, named):
    booked(tmp_path, "keys.epsilon = 1\n")
    folder = tmp_path / "fleet/region-4"
    roster = json.loads((folder / "fleet.json").read_text())
    (folder / "fleet.json").write_text(json.dumps(roster | {"config": roster["config"] | keys}))
    with pytest.raises(InputError, match=named):
        Ledger(Box.open(folder), done=0)
    assert not (folder / "privacy.json").exists()


def test_provision_prices_a_run_at_the_ceilings_delta(tmp_path):
    with pytest.raises(InputError, match="node region-1 allows epsilon 3 in all, at delta 1e-05"):
        booked(tmp_path, "keys.epsilon = 1\nkeys.delta = 0.5\n")
