"""`gridids run` and `flwr run` as real processes, on Ray."""

import ipaddress
import json
import re
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from unittest import mock

import numpy as np
import psutil
import pytest

import simulations
from gridids_flwr.models.export import load_keras
from simulations.folder import CHECKPOINT, Checkpoint
from simulations.progress import Progress
from tests.support import (
    GRIDIDS,
    ROOT,
    SMALL,
    flags,
    flows,
    marked,
    own_superlink,
    process,
    wait_for,
)

ON_RAY = flags({key: value for key, value in SMALL.items() if key not in ("preset", "engine")})


def assert_same_model(first, second):
    for ours, theirs in zip(
        *(load_keras(run / "model.gridids").get_weights() for run in (first, second)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def traced(log, command):
    return [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,sendto,sendmmsg",
        "-o",
        log,
        *command,
    ]


def assert_loopback_only(log):
    calls = [line for line in log.read_text().splitlines() if "AF_INET" in line]
    assert not [line for line in calls if "htons(53)" in line], "a name was looked up"
    for line in calls:
        address = ipaddress.ip_address(
            re.search(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', line)[1]
        )
        # Binding port 0 without listening is how Ray picks a free port.
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback or (
            "bind(" in line and "htons(0)" in line
        ), line


def listeners(processes):
    found = set()
    for candidate in processes:
        with suppress(psutil.NoSuchProcess):
            listening = (c for c in candidate.net_connections() if c.status == "LISTEN")
            found |= {c.laddr.ip.removeprefix("::ffff:") for c in listening}
    return found


def test_two_runs_at_once_on_ray_equal_the_local_engine_and_leave_nothing(tmp_path, demo_run):
    with marked() as (environment, alive):
        runs = [
            subprocess.Popen(
                [GRIDIDS, "run", *ON_RAY, "--supernodes", count, "--out", tmp_path / count],
                env=environment,
                stdout=subprocess.PIPE,
                text=True,
            )
            for count in ("2", "5")
        ]
        outputs = [run.communicate(timeout=300)[0] for run in runs]
        assert [run.returncode for run in runs] == [0, 0] and not alive()
    assert all("round 3/3" in output and "synthetic" in output for output in outputs)
    for count in ("2", "5"):
        assert_same_model(tmp_path / count, demo_run)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_command_calls_out(tmp_path, demo_run):
    model, rows = demo_run / "model.gridids", tmp_path / "rows.csv"
    commands = [
        [
            "compare",
            *ON_RAY,
            "--vary",
            "strategy=fedavg",
            "--seeds",
            "1",
            "--out",
            tmp_path / "compare",
        ],
        ["data", "generate", "demo-meters", "--out", rows],
        ["data", "check", rows],
        ["detect", model, rows],
        ["evaluate", model, rows],
        ["calibrate", model, rows, "--out", tmp_path / "calibrated"],
        ["provision", ROOT / "docker/gossip-fleet.toml", "--out", tmp_path / "fleet"],
    ]
    for command in commands:
        subprocess.run(
            traced(tmp_path / "calls", [GRIDIDS, *command]),
            check=True,
            stdout=subprocess.DEVNULL,
            timeout=300,
        )
        assert_loopback_only(tmp_path / "calls")


def test_ray_is_closed_to_others_and_a_signal_ends_everything(tmp_path):
    with marked() as (environment, alive):
        run = subprocess.Popen(
            [GRIDIDS, "run", "--rounds", "5000", "--out", tmp_path],
            env=environment,
            stderr=subprocess.PIPE,
            text=True,
        )
        wait_for((tmp_path / CHECKPOINT).exists)
        assert listeners(alive()) == {"127.0.0.1"}
        (server,) = (p for p in alive() if p.name() == "gcs_server")
        port = next(c.laddr.port for c in server.net_connections() if c.status == "LISTEN")
        knock = (
            "from ray._raylet import GcsClient; "
            f"GcsClient(address='127.0.0.1:{port}').internal_kv_keys(b'', timeout=5)"
        )
        stranger = subprocess.run(
            [sys.executable, "-c", knock], capture_output=True, text=True, timeout=100
        )
        assert stranger.returncode and "uthenticat" in stranger.stderr
        run.send_signal(signal.SIGTERM)
        assert run.communicate(timeout=60)[1] == "gridids: interrupted\n"
        assert run.returncode == 130 and not alive()


def test_after_sigkill_resume_gives_the_unbroken_result(tmp_path, gridids, refused):
    flows(1500).to_csv(data := tmp_path / "flows.csv", index=False)
    keys = ["own-data", "--data", data, "--rounds", "40", "--codec", "int8", "--dropout", "0.2"]
    with marked() as (environment, alive):
        run = subprocess.Popen(
            [GRIDIDS, "run", *keys, "--out", tmp_path / "broken"], env=environment
        )
        wait_for((tmp_path / "broken" / CHECKPOINT).exists)
        run.kill()
        run.wait()
        wait_for(lambda: not alive(), 60)
    again = ["run", *keys, "--engine", "local", "--out", tmp_path / "broken"]
    assert "--resume" in refused(*again)
    assert "seed was 0" in refused(*again, "--resume", "--seed", 1)
    original = data.read_bytes()
    flows(1500, seed=1).to_csv(data, index=False)
    assert "data has changed" in refused(*again, "--resume")
    data.write_bytes(original)

    done = len(Checkpoint.load(tmp_path / "broken").rounds)
    full = process(
        *again,
        "--resume",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert full.returncode == 1 and "cannot write" in full.stderr
    assert len(Checkpoint.load(tmp_path / "broken").rounds) == done

    assert (
        gridids(*again, "--resume").status == gridids(*again[:-1], tmp_path / "whole").status == 0
    )
    assert_same_model(tmp_path / "broken", tmp_path / "whole")


def test_when_ray_runs_out_of_memory_one_line_has_the_remedy_and_resume_works(tmp_path, demo_run):
    def stop(_, record):
        raise KeyboardInterrupt

    with mock.patch.object(Progress, "show", stop), pytest.raises(KeyboardInterrupt):
        simulations.run(**SMALL, out=tmp_path)
    again = "run", *ON_RAY, "--out", tmp_path, "--resume"
    tight = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "100"}
    with marked(**tight) as (environment, alive):
        starved = process(*again, env=environment)
        assert starved.returncode == 1 and not alive()
    (line,) = starved.stderr.splitlines()
    assert "out of memory" in line and "--resume" in line
    assert process(*again, "--engine", "local").returncode == 0
    assert_same_model(tmp_path, demo_run)


def test_a_finished_run_is_never_overwritten(demo_run, refused):
    assert "holds a finished run" in refused("run", "--out", demo_run)
    assert "holds a finished run" in refused("run", "--out", demo_run, "--resume")


def test_the_result_keeps_the_contract(demo_run):
    result = json.loads((demo_run / "result.json").read_text())
    assert (
        result["format"],
        result["privacy"],
        result["synthetic"],
        result["config"]["sites"],
    ) == (1, None, True, 6)
    assert (
        result["test"]["rows"]
        == sum(scores["rows"] for scores in result["test"]["classes"].values())
        == 225
    )
    assert {
        "accuracy",
        "macro_f1",
        "majority_accuracy",
        "worst_site_accuracy",
        "false_alarm_rate",
        "attack_recall",
        "weighted",
    } <= result["test"].keys()
    assert [(r["round"], set(r["bytes"])) for r in result["rounds"]] == [
        (n, {"to_edge", "to_cloud", "down", "peer_to_peer"}) for n in (1, 2, 3)
    ]


def test_flwr_run_gives_the_same_model_and_stays_on_loopback(tmp_path, demo_run):
    command = [
        "flwr",
        "run",
        ROOT,
        "--stream",
        "-c",
        f'sites=6 site-rows=150 rounds=3 out="{tmp_path}/run"',
    ]
    with marked(**own_superlink(tmp_path)) as (environment, alive):
        tracing = shutil.which("strace")
        subprocess.Popen(
            traced(tmp_path / "calls", command) if tracing else command,
            env=environment,
            cwd=tmp_path,
        )
        wait_for(lambda: any((tmp_path / "run").glob("[cr]*")), 200)  # a checkpoint, or the result
        assert listeners(alive()) == {"127.0.0.1"}
        wait_for((tmp_path / "run" / "result.json").exists, 200)
        wait_for(lambda: not any(p.name() == "gcs_server" for p in alive()))
        assert listeners(alive()) == {"127.0.0.1"}
    if tracing:
        assert_loopback_only(tmp_path / "calls")
    assert_same_model(tmp_path / "run", demo_run)


@pytest.mark.long
def test_a_run_fails_if_no_ray_worker_can_start(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'default_worker' in str(sys.orig_argv):\n    os._exit(1)\n"
    )
    impatient = (
        "from gridids_flwr.transport import ray_engine; ray_engine.START_SECONDS = 5; "
        "from gridids_flwr.cli.main import main; main()"
    )
    with marked(PYTHONPATH=str(tmp_path)) as (environment, alive):
        run = subprocess.run(
            [sys.executable, "-c", impatient, "run", "--out", tmp_path / "run"],
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert run.returncode == 1 and not alive()
    assert run.stderr.startswith("gridids: no Ray worker started")


@pytest.mark.long
def test_a_run_on_two_ray_nodes_outlives_one_of_them(tmp_path, gridids):
    cluster = (
        "import sys, time\nfrom gridids_flwr.transport.ray_engine import adapt_ray\n"
        "adapt_ray(print)\n"
        "from ray.cluster_utils import Cluster\n"
        "cluster = Cluster(initialize_head=True, head_node_args={'num_cpus': 1})\n"
        "second = cluster.add_node(num_cpus=1)\n"
        "print(cluster.address, flush=True)\nsys.stdin.readline()\ncluster.remove_node(second, "
        "allow_graceful=False)\ntime.sleep(600)"
    )
    with marked(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0") as (environment, alive):
        nodes = subprocess.Popen(
            [sys.executable, "-c", cluster],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        address = nodes.stdout.readline().strip()
        run = subprocess.Popen(
            [GRIDIDS, "run", "--rounds", "80", "--ray-address", address, "--out", tmp_path / "ray"],
            env=environment,
        )
        wait_for((tmp_path / "ray" / CHECKPOINT).exists)
        assert sum("ClientAppActor" in " ".join(p.cmdline()) for p in alive()) == 2
        print(file=nodes.stdin, flush=True)
        assert run.wait(300) == 0
    gridids("run", "--rounds", 80, "--engine", "local", "--out", tmp_path / "local")
    assert_same_model(tmp_path / "ray", tmp_path / "local")
