"""One simulated run over any Grid of SuperNodes, from agreement to the files in its folder."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.splitting import corpus
from gridids_flwr.detection import Detector
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.process import reuse_memory
from gridids_flwr.report import data_notes
from gridids_flwr.report.result import Result, Round
from gridids_flwr.transport.sites import SiteGrid
from simulations import folder
from simulations.assessment import assess
from simulations.scoring import Curve, Models
from strategies import conclusion, loop
from strategies.conclusion import training_files, unscored_result

Watcher = Callable[[Round], None]


def simulate(
    config: Config, supernodes: Grid, watch: Watcher, checkpoint: folder.Checkpoint | None = None
) -> tuple[Result, ModelFile | None]:
    reuse_memory()
    began = time.perf_counter()
    source = corpus.load(config.data, config.split)
    result, model = (
        _classical(config, source)
        if config.model.classical
        else _federated(config, source, supernodes, watch, checkpoint)
    )
    if result.test and result.test.accuracy is not None:
        result.rounds[-1].accuracy = result.test.accuracy  # the curve may have scored a sample
    result.data, result.site_names = source.sources, source.site_names
    result.left_out |= dict.fromkeys(source.unshared, "not in every file")
    result.notes = data_notes.of_run(config.data, source.rows)
    result.seconds = time.perf_counter() - began
    return result, model


def _federated(
    config: Config,
    source: corpus.Corpus,
    supernodes: Grid,
    watch: Watcher,
    checkpoint: folder.Checkpoint | None,
) -> tuple[Result, ModelFile]:
    from gridids_flwr.models.network import network_for

    sites = SiteGrid(supernodes, config.as_keys(), config.federation.learners)
    federation = loop.federation_over(sites, config)
    history = list(checkpoint.rounds) if checkpoint else []
    if checkpoint:
        federation.restore(checkpoint.strategy)
        sites.states = checkpoint.sites
    else:
        federation.start()
    curve = Curve(config, source)

    def models() -> Models:
        shared = federation.global_model()
        return Models(shared[0], [shared[1]]) if shared else Models.of_sites(config, sites.states)

    with folder.checkpointing(Path(config.run.out or "")) as save:
        for record in loop.rounds(federation, done=len(history)):
            record.accuracy = curve.accuracy(models())
            history.append(record)
            if config.run.out:
                state = history.copy(), federation.save(), sites.states.copy()
                save(folder.Checkpoint(config.as_keys(), source.sources, *state))
            watch(record)
            if config.run.stop_at and (record.accuracy or 0) >= config.run.stop_at:
                break
    loop.require_progress(history)

    model = conclusion.model_file(config, federation.finish(), training_files(source))
    detector, encoder = Detector(model), model.encoder
    result = unscored_result(
        config, encoder, history, network_for(config.model, encoder).classifier_parameters
    )
    result.anomaly_threshold = model.manifest.thresholds.novelty
    result.threshold_rows = model.manifest.profile.held_out_rows if model.manifest.profile else 0
    own = models() if encoder.classes and not federation.global_model() else None
    for use, name in _held_out(source):
        rows = encoder.encode(source.used_for(use))
        verdicts = detector.judge_encoded(rows, np.zeros(len(rows), bool))
        own_models = own.classify(config, lambda _, rows=rows: rows) if own else []  # type: ignore[misc]
        setattr(
            result,
            name,
            assess(config, source, use, encoder, (verdicts.classes, verdicts.alerts), own_models),
        )
    return result, model


def _classical(config: Config, source: corpus.Corpus) -> tuple[Result, None]:
    """A scikit-learn baseline on the pooled rows. It has no model file, which would be a pickle."""
    from gridids_flwr.models.classical import Classical

    began = time.perf_counter()
    training = source.used_for(corpus.TRAIN)
    encoder = agreement.agree_alone(training, config.encoding)
    model = Classical(config.model.model, config.run.seed, encoder, encoder.encode(training))
    history = [Round(round=1, train_seconds=time.perf_counter() - began, sites=[0])]
    result = unscored_result(config, encoder, history, 0)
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
