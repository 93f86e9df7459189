"""The commands on captures, a pipe and a live interface. All the traffic is synthetic."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import simulations
from gridids_flwr.detection import Detector
from tests.captures import Conversation, goose, modbus, needs_tshark, pcap, polling
from tests.fleets import fleet_of, on_free_ports
from tests.support import GRIDIDS, ROOT, marked, process, wait_for

pytestmark = needs_tshark


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wire")
    (folder / "captures").mkdir()
    timed = polling(1500)
    for number in range(3):
        (folder / f"captures/{number}.pcap").write_bytes(pcap(timed[1000 * number :][:1000]))
    simulations.run(
        "own-data", data=folder / "captures", rounds=3, engine="local", out=folder / "run"
    )
    return folder / "run/model.gridids"


@pytest.fixture
def later(tmp_path):
    (tmp_path / "later.pcap").write_bytes(pcap(polling(200, seed=1, start=2000, attack_at=2100)))
    return tmp_path / "later.pcap"


def test_an_alert_speaks_modbus_and_its_filter_shows_its_frame(model, later, gridids):
    (alert,) = map(json.loads, gridids("detect", model, later).out.splitlines())
    facts = alert["unmapped"]
    assert facts["record"]["message"] == "modbus unit 1, write single register, address 10"
    assert facts["frames"] == [facts["row"]] == [203]
    shown = [
        "tshark",
        "-n",
        "-r",
        later,
        "-Y",
        facts["wireshark_filter"],
        "-T",
        "fields",
        "-e",
        "ip.src",
    ]
    assert subprocess.run(shown, capture_output=True, text=True).stdout == "192.0.2.66\n"
    for kind in ("eve", "cef"):
        assert "frame.time_epoch" in gridids("detect", model, later, "--format", kind).out


def test_a_spoofed_reading_is_named_with_the_value_that_was_expected(model, tmp_path, gridids):
    timed = polling(100, seed=2, start=2000)
    seconds, reply = timed[151]
    timed[151] = seconds, reply[:-2] + (int.from_bytes(reply[-2:]) + 90).to_bytes(2)
    (tmp_path / "spoofed.pcap").write_bytes(pcap(timed))
    (alert,) = map(json.loads, gridids("detect", model, tmp_path / "spoofed.pcap").out.splitlines())
    assert alert["unmapped"]["row"] == 152 and "holding register 1" in alert["finding_info"]["desc"]


def test_scores_have_one_line_a_frame_from_a_file_or_a_pipe(model, tmp_path):
    line = Conversation(1, 2, 502)
    frames = [line.request(modbus(n, 3, 10, 2)) for n in range(3)]
    frames.append(line.request(modbus(3, 3, 10, 2) + modbus(4, 5, 1, 0xFF00)))
    (path := tmp_path / "x.pcap").write_bytes(pcap(frames))
    scores = process("detect", model, path, "--format", "scores").stdout
    with path.open("rb") as pipe:
        assert process("detect", model, "-", "--format", "scores", stdin=pipe).stdout == scores
    assert [line.split(",")[0] for line in scores.split()] == ["row", "1", "2", "3", "4"]
    assert scores.split()[-1].startswith("4,1,")


def test_calibrate_evaluate_and_data_check_take_a_capture(model, later, tmp_path, gridids):
    (quiet := tmp_path / "quiet.pcap").write_bytes(pcap(polling(900, seed=3)))
    assert gridids("calibrate", model, quiet, "--out", tmp_path / "own").status == 0
    (tmp_path / "events.csv").write_text(
        "start,end,name\n2026-02-02T03:15:00Z,2026-02-02T03:15:01Z,write\n"
    )
    scored = gridids("evaluate", tmp_path / "own", later, "--events", tmp_path / "events.csv").out
    assert "Caught 1 of 1" in scored and "with 0 false" in scored
    inventory = gridids("data", "check", later).out
    assert "Devices (3)" in inventory and "192.0.2.66 > 192.0.2.2: 1 message" in inventory
    assert (
        "read holding registers, write single register" in inventory
        and "Not decoded: 0.00%" in inventory
    )


def test_a_cut_capture_is_judged_up_to_the_cut_and_a_malformed_frame_is_an_alert(
    model, tmp_path, gridids
):
    frames = [*polling(5), (5, goose(b"relay", 1, 1, 0, 0)[:-9]), *polling(5, start=6)]
    (tmp_path / "cut.pcap").write_bytes(pcap(frames)[:-7])
    outcome = gridids("detect", model, tmp_path / "cut.pcap", "--format", "scores")
    assert (
        outcome.status == 0
        and "cut off after frame 20" in outcome.err
        and "frame 11 is malformed" in outcome.err
    )
    assert len(outcome.out.split()) == 21 and outcome.out.split()[11].startswith("11,1,unreadable")


def test_text_from_a_packet_stays_text(model, tmp_path, gridids):
    (tmp_path / "text.pcap").write_bytes(
        pcap([*polling(3), (3, goose(b'a\x1b[2J\n"|=\t\x1f\xff<b>', 1, 1, 0, 0))])
    )
    for kind in ("ocsf", "eve", "cef"):
        (line,) = gridids(
            "detect", model, tmp_path / "text.pcap", "--format", kind
        ).out.splitlines()
        assert line.isprintable() and (kind == "cef" or json.loads(line))
    assert all(
        map(str.isprintable, gridids("data", "check", tmp_path / "text.pcap").out.split("\n"))
    )


def test_bad_input_gets_one_line(model, later, tmp_path, refused, monkeypatch, flow_run):
    for name, content, named in (
        ("empty.pcap", b"", "holds no packets"),
        ("header.pcap", pcap([]), "holds no packets"),
        ("notes.pcap", b"a,b\n1,2\n", "not a pcap or pcapng capture"),
    ):
        (tmp_path / name).write_bytes(content)
        assert f"{name}: " in (line := refused("detect", model, tmp_path / name)) and named in line
    assert "unknown interface 'TCP@127.0.0.1'" in refused(
        "detect", model, "--interface", "TCP@127.0.0.1"
    )
    assert "trained on a table" in refused("detect", flow_run / "run/model.gridids", later)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install tshark" in refused("detect", model, later)


REPLAY = """
import socket, sys
from tests.captures import Conversation, modbus
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
    wire.bind(("sender", 0))
    wire.send(Conversation(66, 2, 502).request(modbus(1, 6, 10, 999)))
