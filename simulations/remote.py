"""A run whose sites hold their own files. The server has no rows, so the sites score the model."""

from collections.abc import Sequence
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.detection.model_file import ModelFile, TrainingFile
from gridids_flwr.errors import InputError
from gridids_flwr.exchange.messages import SCORE, TrainedModel
from gridids_flwr.report import scores
from gridids_flwr.report.result import Result, Round, Scores
from gridids_flwr.transport.sites import SiteGrid
from simulations import folder, launcher
from simulations.progress import Progress
from strategies import conclusion, loop
from strategies.base import ask, sites_a_node
from strategies.conclusion import unscored_result


def launch(config: Config, supernodes: Grid, owners: dict[int, int]) -> None:
    if (
        config.pattern.strategy in ("central", "isolated")
        or config.pattern.gossips
        or config.run.resume
    ):
        raise InputError(
            "SuperNodes with their own data take a strategy with a server, and no resume; "
            "run gossip as a fleet"
        )
    out = Path(config.run.out) if config.run.out else folder.new_folder(config.run.preset)
    folder.refuse_used(out, resume=False)
    config = config.with_keys(out=str(out))
    federation = loop.federation_over(
        SiteGrid(supernodes, config.as_keys(), config.federation.learners, owners), config
    )
    with folder.claimed(out):
        with Progress(config) as progress:
            federation.start()
            history = []
            for record in loop.rounds(federation):
                history.append(record)
                progress.show(record)
        loop.require_progress(history)
        result, model = conclude(federation.grid, config, federation.finish(), history)
        launcher.publish(out, result, model)
        progress.conclude(result)


def conclude(
    sites: Grid,
    config: Config,
    trained: TrainedModel,
    history: list[Round],
    files: Sequence[TrainingFile] = (),
) -> tuple[Result, ModelFile]:
    from gridids_flwr.models.network import network_for

    model = conclusion.model_file(config, trained, list(files))
    result = unscored_result(
        config,
        model.encoder,
        history,
        network_for(config.model, model.encoder).classifier_parameters,
    )
    result.threshold_rows = model.manifest.profile.held_out_rows if model.manifest.profile else 0
    result.test = (
        None if config.private else _scores_from_sites(sites, config, trained, model.encoder)
    )
    history[-1].accuracy = result.test.accuracy if result.test else None
    return result, model


def _scores_from_sites(
    sites: Grid, config: Config, trained: TrainedModel, encoder: Encoder
) -> Scores:
    summaries = ask(sites, SCORE, trained, each=sites_a_node(config))
    return scores.Confusion.total(summaries, encoder).scores(encoder, config.split.split)
