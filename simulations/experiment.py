"""One simulated run over any Grid of SuperNodes, from agreement to the files in its folder."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from flwr.serverapp import Grid

from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.splitting import corpus
from gridids_flwr.detection import Detector
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.process import reuse_memory
from gridids_flwr.report import data_notes, operator
from gridids_flwr.report.result import Result, Round, Scores
from gridids_flwr.transport.sites import SiteGrid
from simulations import folder, site_models
from simulations.assessment import assess
from simulations.scoring import Curve, Models
from strategies import assembly, conclusion, engine
from strategies.base import Federation, Server

MOST_TRACES = 4
Watcher = Callable[[Round], None]


def simulate(
    config: Config,
    supernodes: Grid,
    watch: Watcher,
    checkpoint: folder.Checkpoint | None = None,
    keep: site_models.Keep = lambda name, model: None,
) -> tuple[Result, ModelFile | None]:
    reuse_memory()
    began = time.perf_counter()
    source = corpus.load(config.data, config.split)
    result, model = (
        _classical(config, source)
        if config.model.classical
        else _federated(config, source, supernodes, watch, checkpoint, keep)
    )
    if result.test and result.test.accuracy is not None:
        result.rounds[-1].accuracy = result.test.accuracy  # the curve may have scored a sample
    result.data, result.site_names = source.sources, source.site_names
    result.left_out |= dict.fromkeys(source.unshared, "not in every file")
    result.notes = data_notes.of_run(config.data, source.rows)
    if model and not model.temporal:
        result.notes += site_models.why_no_history(config, source, model.encoder)
    result.seconds = time.perf_counter() - began
    return result, model


@dataclass
class _Simulation(engine.Host):
    config: Config
    source: corpus.Corpus
    sites: SiteGrid
    federation: Federation
    watch: Watcher
    checkpoint: folder.Checkpoint | None
    write: Callable[[folder.Checkpoint], None]

    def __post_init__(self) -> None:
        self._curve = Curve(self.config, self.source)

    def load(self) -> engine.SavedRun | None:
        if not self.checkpoint:
            return None
        self.sites.states = self.checkpoint.sites
        return engine.SavedRun(self.checkpoint.rounds, self.checkpoint.strategy)

    def save(self, run: engine.SavedRun) -> None:
        if self.config.run.out and run.rounds:  # a run that fails sooner leaves its folder free
            state = run.rounds, run.strategy, self.sites.states.copy()
            self.write(folder.Checkpoint(self.config.as_keys(), self.source.sources, *state))

    def score(self, record: Round) -> None:
        record.accuracy = self._curve.accuracy(self.models())

    def show(self, record: Round) -> None:
        self.watch(record)

    def is_enough(self, record: Round) -> bool:
        return (record.accuracy or 0) >= (self.config.run.stop_at or math.inf)

    def models(self) -> Models:
        if isinstance(self.federation, Server):
            return Models(self.federation.encoder, [self.federation.weights])
        return Models.of_sites(self.config, self.sites.states)


def _federated(
    config: Config,
    source: corpus.Corpus,
    supernodes: Grid,
    watch: Watcher,
    checkpoint: folder.Checkpoint | None,
    keep: site_models.Keep,
) -> tuple[Result, ModelFile]:
    import gridids_flwr.models.network  # noqa: F401  (TensorFlow loads while Ray is starting)

    sites = SiteGrid(supernodes, config.as_keys(), config.federation.learners)
    federation = assembly.simulated(sites, config)
    with folder.checkpointing(Path(config.run.out or "")) as write:
        host = _Simulation(config, source, sites, federation, watch, checkpoint, write)
        trained, history = engine.train(federation, host)
    result, model = conclusion.conclude(config, trained, history, conclusion.training_files(source))
    encoder, own_models = model.encoder, list[ModelFile]()
    if learned := result.over_time:
        model, own_models = site_models.fit(config, source, model, learned)
        learned.site_models = site_models.file_names(source)[: len(own_models)]
        for name, own_model in zip(learned.site_models, own_models, strict=True):
            keep(name, own_model)
        result.anomaly_threshold = model.manifest.thresholds.novelty

    def scores(use: int) -> Scores:
        rows = encoder.encode(source.used_for(use))
        if learned:
            exported, judged = _with_history(config, source, use, model, own_models)
        else:
            verdicts = Detector(model).judge_encoded(rows, np.zeros(len(rows), bool))
            exported = verdicts.classes, verdicts.alerts
        has_own = config.pattern.own_models and encoder.classes
        own = host.models().classify(config, lambda _: rows) if has_own else []
        scored = assess(config, source, use, encoder, exported, own)
        if learned:
            scored.events = operator.by_labels(judged)
            if use == corpus.TEST:
                telling = sorted(judged, key=lambda one: (not one.attacks, not one.alerts.any()))
                learned.traces = list(filter(None, (one.trace() for one in telling[:MOST_TRACES])))
        return scored

    for use, name in _held_out(source):
        setattr(result, name, scores(use))
    return result, model


def _with_history(
    config: Config, source: corpus.Corpus, use: int, model: ModelFile, sites: list[ModelFile]
) -> tuple[tuple[Array, Array], list[operator.Judged]]:
    """The held-out rows' (classes, alerts), and the same by source."""
    positions, judged = zip(*site_models.judge(config, source, use, model, sites), strict=True)
    order = np.argsort(np.concatenate(positions))
    classes = np.concatenate([one.classes for one in judged])[order]
    return (classes, np.concatenate([one.alerts for one in judged])[order]), list(judged)


def _classical(config: Config, source: corpus.Corpus) -> tuple[Result, None]:
    """A scikit-learn baseline on the pooled rows. It has no model file, which would be a pickle."""
    from gridids_flwr.models.classical import Classical

    began = time.perf_counter()
    training = source.used_for(corpus.TRAIN)
    encoder = agreement.agree_alone(training, config.encoding)
    model = Classical(config.model.model, config.run.seed, encoder, encoder.encode(training))
    history = [Round(round=1, train_seconds=time.perf_counter() - began, sites=[0])]
    result = conclusion.unscored_result(config, encoder, history, 0)
    for use, name in _held_out(source):
        classes = model.predict(encoder.encode(source.used_for(use)))
        setattr(
            result,
            name,
            assess(config, source, use, encoder, (classes, ~encoder.is_normal[classes])),
        )
    return result, None


def _held_out(source: corpus.Corpus) -> list[tuple[int, str]]:
    uses = ((corpus.TEST, "test"), (corpus.VALIDATION, "validation"))
    return [(use, name) for use, name in uses if (source.use == use).any()]
