"""A run whose sites hold their own files. The server has no rows, so the sites score the model."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.errors import InputError, NoAnswerError
from gridids_flwr.files import claimed
from gridids_flwr.report import run_folder
from gridids_flwr.report.result import Round
from gridids_flwr.transport.sites import JOIN_SECONDS, SiteGrid
from simulations import folder
from simulations.progress import Progress
from strategies import assembly, conclusion, engine


@dataclass
class _SuperLink(engine.Host):
    progress: Progress
    _heard: float = field(default_factory=time.monotonic)

    def show(self, record: Round) -> None:
        self.progress.show(record)
        self._heard = time.monotonic()

    def wait(self, silence: NoAnswerError) -> None:
        if time.monotonic() > self._heard + JOIN_SECONDS:
            raise silence
        time.sleep(1)


def launch(config: Config, supernodes: Grid, owners: dict[int, int]) -> None:
    if not config.pattern.averaged or config.run.resume:
        raise InputError(
            "SuperNodes with their own data take a strategy with a server, and no resume; "
            "run gossip as a fleet"
        )
    out = Path(config.run.out) if config.run.out else folder.new_folder(config.run.preset)
    folder.refuse_used(out, resume=False)
    config = config.with_keys(out=str(out))
    sites = SiteGrid(supernodes, config.as_keys(), config.federation.sites, owners)
    federation = assembly.simulated(sites, config)
    with claimed(out):
        with Progress(config) as progress:
            trained, history = engine.train(federation, _SuperLink(progress))
        result, model = conclusion.conclude(config, trained, history)
        conclusion.score_at_sites(result, federation.grid, config, trained)
        run_folder.publish(out, result, model)
        progress.conclude(result)
