"""Scoring rows with a model file."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import observing
from gridids_flwr.data.encoding.encoder import UNLABELLED_CLASSES, Encoded
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.formats.typed import frame_blocks
from gridids_flwr.data.reading.reader import Expected, as_records
from gridids_flwr.data.reading.records import require
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.source_reader import SourceReader, Told
from gridids_flwr.detection import over_time, profile
from gridids_flwr.detection.litert import LiteNetwork
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError
from gridids_flwr.keys import listed
from gridids_flwr.temporal import budget
from gridids_flwr.temporal.observations import Observations
from gridids_flwr.temporal.scoring import Judged, Scorer
from gridids_flwr.temporal.timeline import Timeline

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
    novelty: Array  # the highest score but the classifier's: above 1 raises an alert
    unreadable: Array
    gaps: Array | None = None  # for each number, the readable rows in which it is missing
    over_time: Judged | None = None  # of the readable rows
    by_row: Array = field(default_factory=lambda: np.zeros(0, bool))  # the row models' own alerts


class Detector:
    """`Detector.load(path).score(frame)` gives the columns of `gridids detect --format scores`."""

    def __init__(self, model: ModelFile, false_alarm_rate: float | None = None) -> None:
        self.model, self.encoder = model, model.encoder
        self.classes = (*(model.encoder.classes or UNLABELLED_CLASSES), UNREADABLE)
        self.network = LiteNetwork(model.litert)
        self.decisions = _decisions(model)
        watched = self.decisions.with_role(Role.NUMBER) if model.temporal else []
        self.numbers = list(dict.fromkeys([*(n.name for n in self.encoder.numbers), *watched]))
        self.inputs = list(dict.fromkeys([*self.encoder.columns, *watched]))
        self.expected = Expected(
            positional=model.encoder.positional,
            inputs=self.inputs,
            decoding=self.decisions.decoding or Decoding(),
            points=self.inputs,
        )
        self.thresholds = model.manifest.thresholds
        self._levels: budget.Thresholds | None = None  # the temporal models', if not their own
        if false_alarm_rate is not None and model.temporal and model.temporal.site:
            self._levels = budget.for_records(model.temporal.site.ladder, false_alarm_rate)
            self.thresholds = over_time.row_thresholds(self._levels)
        elif false_alarm_rate is not None:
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
            detector.session().judge(
                pa.table({name: [""] for name in detector.inputs}), np.zeros(1)
            )
        except (ValueError, RuntimeError, LookupError, TypeError) as error:
            raise InputError(
                f"{path}: not a usable GridIDS model: its parts do not fit together"
            ) from error
        return detector

    def reader(self, source: object, told: Told, warn: Callable[[str], None]) -> SourceReader:
        """For one source, whose name stands before each warning."""
        return SourceReader(
            self.decisions, self.inputs, told, lambda text: warn(f"{source}: {text}")
        )

    def session(self, timeline: Timeline | None = None) -> Session:
        """For one source, which begins with no history unless it is given one."""
        temporal = self.model.temporal
        return Session(self, Scorer(temporal, self._levels, timeline) if temporal else None)

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row of alert, class, confidence and novelty for each row, under the same index.

        In long form there is one for each time, under the index of that time's first row. A
        model with history takes the frame for a whole source, in order.
        """
        import pandas as pd  # the command line does without it

        def read() -> Iterator[Block]:
            return frame_blocks(frame, self.encoder.positional)

        reader = self.reader("the frame", Told(), lambda _: None)
        blocks = map(reader.completed, filter(None, as_records(read(), self.expected, read)))
        session, scored = self.session(), []
        for block in blocks:
            seconds = reader.times(block).seconds if self.model.temporal else None
            verdicts = session.judge(block.table, seconds, block.broken)
            scored.append((block.lines - 1, self.as_table(verdicts)))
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
        """By the row models alone."""
        require(table, self.encoder.columns)
        values, unreadable = self.encoder.read_numbers(table)
        unreadable = unreadable if broken is None else unreadable | broken
        verdicts = self.judge_encoded(self.encoder.encode_values(values, table), unreadable)
        return replace(verdicts, gaps=np.count_nonzero(np.isnan(values) & ~unreadable, axis=1))

    def judge_encoded(self, rows: Encoded, unreadable: Array) -> Verdicts:
        normal = self.model.manifest.profile
        outputs = profile.localised(
            rows, self.network.predict(rows), normal.local if normal else []
        )
        errors = profile.novelties(outputs)
        alerts = self.thresholds.alerts(profile.margins(outputs, self.encoder), errors)
        novelty = errors / (self.thresholds.novelty or np.inf)
        if "logits" in outputs:
            by_class = np.ascontiguousarray(outputs["logits"].T)
            classes, confidence = by_class.argmax(0), 1 / np.exp(by_class - by_class.max(0)).sum(0)
        else:
            classes, confidence = _without_classes(alerts, novelty)
        return Verdicts(
            rows,
            outputs,
            np.where(unreadable, len(self.classes) - 1, classes),
            alerts | unreadable,
            np.where(unreadable, 0, confidence),
            np.where(unreadable, 0, novelty),
            unreadable,
            by_row=alerts,
        )


@dataclass(frozen=True)
class Session:
    """One source, judged block after block by all the models."""

    detector: Detector
    scorer: Scorer | None  # its `timeline` is all that is remembered

    def judge(
        self, table: pa.Table, seconds: Array | None, broken: Array | None = None
    ) -> Verdicts:
        """`seconds` are the records' times, which a model without history does not need."""
        if not self.scorer:
            return self.detector.judge(table, broken)
        assert seconds is not None
        verdicts, seen = self.observe(table, seconds, broken, self.scorer.timeline.records)
        judged, readable = self.scorer.judge(seen), ~verdicts.unreadable
        alerts, novelty = verdicts.alerts.copy(), verdicts.novelty.copy()
        alerts[readable] |= judged.fired > 0
        novelty[readable] = np.maximum(novelty[readable], np.minimum(judged.scores, 1e6))
        if not self.detector.encoder.classes:
            found = _without_classes(alerts[readable], novelty[readable])
            verdicts.classes[readable], verdicts.confidence[readable] = found
        return replace(verdicts, alerts=alerts, novelty=novelty, over_time=judged)

    def observe(
        self, table: pa.Table, seconds: Array, broken: Array | None, done: int
    ) -> tuple[Verdicts, Observations]:
        """The row models' verdicts, and the readable rows as the temporal models see them."""
        table, unreadable = observing.with_numbers_read(table, self.detector.decisions)
        verdicts = self.detector.judge(table, unreadable if broken is None else unreadable | broken)
        if verdicts.unreadable.any():
            table, seconds = table.filter(~verdicts.unreadable), seconds[~verdicts.unreadable]
        return verdicts, observing.observe(table, seconds, self.detector.decisions, done)


def _without_classes(alerts: Array, novelty: Array) -> tuple[Array, Array]:
    """The class and the confidence, from a model that was given no labels."""
    return alerts.astype(np.int64), np.maximum(novelty, 1) / (1 + novelty)


def _decisions(model: ModelFile) -> Decisions:
    """An encoder from release 0.1.0 has none; what its run was told stands in."""
    if model.encoder.decisions.roles:
        return model.encoder.decisions
    label, normal = (str(model.manifest.config.get(key) or "") for key in ("label", "normal"))
    return Decisions(roles={label: Role.LABEL} if label else {}, normal=tuple(listed(normal)))
