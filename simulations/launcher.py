"""Starting an engine, and taking one run from its config to its finished folder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.data.splitting import corpus
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError
from gridids_flwr.report.result import Result
from gridids_flwr.transport.local import LocalGrid
from gridids_flwr.transport.ray_engine import ray_grid
from simulations import experiment, folder, preflight
from simulations.progress import Progress


@contextmanager
def engine(config: Config) -> Iterator[Grid]:
    """SuperNodes on Flower's Ray engine, or in this process."""
    from clients.app import app, warm_up

    if config.hosting.engine == "local":
        yield LocalGrid(app, config.hosting.supernodes or 1)
    else:
        with ray_grid(
            app, warm_up, supernodes=config.hosting.supernodes, address=config.hosting.ray_address
        ) as grid:
            yield grid


def launch(
    config: Config,
    supernodes: Callable[[Config], AbstractContextManager[Grid]] = engine,
    *,
    quiet: bool = False,
) -> Result:
    """Check all that can be checked, and only then start the SuperNodes and train."""
    if config.run.resume and not config.run.out:
        raise InputError("resume needs --out, the folder of the run to go on with")
    out = Path(config.run.out) if config.run.out else folder.new_folder(config.run.preset)
    folder.refuse_used(out, resume=config.run.resume)
    config = preflight.prepare(config.with_keys(out=str(out)))
    with folder.claimed(out):
        folder.refuse_used(out, resume=config.run.resume)
        if checkpoint := folder.Checkpoint.load(out):
            checkpoint.require_same(config, corpus.load(config.data, config.split).sources)
        with supernodes(config) as grid, Progress(config, quiet=quiet) as progress:
            result, model = experiment.simulate(config, grid, progress.show, checkpoint)
        publish(out, result, model)
        progress.conclude(result)
    return result


def publish(out: Path, result: Result, model: ModelFile | None) -> None:
    """Write the run's files. result.json comes last, since it marks the run as finished."""
    from gridids_flwr.report import run_page

    if model:
        model.save(out / folder.MODEL)
    run_page.write(result, out / folder.REPORT)
    result.save(out / folder.RESULT)
    (out / folder.CHECKPOINT).unlink(missing_ok=True)
