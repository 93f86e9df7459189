"""No mishap gives a fleet a bad model, or hangs it. Every node here is a real process."""

import shutil
import sys
import time
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import yaml

from clients import hosting
from gridids_flwr import wire
from gridids_flwr.data.splitting.corpus import TEST
from gridids_flwr.detection import Detector
from gridids_flwr.fleet import certificates
from gridids_flwr.fleet.children import Poll
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.tls import Connection
from tests.fleets import Fleet, fleet_of, on_free_ports
from tests.support import flows, process, wait_for

SMALL = 'keys.options = "width=8,hidden=8,novelty_width=8"\n'
CLOUD = 'nodes.cloud = { role = "cloud", address = "127.0.0.1:1" }\n'


def meters(*names, **fields):
    extra = "".join(f', {key} = "{value}"' for key, value in fields.items())
    return "".join(
        f'nodes.{name} = {{ role = "meter"{extra.replace("NAME", name)} }}\n' for name in names
    )


def servers(role, *names, data=False):
    extra = ', data = "NAME.csv"' * data
    line = f'nodes.NAME = {{ role = "{role}", address = "127.0.0.1:1"{extra} }}\n'
    return "".join(line.replace("NAME", name) for name in names)


def fleet_with(folder, *parts):
    return fleet_of(folder, on_free_ports(SMALL + "".join(parts)))


def patched(line):
    """A command that runs `line` before GridIDS."""
    return sys.executable, "-c", f"{line}\nfrom gridids_flwr.cli.main import main\nmain()"


# Slow enough rounds that a test can act in mid-run.
UNHURRIED = patched(
    "import time\nfrom gridids_flwr.fleet.host import BoxHost as H\nshow = H.show\n"
    "H.show = lambda *a: (show(*a), time.sleep(0.15))"
)


