"""Scoring rows with a model file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import UNLABELLED_CLASSES, Encoded
from gridids_flwr.data.reading.reader import flat_table
from gridids_flwr.detection import profile
from gridids_flwr.detection.litert import LiteNetwork
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Verdicts:
    rows: Encoded
    outputs: dict[str, Array]
    classes: Array  # positions in the detector's `classes`; the last is "unreadable"
    alerts: Array
    confidence: Array
    novelty: Array  # the reconstruction error, against its threshold: above 1 raises an alert
    unreadable: Array


class Detector:
    """`Detector.load(path).score(frame)` gives the columns of `gridids detect --format scores`."""

    def __init__(self, model: ModelFile, false_alarm_rate: float | None = None) -> None:
        self.model, self.encoder = model, model.encoder
        self.classes = (*(model.encoder.classes or UNLABELLED_CLASSES), UNREADABLE)
        self.network = LiteNetwork(model.litert)
        self.thresholds = model.manifest.thresholds
        if false_alarm_rate is not None:
            if not (model.manifest.profile and model.manifest.profile.held_out):
                raise InputError(
                    "this model holds no scores of held-out normal rows to set a false-alarm rate "
                    "by; run `gridids calibrate` first, or train with --false-alarm-rate"
                )
            self.thresholds = profile.for_false_alarm_rate(model.manifest.profile, false_alarm_rate)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, false_alarm_rate: float | None = None
    ) -> Detector:
        model = ModelFile.load(Path(path))
        try:
            detector = cls(model, false_alarm_rate)
            detector.judge(pa.table({name: [""] for name in model.encoder.columns}))
        except (ValueError, RuntimeError, LookupError, TypeError) as error:
            raise InputError(
                f"{path}: not a usable GridIDS model: its parts do not fit together"
            ) from error
        return detector

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row of alert, class, confidence and novelty for each row, under the same index."""
        import pandas as pd  # the command line does without it

        mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
        columns = [pa.array(column) for _, column in frame.astype(mixed).items()]
        headerless = self.encoder.positional and list(frame.columns) == list(range(len(columns)))
        given = self.encoder.positional if headerless else list(map(str, frame.columns))
        table = flat_table(pa.table(columns[: len(given)], names=given[: len(columns)]))
        slices = [
            self.judge(table.slice(start, 65536)) for start in range(0, max(len(table), 1), 65536)
        ]
        scores = pa.concat_tables(map(self.as_table, slices)).to_pandas()
        return pd.DataFrame(scores).set_index(frame.index)

    def as_table(self, verdicts: Verdicts) -> pa.Table:
        return pa.table(
            {
                "alert": verdicts.alerts.astype(np.int8),
                "class": pa.array(self.classes).take(verdicts.classes),
                "confidence": verdicts.confidence,
                "novelty": verdicts.novelty,
            }
        )

    def judge(self, table: pa.Table, broken: Array | None = None) -> Verdicts:
        rows, unreadable = self.encoder.encode_table(table)
        return self.judge_encoded(rows, unreadable if broken is None else unreadable | broken)

    def judge_encoded(self, rows: Encoded, unreadable: Array) -> Verdicts:
        outputs = self.network.predict(rows)
        errors = profile.novelties(outputs)
        alerts = self.thresholds.alerts(profile.margins(outputs, self.encoder), errors)
        novelty = errors / (self.thresholds.novelty or np.inf)
        if "logits" in outputs:
            by_class = np.ascontiguousarray(outputs["logits"].T)
            classes, confidence = by_class.argmax(0), 1 / np.exp(by_class - by_class.max(0)).sum(0)
        else:
            classes, confidence = alerts.astype(np.int64), np.maximum(novelty, 1) / (1 + novelty)
        return Verdicts(
            rows,
            outputs,
            np.where(unreadable, len(self.classes) - 1, classes),
            alerts | unreadable,
            np.where(unreadable, 0, confidence),
            np.where(unreadable, 0, novelty),
            unreadable,
        )
