import json
import re
import shutil
import signal
import time
from http.client import HTTPConnection

import grpc
import numpy as np
import psutil
import pytest

import simulations
from gridids_flwr import wire
from gridids_flwr.detection import Detector
from gridids_flwr.exchange.messages import TRAIN_REQUEST, TrainRequest, Update
from gridids_flwr.fleet import provisioning, tls
from gridids_flwr.fleet.certificates import Authority
from gridids_flwr.fleet.children import Poll
from gridids_flwr.fleet.own_site import OwnSite
from gridids_flwr.fleet.peer_network import Envelope, TlsNetwork
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.transport.grid import Refusal, call
from tests.fleets import Fleet, example, fleet_of
from tests.support import flows, process, simulated, started, wait_for
from tests.test_run_command import assert_same_model, listeners


def with_own_files(folder, text):
    (folder / "sites").mkdir()
    for number in range(1, 5):
        flows(300 * number, number).to_csv(folder / "sites" / f"meter-{number}.csv", index=False)
    return re.sub(r"\[nodes\.(meter-\d)\]", r'\g<0>\ndata = "sites/\1.csv"', text).replace(
        '"demo"', '"own-data"'
    )


def test_the_hierarchy_gives_the_simulations_model_through_kills_of_every_role(tmp_path):
    text = with_own_files(
        tmp_path,
        example("hierarchy").replace("deadline = 30", 'deadline = 100\nkeys.codec = "int8"'),
    )
    with fleet_of(tmp_path, text) as fleet:
        (fleet.folder / "meter-1" / "model.gridids").write_text("the model before")
        fleet.start(*reversed(fleet.names))
        for number, name in ((3, "meter-2"), (12, "edge-south"), (22, "cloud")):
            fleet.reach("cloud", number)
            if name == "meter-2":
                meter = psutil.Process(fleet.nodes[name].pid)
                assert [c.laddr.port for c in meter.net_connections() if c.status == "LISTEN"] == [
                    fleet.events(name, "started")[0]["metrics_port"]
                ]
                assert listeners(psutil.Process(node.pid) for node in fleet.nodes.values()) == {
                    "127.0.0.1"
                }
            fleet.kill(name)
            fleet.start(name)
        fleet.finish()
    result = simulations.run(
        "own-data",
        data=tmp_path / "sites",
        codec="int8",
        engine="local",
        out=tmp_path / "simulated",
    )
    assert [record["sites"] for record in fleet.result("cloud")["rounds"]] == [[0, 1, 2, 3]] * 40
    assert fleet.result("cloud")["test"]["confusion"] == result.test.confusion
    for name in ("cloud", "edge-south", "meter-2"):
        assert_same_model(fleet.folder / name, tmp_path / "simulated")
    own = "evaluate", fleet.folder / "meter-2/model.gridids", tmp_path / "sites/meter-2.csv"
    assert 0 < json.loads(process(*own, "--json").stdout)["rows"] < 600 / 4  # only those held out
    assert [path.read_text() for path in (fleet.folder / "meter-1").glob("model-*")] == [
        "the model before"
    ]
    assert (
        Detector.load(fleet.folder / "meter-1/model.gridids")
        .score(flows().query("Label == 'Scan'"))["alert"]
        .all()
    )


@pytest.mark.long
def test_gossip_peers_finish_when_one_restarts_and_one_never_comes_back(tmp_path):
    text = (
        example("gossip")
        .replace('"demo-gossip"', '"demo"')
        .replace("deadline = 30", "deadline = 5\nround-seconds = 0.15")
    )
    with fleet_of(tmp_path, text) as fleet:
        fleet.start()
        fleet.reach("region-2", 10)
        fleet.kill("region-2")
        fleet.start("region-2")
        fleet.reach("region-4", 30)
        fleet.kill("region-4")
        fleet.finish()
    rounds = [event["round"] for event in fleet.events("region-2", "round")]
    assert len(rounds) == len(set(rounds)) >= 59
    assert min(fleet.result(name)["test"]["accuracy"] for name in fleet.names[:3]) > 0.8