@pytest.mark.parametrize("edges", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_cloud_that_loses_its_state_carries_on_from_its_children(tmp_path, edges):
    with fleet_with(tmp_path, CLOUD, servers("edge", "edge") * edges, meters("a", "b")) as fleet:
        fleet.start(command=UNHURRIED)
        fleet.reach("cloud", 15)
        fleet.kill("cloud")
        shutil.rmtree(fleet.folder / "cloud/state")
        fleet.start("cloud")
        fleet.finish()
    assert fleet.events("cloud", "recovered")[0]["round"] >= 15
    result = fleet.result("cloud")
    assert result["test"]["accuracy"] > 0.9 and not any(r["rejected"] for r in result["rounds"])
    assert (fleet.folder / "a/model.gridids").exists()


@pytest.mark.long
def test_a_cloud_stops_and_says_why_if_its_children_disagree(tmp_path):
    with fleet_with(tmp_path, CLOUD, meters("a", "b")) as fleet:
        fleet.start(command=UNHURRIED)
        fleet.reach("cloud", 5)
        fleet.kill("cloud", "b")
        for name in ("cloud", "b"):
            shutil.rmtree(fleet.folder / name / "state")
        fleet.start("cloud", "b")
        status, line = fleet.failure("cloud")
    assert status == 1 and "state is lost or old" in line and "Restore" in line
    assert not list(fleet.folder.glob("*/model.gridids"))


@pytest.mark.long
def test_a_box_keeps_its_model_when_the_new_one_is_clearly_worse(tmp_path, demo_run):
    ruined = "keys.rounds = 2\nkeys.attackers = 1\nkeys.defence = false\n"
    with fleet_with(tmp_path, ruined, CLOUD, meters("a", "b")) as fleet:
        shutil.copy(demo_run / "model.gridids", fleet.folder / "a")
        fleet.start()
        status, line = fleet.failure("a")
    assert status == 1 and "not installed: it is right on" in line
    assert (fleet.folder / "a/model.gridids").read_bytes() == (
        demo_run / "model.gridids"
    ).read_bytes()
    assert Detector.load(fleet.folder / "a/refused.gridids")


def odd_files(folder):
    flows(seed=0).to_csv(folder / "a.csv", index=False)
    flows(seed=1).drop(columns="Idle Mean").to_csv(folder / "b.csv", index=False)
    flows(seed=2).drop(columns=["Flow Byts/s", "State"]).to_csv(folder / "odd.csv", index=False)


@pytest.mark.parametrize("gossip", [False, True])
@pytest.mark.long
def test_a_box_with_other_columns_is_named_and_left_out(tmp_path, gossip):
    odd_files(tmp_path)
    names, reporter = ("a", "b", "odd"), "a" if gossip else "cloud"
    nodes = (
        servers("peer", *names, data=True) if gossip else CLOUD + meters(*names, data="NAME.csv")
    )
    with fleet_with(tmp_path, 'preset = "own-data"\nkeys.rounds = 12\n', nodes) as fleet:
        fleet.start()
        status, line = fleet.failure("odd")
        fleet.finish()
    assert status == 2 and "left out of the run: it lacks 2 of the 6 inputs" in line
    box, columns = fleet.events(reporter, "left-out")
    assert box["box"] == "odd" and columns["columns"]["Idle Mean"] == "only 1 of 2 sites have it"
    assert (
        not fleet.events(reporter, "deadline") and not (fleet.folder / "odd/model.gridids").exists()
    )
    assert {"Flow Byts/s", "State"} < set(
        Detector.load(fleet.folder / "b/model.gridids").encoder.columns
    )


@pytest.mark.long
def test_changed_data_is_logged_and_no_trained_row_is_scored(tmp_path):
    before = flows(500).assign(Label=lambda f: f["Label"].replace("Scan", "Flood"))
    before.to_csv(data := tmp_path / "a.csv", index=False)
    with fleet_with(
        tmp_path, 'preset = "own-data"\nkeys.rounds = 12\n', CLOUD, meters("a", data="a.csv")
    ) as fleet:
        fleet.start(command=UNHURRIED)
        fleet.reach("cloud", 2)
        fleet.kill("a")
        held = set(held_out_rows(fleet)["Flow ID"])
        added = flows(700, seed=1, labels=("Benign", "New"))[500:]
        pd.concat([before[50:], added]).to_csv(data, index=False)
        fleet.start("a")
        fleet.finish()
    assert fleet.events("a", "data-changed")[0]["new_rows"] == 200
    now = pd.read_csv(data)[mask_in_model(fleet.folder / "a/model.gridids")]
    assert set(now["Flow ID"]) & set(before["Flow ID"]) == held & set(before[50:]["Flow ID"])
    # A label that the encoder never saw is a miss, as in a simulation.
    scores = fleet.result("cloud")["test"]
    assert (
        scores["rows"] == len(now)
        and scores["classes"]["New"]["rows"] == sum(now["Label"] == "New") > 0
    )
    assert scores["classes"]["New"]["recall"] == 0


def held_out_rows(fleet):
    box = Box.open(fleet.folder / "a")
    return pd.read_csv(box.own.data)[
        hosting.own_holding(box.config, 0, box.own.data).corpus.use == TEST
    ]


def mask_in_model(path):
    (file,) = Detector.load(path).model.manifest.files
    return np.unpackbits(np.frombuffer(file.test_rows, np.uint8), count=file.rows).astype(bool)


@pytest.mark.long
def test_a_meter_that_is_added_in_mid_run_joins_with_no_restart(tmp_path):
    start = "keys.dropout = 0.01\n", CLOUD, servers("edge", "edge"), meters("a")
    with fleet_with(tmp_path, *start) as fleet:
        fleet.start(command=UNHURRIED)
        fleet.reach("cloud", 2)
        stale = (fleet.folder / "cloud/fleet.json").read_bytes()
        fleet.provision(fleet.file.read_text() + meters("new"))
        (fleet.folder / "cloud/fleet.json").write_bytes(stale)
        fleet.start("new")
        fleet.finish()
    assert fleet.result("cloud")["rounds"][-1]["sites"] == [0, 1]
    assert (fleet.folder / "new/model.gridids").exists()


def test_a_damaged_roster_is_logged_fails_health_and_changes_nothing(tmp_path):
    with fleet_with(tmp_path, CLOUD, meters("a", "b")) as fleet:
        fleet.start("cloud")
        wait_for(lambda: fleet.events("cloud", "started"))
        roster = fleet.folder / "cloud/fleet.json"
        good = roster.read_bytes()
        roster.write_bytes(good[:200])
        (event,) = wait_for(lambda: fleet.events("cloud", "unwell"))
        assert "fleet.json" in event["reason"] and "last good roster holds" in event["reason"]
        check = process("node", roster.parent, "--check")
        assert check.returncode == 1 and "fleet.json" in check.stderr
        poll = wire.pack(Poll(Box.open(fleet.folder / "a").roster.run))
        member = Box.open(fleet.folder / "a")
        assert wait_for(lambda: Connection(member, "cloud").call(poll, 20))
        roster.write_bytes(good)
        wait_for(lambda: fleet.events("cloud", "well"))
        assert process("node", roster.parent, "--check").returncode == 0


@pytest.mark.long
def test_only_the_first_round_waits_for_an_edge_with_no_live_meter(tmp_path):
    nodes = (
        CLOUD,
        servers("edge", "one", "two"),
        meters("a", parent="one"),
        meters("b", parent="two"),
    )
    with fleet_with(tmp_path, "deadline = 8\n", *nodes) as fleet:
        fleet.start(command=UNHURRIED)
        fleet.reach("cloud", 3)
        fleet.kill("b")
        fleet.finish()
    assert len(fleet.events("two", "deadline")) == 2  # and one to hand the model down
    assert sum(r["train_seconds"] > 4 for r in fleet.result("cloud")["rounds"][3:]) == 1


@pytest.mark.long
def test_a_late_peer_takes_the_model_of_those_that_stay_or_says_why_not(tmp_path):
    text = "keys.rounds = 5\njoin = 2\ndeadline = 3\n", servers("peer", "a", "b", "late")
    with fleet_with(tmp_path, *text) as fleet:
        fleet.start("late")
        status, line = fleet.failure("late")
        assert status == 1 and "no peer has answered" in line and "--stay" in line
        fleet.start("a", "b", options=["--stay"])
        wait_for(lambda: fleet.events("a", "finished") and fleet.events("b", "finished"))
        fleet.start("late")
        assert fleet.nodes["late"].wait(120) == 0
    assert fleet.events("late", "late") and not fleet.events("late", "round")
    verdicts = {Detector.load(fleet.folder / n / "model.gridids").model.litert for n in fleet.names}
    assert len(verdicts) == 2


@pytest.mark.long
def test_a_reply_over_the_limit_is_one_clear_error(tmp_path):
    with fleet_with(tmp_path, CLOUD, meters("a")) as fleet:
        fleet.start("cloud")
        fleet.start(
            "a", command=patched("from gridids_flwr.fleet import tls\ntls.MAX_MESSAGE_BYTES = 2000")
        )
        for name in ("a", "cloud"):
            status, line = fleet.failure(name)
            assert status == 1 and "this box's reply is" in line and "the limit is" in line


def reissue(fleet, name, monkeypatch, *, slack, days):
    """A certificate whose dates are off is all that a wrong clock comes to."""
    monkeypatch.setattr(certificates, "_CLOCK_SLACK", timedelta(days=slack))
    authority = certificates.Authority.load(fleet.folder / "authority")
    authority.issue(Box.open(fleet.folder / name).member, fleet.folder / name, days)


@pytest.mark.parametrize(("slack", "days"), [(-30, 365), (30, -1)], ids=["behind", "ahead"])
def test_a_box_whose_clock_is_wrong_is_told_so(tmp_path, monkeypatch, slack, days):
    with fleet_with(tmp_path, CLOUD, meters("a")) as fleet:
        reissue(fleet, "a", monkeypatch, slack=slack, days=days)
        fleet.start("a")
        status, line = fleet.failure("a")
    assert status == 2 and f"clock says {time.strftime('%Y', time.gmtime())}" in line


def test_a_handshake_that_fails_over_dates_names_the_clock(tmp_path, monkeypatch):
    with fleet_with(tmp_path, CLOUD, servers("edge", "edge"), meters("a")) as fleet:
        reissue(fleet, "cloud", monkeypatch, slack=-30, days=365)
        unaware = patched(
            "from gridids_flwr.fleet import certificates as c\nc.out_of_date = lambda *_: None"
        )
        fleet.start("cloud", command=unaware)  # its clock is right, and the edge's a month behind
        fleet.start("edge")
        wait_for(lambda: any("clock" in event for event in fleet.events("edge", "link")), 60)


def test_the_compose_file_publishes_the_port_that_a_container_listens_on(tmp_path):
    cloud = CLOUD.replace('"127.0.0.1:1"', '"cloud.example:7400", listen = "10.0.0.5:7500"')
    folder = Fleet(tmp_path, cloud + meters("0089")).folder
    text = (folder / "compose.yaml").read_text()
    service = yaml.safe_load(text)["services"]["cloud"]
    assert service["ports"] == ["7500:7500"] and '"0089":' in text
    assert service["networks"]["default"]["aliases"] == ["cloud.example"]
    assert Box.open(folder / "cloud", in_compose=True).listen_addresses == [
        "0.0.0.0:7400",
        "0.0.0.0:7500",
    ]
    assert Box.open(folder / "cloud").listen_addresses == ["10.0.0.5:7500"]