"""
own_network = pytest.mark.skipif(
    os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2"
)


@own_network
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_live_interface_alerts_sends_nothing_and_leaves_nothing(model, tmp_path, ending):
    link = (
        "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6; "
        "ip link add mirror type veth peer sender "
        '&& ip link set mirror up && ip link set sender up && exec "$@"'
    )
    out, err = tmp_path / "out", tmp_path / "err"
    with marked() as (environment, alive), out.open("w") as alerts, err.open("w") as notes:
        command = [
            "unshare",
            "--net",
            "sh",
            "-c",
            link,
            "sh",
            GRIDIDS,
            "detect",
            model,
            "--interface",
            "mirror",
        ]
        watcher = subprocess.Popen(command, stdout=alerts, stderr=notes, env=environment)
        wait_for(lambda: "listening on mirror" in err.read_text(), 60)
        inside = ["nsenter", f"--net=/proc/{watcher.pid}/ns/net"]
        subprocess.run([*inside, sys.executable, "-c", REPLAY], cwd=ROOT, check=True)
        assert "write single register" in wait_for(out.read_text, 60)
        (mirror,) = json.loads(
            subprocess.check_output([*inside, "ip", "-j", "-s", "link", "show", "mirror"])
        )
        assert mirror["stats64"]["tx"]["packets"] == 0
        watcher.send_signal(ending)
        assert watcher.wait(30) == (0 if ending == signal.SIGTERM else -ending)
        wait_for(lambda: not alive(), 20)
    assert ending == signal.SIGKILL or "1 packets captured, 0 dropped" in err.read_text()


@own_network
def test_capturing_without_the_right_says_how_to_get_it(model):
    powerless = ["unshare", "--net", "setpriv", "--bounding-set=-net_raw,-net_admin"]
    run = subprocess.run(
        [*powerless, GRIDIDS, "detect", model, "--interface", "lo"],
        capture_output=True,
        text=True,
        timeout=60,
    )
    (line,) = run.stderr.splitlines()
    assert run.returncode == 2 and "no permission to capture" in line


@pytest.mark.long
def test_boxes_train_on_their_own_captures_although_their_points_differ(tmp_path, later, gridids):
    (tmp_path / "a.pcap").write_bytes(pcap(polling(900)))
    (tmp_path / "b").mkdir()
    (tmp_path / "b/1.pcap").write_bytes(
        pcap([goose(b"relay", 1, n, 1, 400 + n % 7) for n in range(1500)])
    )
    text = """preset = "own-data"
    keys.rounds = 3
    nodes.cloud = { role = "cloud", address = "127.0.0.1:1" }
    nodes.a = { role = "meter", data = "a.pcap" }
    nodes.b = { role = "meter", data = "b" }"""
    with fleet_of(tmp_path, on_free_ports(text)) as fleet:
        fleet.start()
        fleet.finish()
    own = fleet.folder / "a/model.gridids"
    assert {"holding register 10", "relay float 1"} < set(Detector.load(own).inputs)
    (alert,) = gridids("detect", own, later).out.splitlines()
    assert "192.0.2.66" in alert
