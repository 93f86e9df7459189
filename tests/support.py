"""Ways to drive the product, and tables to drive it with."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import psutil

from clients.app import app
from gridids_flwr.presets import resolution
from gridids_flwr.transport.local import LocalGrid
from gridids_flwr.transport.sites import SiteGrid
from simulations import experiment, preflight
from strategies import assembly

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
GRIDIDS = str(BIN / "gridids")
# One shape of network for most tests, so that it is compiled once.
SMALL = {"preset": "demo", "sites": 6, "site-rows": 150, "rounds": 3, "engine": "local"}


def configured(**keys):
    return preflight.prepare(
        resolution.resolve(SMALL | {k.replace("_", "-"): v for k, v in keys.items()})
    )


def simulated(**keys):
    return experiment.simulate(configured(**keys), LocalGrid(app, 1), lambda _: None)[0]


def started(hosts=1, **keys):
    config = configured(**keys)
    sites = SiteGrid(LocalGrid(app, hosts), config.as_keys(), config.federation.learners)
    federation = assembly.simulated(sites, config)
    federation.start()
    return federation, sites


def rounds(federation, done=0):
    return map(federation.train_round, range(done + 1, federation.config.training.rounds + 1))


def final_weights(hosts=1, **keys):
    federation, _ = started(hosts, **keys)
    list(rounds(federation))
    return federation.finish().weights


def flags(keys):
    return [word for key, value in keys.items() for word in (f"--{key}", str(value))]


def process(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 300} | options
    return subprocess.run([GRIDIDS, *map(str, arguments)], check=False, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


def own_superlink(folder):
    """The environment in which `flwr run` starts a SuperLink apart from any other."""
    (home := folder / "flwr").mkdir()
    if " " in sys.prefix:  # the README's way round Flower's database, which fails there
        (home / "config.toml").write_text(
            '[superlink]\ndefault = "local"\n[superlink.local]\naddress = ":local-in-memory:"\n'
        )
    http, control = map(str, free_ports(2))
    return {
        "FLWR_HOME": str(home),
        "FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": http,
        "FLWR_LOCAL_CONTROL_API_PORT": control,
    }


@contextmanager
def marked(**extra):
    """An environment with a mark, and a way to list the live processes that inherited it.

    Those that are left at the end are killed.
    """
    mark = uuid4().hex

    def alive():
        found = []
        for candidate in psutil.process_iter():
            with suppress(psutil.Error):
                if candidate.environ().get("GRIDIDS_TEST_MARK") == mark:
                    found.append(candidate)
        return found

    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    try:
        # Ray's workers would otherwise write their titles over their environment.
        yield (
            os.environ | {"GRIDIDS_TEST_MARK": mark, "SPT_NOENV": "1", "PATH": path, **extra},
            alive,
        )
    finally:
        for leftover in alive():
            with suppress(psutil.Error):
                leftover.kill()


def flows(count=600, seed=0, labels=("Benign", "Flood", "Scan")):
    """Synthetic flow records, in which each label has its own byte counts and port."""
    random = np.random.default_rng(seed)
    kind = (
        random.choice(len(labels), count, p=[0.6] + [0.4 / (len(labels) - 1)] * (len(labels) - 1))
        if len(labels) > 1
        else np.zeros(count, int)
    )
    return pd.DataFrame(
        {
            "Flow ID": [f"flow-{seed}-{row}" for row in range(count)],
            "Src IP": [f"192.0.2.{1 + k}" for k in kind],
            "Src Port": random.integers(40000, 60000, count),
            "Dst IP": "198.51.100.7",
            "Dst Port": np.array([2404, 502, 20000, 102])[kind],
            "Timestamp": pd.date_range("2026-03-20", periods=count, freq="10s").strftime(
                "%d/%m/%Y %I:%M:%S %p"
            ),
            "Tot Fwd Pkts": random.poisson(5 + 40 * kind),
            "Flow Byts/s": (random.lognormal(4 + 2 * kind, 0.3)).round(2),
            "Flow Duration": random.lognormal(2, 0.5, count).round(3),
            "Idle Mean": random.normal(50, 2, count).round(1),
            "State": random.choice(["SF", "S0"], count),
            "Label": np.array(labels)[kind],
        }
    )
