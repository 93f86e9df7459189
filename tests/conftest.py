import os
from collections import namedtuple
from pathlib import Path

import pytest
from hypothesis import settings

import simulations
from gridids_flwr.cli import main
from tests.support import SMALL, flows

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
Outcome = namedtuple("Outcome", "status out err")


@pytest.fixture
def gridids(capsys):
    """The command line, in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main.run(list(map(str, arguments)))
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def refused(gridids):
    """The one line with which a command exits with status 2."""

    def run(*arguments):
        outcome = gridids(*arguments)
        assert outcome.status == 2, outcome
        (line,) = outcome.err.splitlines()
        return line

    return run


@pytest.fixture(scope="session")
def real_data():
    def find(name):
        path = Path(os.environ.get("GRIDIDS_DATA", "unset"), name)
        if not path.exists():
            pytest.skip(f"needs the public data at $GRIDIDS_DATA/{name}")
        return path.resolve()

    return find


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "run"
    simulations.run(**SMALL, out=out)
    return out


@pytest.fixture(scope="session")
def flow_run(tmp_path_factory):
    """A folder with `sites/`, three files of flows, and `run/`, a model that judges each alone."""
    folder = tmp_path_factory.mktemp("flows")
    (folder / "sites").mkdir()
    for site in range(3):
        flows(seed=site).to_csv(folder / "sites" / f"station{site}.csv", index=False)
    simulations.run(
        "own-data",
        data=folder / "sites",
        time="none",
        rounds=10,
        engine="local",
        out=folder / "run",
    )
    return folder
