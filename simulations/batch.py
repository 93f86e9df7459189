"""Many runs on one engine, doing only those that the folder does not already hold."""

import gc
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr import plugins
from gridids_flwr.config import Config
from gridids_flwr.data.splitting import corpus
from gridids_flwr.errors import InputError, RunError, printable
from gridids_flwr.files import claimed
from gridids_flwr.report import run_folder, words
from gridids_flwr.report.result import Result
from simulations import experiment, folder, identity, launcher, preflight
from simulations.grid import Cell


@dataclass
class Run:
    cell: Cell
    config: Config
    folder: Path
    result: Result | None = None
    failure: str = ""


@dataclass(frozen=True)
class Batch:
    runs: list[Run]
    interrupted: bool

    def results(self, cell: Cell) -> list[Result]:
        return [run.result for run in self.runs if run.cell is cell and run.result]

    @property
    def exit_status(self) -> int:
        return 130 if self.interrupted else int(not all(run.result for run in self.runs))


def run_all(cells: Sequence[Cell], out: Path) -> Batch:
    folder.refuse_used(out, resume=False)
    # Seed by seed, so that an interrupted batch has every combination equally often.
    runs = [
        _located(cell, cell.configs[n], out) for n in range(len(cells[0].configs)) for cell in cells
    ]
    try:
        with claimed(out), ExitStack() as engine:
            supernodes = None
            for position, run in enumerate(runs, start=1):
                kept = (run.folder / run_folder.RESULT).exists()
                if kept:
                    run.result = Result.load(run.folder / run_folder.RESULT)
                else:
                    supernodes = supernodes or engine.enter_context(launcher.engine(run.config))
                    _attempt(run, supernodes)
                line = f"[{position}/{len(runs)}] {_outcome(run)}"
                print(printable(line + " (kept)" if kept else line), flush=True)
    except KeyboardInterrupt:
        print("Interrupted. The finished runs are kept; the same command does the rest.")
        return Batch(runs, interrupted=True)
    return Batch(runs, interrupted=False)


def _outcome(run: Run) -> str:
    name = f"{run.cell.label}, seed {run.config.run.seed}"
    if not run.result:
        return f"{name}: FAILED: {run.failure}"
    return f"{name}: accuracy {words.percent(getattr(run.result.test, 'accuracy', None))}"


def _located(cell: Cell, config: Config, out: Path) -> Run:
    try:
        config = preflight.prepare(config)
    except InputError as error:
        raise InputError(f"with {cell.label}: {error}") from error
    fingerprint = identity.fingerprint(config, corpus.load(config.data, config.split).sources)
    return Run(cell, config, out / "runs" / f"seed{config.run.seed}-{fingerprint}")


def _attempt(run: Run, supernodes: Grid) -> None:
    try:
        result, model = experiment.simulate(
            run.config.with_keys(out=None),
            supernodes,
            lambda _: None,
            keep=partial(run_folder.keep_site_model, run.folder),
        )
    except Exception as error:  # one run's failure must not end the others
        plain = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
        run.failure = plugins.blame(error) or plain
        return
    if model:
        model.save(run.folder / run_folder.MODEL)
    result.save(run.folder / run_folder.RESULT)
    run.result = result
    gc.collect()  # traced graphs hold much, in cycles
