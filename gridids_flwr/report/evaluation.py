"""Scoring a saved model on labelled files, or against a list of events."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridids_flwr.config import KEYS, Config
from gridids_flwr.data.reading import cells, folders, whole_file
from gridids_flwr.data.reading.block import naming
from gridids_flwr.data.reading.records import Records, Source
from gridids_flwr.data.reading.source_reader import Told
from gridids_flwr.data.sets.catalogue import DATASETS
from gridids_flwr.detection import Detector
from gridids_flwr.detection.model_file import Manifest
from gridids_flwr.errors import InputError
from gridids_flwr.files import sha256_of
from gridids_flwr.report import operator, run_folder, scores
from gridids_flwr.report.result import Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    held_out_only: bool  # the run trained on these files, so only its test rows were scored
    manifest: Manifest


def evaluate(
    model: Detector | Path,
    path: Path,
    told: Told | None = None,
    warn: Callable[[str], None] = lambda _: None,
    events: Path | None = None,
) -> Evaluation:
    """`model` may be a run's folder of site models, of which each judges the file of its name."""
    told, listed = told or Told(), operator.read_events(events) if events else None
    sources, held_out_only = [], False
    for file in folders.table_files(path, warn):
        detector = model if isinstance(model, Detector) else _of_site(model, file)
        manifest, benign = detector.model.manifest, told.normal or detector.decisions.normal
        config = Config.from_keys(
            {key: value for key, value in manifest.config.items() if key in KEYS}
        )
        if config.data.dataset == "table":
            rows = _as_decided(detector, file, told, warn)
        else:
            rows = DATASETS[config.data.dataset].read(file, config.data)
        held = np.ones(len(rows), bool)
        if used := {known.sha256: known for known in manifest.files}.get(sha256_of(file)):
            held = np.unpackbits(np.frombuffer(used.test_rows, np.uint8), count=len(rows)) > 0
        held_out_only |= not held.all()
        if held.any():
            with naming(file):
                sources.append(operator.Judged.of(detector, str(file), rows, held, benign))
    if not sources:
        raise InputError(
            f"{path}: the model was trained on every row of this, so none is left to score"
        )
    labels = pa.concat_arrays([cells.whole(source.rows.labels) for source in sources])
    classes, alerts = (
        np.concatenate([getattr(s, part) for s in sources]) for part in ("classes", "alerts")
    )
    confusion = scores.Confusion.of(
        scores.Truth.of(labels, detector.encoder, benign), [classes], alerts
    )
    result = confusion.scores(
        detector.encoder, config.split.split if held_out_only else "whole file"
    )
    result.events = (
        operator.by_labels(sources) if listed is None else operator.by_events(sources, listed)
    )
    if listed is not None and result.accuracy is None:
        result.false_alarm_rate = None  # with no labels it would count the events' alerts too
    return Evaluation(result, held_out_only, manifest)


def _of_site(sites: Path, file: Path) -> Detector:
    own = run_folder.site_model(sites, run_folder.site_name(file.name))
    if not own.is_file():
        raise InputError(f"{file}: there is no {own} to judge it; name one model file instead")
    return Detector.load(own)


def _as_decided(detector: Detector, path: Path, told: Told, warn: Callable[[str], None]) -> Records:
    reader = detector.reader(path, told, warn)
    file = whole_file.read(path, detector.expected, [c.name for c in detector.encoder.categories])
    with naming(path):
        file = reader.completed(file)
        for number in detector.numbers:
            whole_file.refuse_non_numbers(file, number)
        labels, times = reader.labels(file), reader.times(file)
    reader.finish()
    return whole_file.records(
        file, Source(name=str(path), time=reader.clock.columns), labels, times
    )
