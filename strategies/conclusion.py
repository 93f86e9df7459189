"""The end of a run: its model file, and its result."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from flwr.serverapp import Grid

from gridids_flwr import __version__, wire
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.splitting import corpus
from gridids_flwr.detection import over_time, profile
from gridids_flwr.detection.model_file import Manifest, ModelFile, TrainingFile
from gridids_flwr.exchange import topology
from gridids_flwr.exchange.codecs import checked
from gridids_flwr.exchange.messages import SCORE, TrainedModel
from gridids_flwr.report.result import OverTime, Privacy, Result, Round
from gridids_flwr.report.scores import Confusion
from strategies.base import ask


def conclude(
    config: Config, trained: TrainedModel, history: list[Round], files: Sequence[TrainingFile] = ()
) -> tuple[Result, ModelFile]:
    """The result has no scores yet."""
    from gridids_flwr.models.network import network_for

    model = model_file(config, trained, files)
    seen = [site for r in history for site in (*r.sites, *r.distrusted, *r.late, *r.rejected)]
    if max(seen, default=0) >= config.federation.sites:  # meters have joined on the way
        config = config.with_keys(sites=max(seen) + 1)
    parameters = network_for(config.model, model.encoder).classifier_parameters
    result = unscored_result(config, model.encoder, history, parameters)
    result.anomaly_threshold = model.manifest.thresholds.novelty
    if model.temporal:
        result.over_time = OverTime.of(model.temporal.shared, config.thresholds.allowed)
    result.threshold_rows = model.manifest.profile.held_out_rows if model.manifest.profile else 0
    return result, model


def score_at_sites(result: Result, sites: Grid, config: Config, trained: TrainedModel) -> None:
    """For a server that holds no test rows. Private sites give no scores."""
    if not config.private:
        encoder = wire.unpack(Encoder, trained.encoder)
        confusion = Confusion.total(ask(sites, config, SCORE, trained), encoder)
        by_time = encoder.temporal and config.split.split_by_time  # each box's own choice
        result.test = confusion.scores(encoder, "time or blocks" if by_time else config.split.split)
        result.rounds[-1].accuracy = result.test.accuracy


def model_file(config: Config, trained: TrainedModel, files: Sequence[TrainingFile]) -> ModelFile:
    from gridids_flwr.models import export  # TensorFlow, which an edge does without until now
    from gridids_flwr.models.network import network_for

    encoder = wire.unpack(Encoder, trained.encoder)
    network = network_for(config.model, encoder)
    weights = checked(trained.weights, network.size)
    normal = profile.profile_of(trained.profile, encoder)
    thresholds = profile.thresholds_for(normal, config.thresholds, over_time=bool(encoder.temporal))
    temporal = over_time.shared_by_all(encoder, thresholds)
    manifest = Manifest(
        version=__version__,
        config=config.as_keys(),
        synthetic=config.data.synthetic,
        files=list(files),
        thresholds=thresholds,
        false_alarm_rate=(
            config.thresholds.allowed if temporal else config.thresholds
        ).false_alarm_rate,
        profile=normal,
    )
    keras, litert = export.as_keras(network, weights), export.as_litert(network, weights)
    return ModelFile(manifest, replace(encoder, temporal=b""), keras, litert, temporal)


def unscored_result(
    config: Config, encoder: Encoder, history: list[Round], parameters: int
) -> Result:
    distrusted = Counter(site for record in history for site in record.distrusted)
    counted = Counter(site for record in history for site in {*record.sites, *record.distrusted})
    clusters = topology.clusters(config.federation) if config.pattern.has_edges else []
    return Result(
        config=config.as_keys(),
        synthetic=config.data.synthetic,
        parameters=parameters,
        privacy=_privacy(config),
        test=None,
        rounds=history,
        left_out=dict(encoder.left_out),
        sites_left_out=dict(encoder.sites_left_out),
        links=topology.peer_lists(config.gossip) if config.pattern.gossips else clusters,
        attackers=sorted(topology.attackers(config.attack)),
        distrusted=sorted(site for site, count in distrusted.items() if 2 * count > counted[site]),
        command=command_line(config),
        versions=versions(),
    )


def training_files(source: corpus.Corpus) -> list[TrainingFile]:
    """By these, `gridids evaluate` knows which rows a model has not seen."""
    ends = np.cumsum([file.rows for file in source.sources])
    masks = np.split(source.use == corpus.TEST, ends[:-1])
    return [
        TrainingFile(Path(file.name).name, file.sha256, file.rows, np.packbits(mask).tobytes())
        for file, mask in zip(source.sources, masks, strict=True)
        if file.sha256
    ]


@cache
def versions() -> dict[str, str]:
    tensorflow = next(
        iter(metadata.distributions(name="tensorflow-cpu")), None
    ) or metadata.distribution("tensorflow")
    others = {
        name: metadata.version(name) for name in ("flwr", "ray", "keras", "numpy", "scikit-learn")
    }
    return {"gridids": __version__, "tensorflow": tensorflow.version, **others}


def _privacy(config: Config) -> Privacy | None:
    if not config.private:
        return None
    mechanism, epsilon = config.privacy.mechanism()
    return Privacy(epsilon, config.privacy.delta, mechanism.noise, mechanism.steps)


def command_line(config: Config) -> str:
    values = config.as_keys()
    flags = [
        (f"--{key}", str(values[key]))
        for key in config.set_by_user
        if key not in ("preset", "out", "resume")
    ]
    return shlex.join(
        ["gridids", "run", config.run.preset, *(word for flag in flags for word in flag)]
    )
