"""Starting an engine, and taking one run from its config to its finished folder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.data.splitting import corpus
from gridids_flwr.errors import InputError
from gridids_flwr.files import claimed
from gridids_flwr.report import run_folder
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
    if earlier := folder.Checkpoint.load(out):  # it goes on reading its table in the same way
        unset = {"label", "keep"}.difference(config.set_by_user)
        config = config.with_keys(**{key: earlier.config[key] for key in unset})
    config = preflight.prepare(config.with_keys(out=str(out)))
    with claimed(out):
        folder.refuse_used(out, resume=config.run.resume)
        if checkpoint := folder.Checkpoint.load(out):
            if "split" not in config.set_by_user:
                # It keeps the rows that it has held out, whatever a new run's default is.
                config = config.with_keys(split=checkpoint.config["split"])
            checkpoint.require_same(config, corpus.load(config.data, config.split).sources)
        with supernodes(config) as grid, Progress(config, quiet=quiet) as progress:
            keep = partial(run_folder.keep_site_model, out)
            result, model = experiment.simulate(config, grid, progress.show, checkpoint, keep)
        run_folder.publish(out, result, model)
        (out / folder.CHECKPOINT).unlink(missing_ok=True)
        progress.conclude(result)
    return result
