"""Runs in this process, for benchmarks that measure scores and not time."""

import sys

from clients.app import app
from gridids_flwr.presets import resolution
from gridids_flwr.report.result import Result, Scores
from gridids_flwr.transport.local import LocalGrid
from simulations import experiment, preflight


def trial(preset: str, **keys: object) -> Result:
    config = preflight.prepare(resolution.resolve({"preset": preset, **keys}))
    result = experiment.simulate(config, LocalGrid(app, 1), lambda _: None)[0]
    print(keys, result.test and result.test.accuracy, f"{result.seconds:.0f} s", file=sys.stderr)
    return result


def tested(preset: str, **keys: object) -> Scores:
    scores = trial(preset, **keys).test
    assert scores
    return scores