def knock(box, target, request, *, certificate=True):
    """The status with which `target` answers a call made with `box`'s keys."""
    member = next(m for m in Box.open(target).roster.members if m.name == target.name)
    own = [(box / name).read_bytes() for name in ("key.pem", "cert.pem")] if certificate else []
    credentials = grpc.ssl_channel_credentials((target / "authority.pem").read_bytes(), *own)
    options = [
        ("grpc.ssl_target_name_override", member.identity),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    with grpc.secure_channel(member.address, credentials, options) as channel:
        try:
            channel.unary_unary(f"/{tls.SERVICE}/{tls.METHOD}")(request, timeout=20)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def test_strangers_and_bad_messages_are_refused_and_logged(tmp_path):
    (tmp_path / "other").mkdir()
    foreign = Fleet(tmp_path / "other", example("hierarchy")).folder / "edge-north"
    with fleet_of(tmp_path, example("hierarchy")) as fleet:
        cloud, edge = fleet.folder / "cloud", fleet.folder / "edge-north"
        fleet.start("cloud")
        port = wait_for(lambda: fleet.events("cloud", "started"))[0]["metrics_port"]
        poll = wire.pack(Poll(Box.open(edge).roster.run))
        wait_for(lambda: knock(edge, cloud, poll) == "OK")
        Authority.load(fleet.folder / "authority").issue(
            Box.open(edge).member, tmp_path / "expired", -0.5
        )
        shutil.copytree(fleet.folder / "edge-south", tmp_path / "stolen")
        provisioning.provision(
            fleet.file, fleet.folder, revoke=["edge-south"], renew=["edge-south"]
        )
        cases = [
            (edge, poll, False, "UNAVAILABLE"),
            (foreign, poll, True, "UNAVAILABLE"),
            (tmp_path / "expired", poll, True, "UNAVAILABLE"),
            (tmp_path / "stolen", poll, True, "PERMISSION_DENIED"),
            (fleet.folder / "meter-1", poll, True, "PERMISSION_DENIED"),
            (edge, b"\xc1 nonsense", True, "INVALID_ARGUMENT"),
            (edge, wire.pack(Poll("another run")), True, "INVALID_ARGUMENT"),
            (edge, bytes(tls.MAX_MESSAGE_BYTES + 1), True, "RESOURCE_EXHAUSTED"),
            (edge, wire.pack(Poll(Box.open(edge).roster.run, b"an old ticket", b"x")), True, "OK"),
        ]
        for box, request, certificate, status in cases:
            before = len(fleet.events("cloud", "refused"))
            assert knock(box, cloud, request, certificate=certificate) == status
            wait_for(lambda before=before: len(fleet.events("cloud", "refused")) > before, 10)
        assert knock(fleet.folder / "edge-south", cloud, poll) == "OK"

        metrics = HTTPConnection("127.0.0.1", port)
        metrics.request("GET", "/metrics")
        assert b'gridids_events_total{event="refused"}' in metrics.getresponse().read()
        assert process("node", cloud, "--check").returncode == 0
        fleet.nodes["cloud"].send_signal(signal.SIGTERM)
        fleet.finish()
        assert (
            fleet.events("cloud", "stopped") and process("node", cloud, "--check").returncode == 1
        )


def test_a_peer_takes_messages_only_from_its_links_and_only_once(tmp_path):
    fleet = Fleet(tmp_path, example("gossip"))
    box = Box.open(fleet.folder / "region-1")
    network = TlsNetwork(box, Store(box).state)
    envelope = wire.pack(Envelope(box.roster.run, 5, b"message"))
    statuses = [
        knock(fleet.folder / name, box.folder, envelope)
        for name in ("region-2", "region-2", "region-3")
    ]
    network.server.stop(0)
    assert statuses == ["OK", "INVALID_ARGUMENT", "PERMISSION_DENIED"]
    assert network.receive() == {0: [(1, b"message")]}


def test_a_restarted_private_meter_sends_the_same_bytes_again(tmp_path):
    fleet = Fleet(tmp_path, "keys.epsilon = 3\n" + example("hierarchy"))
    federation, _ = started(epsilon=3)
    order = TrainRequest(
        1,
        federation.encoder.hash,
        federation.weights.tobytes(),
        True,
        wire.pack(federation.encoder),
    )
    box = Box.open(fleet.folder / "meter-1")
    first, again = (
        next(call(OwnSite(box, Store(box)), TRAIN_REQUEST, {0: order}, Update))[1] for _ in range(2)
    )
    assert first.payload == again.payload and any(first.payload)
    shutil.rmtree(box.folder / "state")
    lost = next(call(OwnSite(box, Store(box)), TRAIN_REQUEST, {0: order}, Update))[1]
    assert isinstance(lost, Refusal)
    (booking,) = json.loads((box.folder / "privacy.json").read_text())["runs"]
    assert (booking["epsilon"], booking["round"]) == (3, 1)


@pytest.mark.long
def test_the_others_finish_when_a_meter_and_an_edge_never_come_back(tmp_path):
    with fleet_of(
        tmp_path, example("hierarchy").replace("deadline = 30", "deadline = 10\nkeys.rounds = 150")
    ) as fleet:
        fleet.start()
        for number, name in ((3, "meter-1"), (10, "edge-south")):
            fleet.reach("cloud", number)
            fleet.kill(name)
        fleet.finish()
    assert fleet.result("cloud")["rounds"][-1]["sites"] == [1, 2, 3]
    assert fleet.events("meter-4", "moving") and (fleet.folder / "meter-4/model.gridids").exists()


@pytest.mark.long
def test_a_link_that_is_cut_and_healed_and_memory_over_200_rounds(tmp_path):
    with fleet_of(
        tmp_path, example("hierarchy").replace("deadline = 30", "deadline = 8\nkeys.rounds = 400")
    ) as fleet:
        fleet.start()
        fleet.reach("cloud", 5)
        fleet.nodes["meter-3"].send_signal(signal.SIGSTOP)  # its connection stays open, and silent
        wait_for(lambda: any(event["sites"] == 3 for event in fleet.events("cloud", "round")))
        fleet.nodes["meter-3"].send_signal(signal.SIGCONT)
        memory = []
        for number in (100, 300):
            fleet.reach("cloud", number)
            memory.append(
                [psutil.Process(node.pid).memory_info().rss for node in fleet.nodes.values()]
            )
        fleet.finish()
    print(
        "MB at rounds 100 and 300:",
        dict(zip(fleet.names, (np.array(memory).T >> 20).tolist(), strict=True)),
    )
    assert np.max(memory) < 1 << 30 and np.diff(memory, axis=0).max() < 30 << 20
    assert fleet.result("cloud")["rounds"][-1]["sites"] == [0, 1, 2, 3]


@pytest.mark.long
def test_the_gossip_example_is_within_a_point_of_the_simulation(tmp_path, gridids):
    began = time.monotonic()
    with fleet_of(tmp_path, example("gossip")) as fleet:
        fleet.start()
        fleet.finish()
    scores = [fleet.result(name)["test"] for name in fleet.names]
    accuracy = np.average([s["accuracy"] for s in scores], weights=[s["rows"] for s in scores])
    expected = simulated(
        preset="demo-gossip", sites=4, topology="ring", rounds="", site_rows=""
    ).test.accuracy
    print(f"fleet {accuracy:.2%} in {time.monotonic() - began:.0f} s, simulation {expected:.2%}")
    assert accuracy > expected - 0.01
