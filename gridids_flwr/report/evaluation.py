"""Scoring a saved model on a labelled file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridids_flwr.config import KEYS, Config
from gridids_flwr.data.reading import folders, whole_file
from gridids_flwr.data.reading.reader import naming
from gridids_flwr.data.reading.records import Records, Source, concatenate
from gridids_flwr.data.reading.source_reader import Told
from gridids_flwr.data.sets.catalogue import DATASETS
from gridids_flwr.detection import Detector
from gridids_flwr.errors import InputError
from gridids_flwr.files import sha256_of
from gridids_flwr.report import scores
from gridids_flwr.report.result import Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    held_out_only: bool  # the run trained on these files, so only its test rows were scored


def evaluate(
    detector: Detector,
    path: Path,
    told: Told | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Evaluation:
    manifest, told = detector.model.manifest, told or Told()
    config = Config.from_keys({key: value for key, value in manifest.config.items() if key in KEYS})
    known = {file.sha256: file for file in manifest.files}
    parts: list[Records] = []
    held_out_only = False
    for file in folders.table_files(path, warn):
        if config.data.dataset == "table":
            rows = _as_decided(detector, file, told, warn)
        else:
            rows = DATASETS[config.data.dataset].read(file, config.data)
        if used := known.get(sha256_of(file)):
            held = np.unpackbits(np.frombuffer(used.test_rows, np.uint8), count=len(rows))
            rows, held_out_only = rows.take(np.flatnonzero(held)), held_out_only or not held.all()
        parts.append(rows)
    rows = concatenate(parts)
    with naming(path):
        if not len(rows):
            raise InputError("the model was trained on every row of this, so none is left to score")
        verdicts = detector.judge_encoded(detector.encoder.encode(rows), np.zeros(len(rows), bool))
    truth = scores.Truth.of(rows.labels, detector.encoder, told.normal or detector.decisions.normal)
    confusion = scores.Confusion.of(truth, [verdicts.classes], verdicts.alerts)
    split = config.split.split if held_out_only else "whole file"
    return Evaluation(confusion.scores(detector.encoder, split), held_out_only)


def _as_decided(detector: Detector, path: Path, told: Told, warn: Callable[[str], None]) -> Records:
    reader = detector.reader(path, told, warn)
    file = whole_file.read(path, detector.expected, [c.name for c in detector.encoder.categories])
    with naming(path):
        file = reader.completed(file)
        for number in detector.encoder.numbers:
            whole_file.refuse_non_numbers(file, number.name)
        labels, times = reader.labels(file), reader.times(file)
    reader.finish()
    return whole_file.records(
        file, Source(name=str(path), time=reader.clock.columns), labels, times
    )
