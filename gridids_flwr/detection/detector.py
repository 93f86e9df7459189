"""Scoring rows with a model file."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import UNLABELLED_CLASSES, Encoded
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.formats.typed import frame_blocks
from gridids_flwr.data.reading.reader import Expected, as_records
from gridids_flwr.data.reading.records import require
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.source_reader import SourceReader, Told
from gridids_flwr.detection import profile
from gridids_flwr.detection.litert import LiteNetwork
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError
from gridids_flwr.keys import listed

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
    gaps: Array | None = None  # for each number, the readable rows in which it is missing


class Detector:
    """`Detector.load(path).score(frame)` gives the columns of `gridids detect --format scores`."""

    def __init__(self, model: ModelFile, false_alarm_rate: float | None = None) -> None:
        self.model, self.encoder = model, model.encoder
        self.classes = (*(model.encoder.classes or UNLABELLED_CLASSES), UNREADABLE)
        self.network = LiteNetwork(model.litert)
        self.decisions = _decisions(model)
        self.expected = Expected(positional=model.encoder.positional, inputs=model.encoder.columns)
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

    def reader(self, source: object, told: Told, warn: Callable[[str], None]) -> SourceReader:
        """For one source, whose name stands before each warning."""
        return SourceReader(
            self.decisions, self.encoder.columns, told, lambda text: warn(f"{source}: {text}")
        )

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row of alert, class, confidence and novelty for each row, under the same index.

        In long form there is one for each time, under the index of that time's first row.
        """
        import pandas as pd  # the command line does without it

        def read() -> Iterator[Block]:
            return frame_blocks(frame, self.encoder.positional)

        reader = self.reader("the frame", Told(), lambda _: None)
        blocks = map(reader.completed, filter(None, as_records(read(), self.expected, read)))
        scored = [(b.lines - 1, self.as_table(self.judge(b.table, b.broken))) for b in blocks]
        rows, tables = zip(*scored, strict=True)
        scores = pd.DataFrame(pa.concat_tables(tables).to_pandas())
        return scores.set_index(frame.index[np.concatenate(rows)])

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
        require(table, self.encoder.columns)
        values, unreadable = self.encoder.read_numbers(table)
        unreadable = unreadable if broken is None else unreadable | broken
        verdicts = self.judge_encoded(self.encoder.encode_values(values, table), unreadable)
        return replace(verdicts, gaps=np.count_nonzero(np.isnan(values) & ~unreadable, axis=1))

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


def _decisions(model: ModelFile) -> Decisions:
    """An encoder from release 0.1.0 has none; what its run was told stands in."""
    if model.encoder.decisions.roles:
        return model.encoder.decisions
    label, normal = (str(model.manifest.config.get(key) or "") for key in ("label", "normal"))
    return Decisions(roles={label: Role.LABEL} if label else {}, normal=tuple(listed(normal)))
