"""A run whose sites hold their own files. The server has no rows, so the sites score the model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import UNLABELLED_CLASSES, Encoder
from gridids_flwr.data.encoding.histograms import tally_of
from gridids_flwr.detection.model_file import ModelFile, TrainingFile
from gridids_flwr.errors import InputError
from gridids_flwr.exchange.messages import SCORE, TrainedModel
from gridids_flwr.report import scores
from gridids_flwr.report.result import Result, Round, Scores
from gridids_flwr.transport.sites import SiteGrid
from simulations import folder, launcher
from simulations.outcome import unscored_result
from simulations.progress import Progress
from strategies import loop
from strategies.base import ask, sites_a_node


def launch(config: Config, supernodes: Grid, owners: dict[int, int]) -> None:
    if config.strategy in ("central", "isolated") or config.gossips or config.resume:
        raise InputError(
            "SuperNodes with their own data take a strategy with a server, and no resume; "
            "run gossip as a fleet"
        )
    out = Path(config.out) if config.out else folder.new_folder(config.preset)
    folder.refuse_used(out, resume=False)
    config = replace(config, out=str(out))
    federation = loop.federation_over(SiteGrid(supernodes, config, owners), config)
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
    from gridids_flwr.models import export
    from gridids_flwr.models.network import network_for

    model = export.model_file(config, trained, list(files))
    result = unscored_result(
        config, model.encoder, history, network_for(config, model.encoder).classifier_parameters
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
    count = len(encoder.classes or UNLABELLED_CLASSES)
    table = tally_of(ask(sites, SCORE, trained, each=sites_a_node(config)), (count, count, 2)).total
    if encoder.classes:
        return scores.from_table(table, encoder.classes, encoder.is_normal, config.split)
    return Scores(
        split=config.split,
        rows=int(table.sum()),
        false_alarm_rate=scores.share(table[..., 1].sum(), table.sum()),
    )
