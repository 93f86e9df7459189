"""Scoring a saved model on a labelled file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridids_flwr.config import KEYS, Config
from gridids_flwr.data.reading.reader import naming, table_files
from gridids_flwr.data.reading.records import Records, concatenate
from gridids_flwr.data.sets.catalogue import DATASETS
from gridids_flwr.detection import Detector
from gridids_flwr.errors import InputError
from gridids_flwr.files import sha256_of
from gridids_flwr.keys import listed
from gridids_flwr.report import scores
from gridids_flwr.report.result import Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    held_out_only: bool  # the run trained on these files, so only its test rows were scored


def evaluate(detector: Detector, path: Path) -> Evaluation:
    manifest = detector.model.manifest
    config = Config.from_keys({key: value for key, value in manifest.config.items() if key in KEYS})
    known = {file.sha256: file for file in manifest.files}
    parts: list[Records] = []
    held_out_only = False
    for file in table_files(path):
        rows = DATASETS[config.data.dataset].read(file, config.data)
        if used := known.get(sha256_of(file)):
            held = np.unpackbits(np.frombuffer(used.test_rows, np.uint8), count=len(rows))
            rows, held_out_only = rows.take(np.flatnonzero(held)), held_out_only or not held.all()
        parts.append(rows)
    rows = concatenate(parts)
    with naming(path):
        if not len(rows):
            raise InputError("the model was trained on every row of this, so none is left to score")
        verdicts = detector.judge(rows.table)
        if verdicts.unreadable.any():
            raise InputError(
                f"row {verdicts.unreadable.argmax() + 1} has a word where the model needs a number"
            )
    truth = scores.Truth.of(rows.labels, detector.encoder, listed(config.columns.normal))
    confusion = scores.Confusion.of(truth, [verdicts.classes], verdicts.alerts)
    split = config.split.split if held_out_only else "whole file"
    return Evaluation(confusion.scores(detector.encoder, split), held_out_only)
