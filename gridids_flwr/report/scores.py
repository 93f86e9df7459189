"""From predictions to scores: equations 9 to 12 of HFed-IDS, and the rates of alerts."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import UNLABELLED_CLASSES, Encoder
from gridids_flwr.data.encoding.histograms import are_counts
from gridids_flwr.data.reading import cells, labels
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.errors import NoAnswerError
from gridids_flwr.report.result import ClassScores, Rates, Scores

MAX_UNSEEN = 1000  # labels; any more count with the last


@dataclass(frozen=True)
class Truth:
    classes: tuple[str, ...]  # the model's, then any that only these rows have
    is_normal: Array
    codes: Array  # -1 where the label is blank
    known: int  # how many of the classes are the model's

    @classmethod
    def of(cls, column: Column, encoder: Encoder, benign: Sequence[str] = ()) -> Truth:
        if not encoder.classes:
            codes = encoder.label_codes(column, other=1, normal=benign)
            return cls(UNLABELLED_CLASSES, np.array([True, False]), codes, len(UNLABELLED_CLASSES))
        codes, known = encoder.label_codes(column, other=-2, normal=benign), len(encoder.classes)
        words, positions = cells.as_words(column.filter(codes == -2))
        written = [word.strip() for word in words.to_pylist()]
        unseen = sorted({labels.key(word): word for word in written}.values())[:MAX_UNSEEN]
        lines = {labels.key(word): line for line, word in enumerate(unseen, start=known)}
        own = [lines.get(labels.key(word), known + len(unseen) - 1) for word in written]
        codes[codes == -2] = np.array(own, np.int32)[positions]
        is_normal = np.r_[encoder.is_normal, np.zeros(len(unseen), bool)]
        return cls((*encoder.classes, *unseen), is_normal, codes, known)


@dataclass(frozen=True)
class Confusion:
    """All that scores are made from, in counts that sites can add up."""

    unseen: tuple[str, ...]  # labels that training never saw; each of their rows is a miss
    table: Array  # labelled rows by (true class, predicted class, alert or not)
    unlabelled: Array  # the other rows by (alert or not)

    @classmethod
    def of(cls, truth: Truth, predictions: Sequence[Array], alerts: Array) -> Confusion:
        """Of one model, or the mean over several, beside the exported model's alerts."""
        shape, labelled = (len(truth.classes), truth.known, 2), truth.codes >= 0
        places = [
            np.ravel_multi_index((truth.codes[labelled], p[labelled], alerts[labelled] * 1), shape)
            for p in predictions
        ]
        table = np.bincount(np.concatenate(places), minlength=math.prod(shape)) / len(places)
        unlabelled = np.bincount(alerts[~labelled], minlength=2)
        return cls(truth.classes[truth.known :], table.reshape(shape), unlabelled)

    @classmethod
    def total(cls, summaries: Iterable[bytes], encoder: Encoder) -> Confusion:
        """The sum of the sites' own. One that is malformed is passed over."""
        known, parts = len(encoder.classes or UNLABELLED_CLASSES), []
        for summary in summaries:
            with suppress(wire.MalformedError):
                part = wire.unpack(cls, summary)
                shapes = part.table.shape, part.unlabelled.shape
                counts = np.r_[part.table.ravel(), part.unlabelled.ravel()]
                if shapes == ((known + len(part.unseen), known, 2), (2,)) and are_counts(counts):
                    parts.append(part)
        if not parts:
            raise NoAnswerError("no site sent its scores")
        spellings = {labels.key(label): label for part in parts for label in part.unseen}
        unseen = sorted(spellings.values())[:MAX_UNSEEN]
        lines = {labels.key(label): line for line, label in enumerate(unseen, start=known)}
        table = np.zeros((known + len(unseen), known, 2))
        for part in parts:
            own = [lines.get(labels.key(label), -1) for label in part.unseen]
            np.add.at(table, [*range(known), *own], part.table)
        return cls(tuple(unseen), table, np.sum([part.unlabelled for part in parts], axis=0))

    def scores(self, encoder: Encoder, split: str) -> Scores:
        # With no labels, every alert is counted as a false one. A few benign ones are no better.
        if not self.table[0 if encoder.classes else 1 :].any():
            quiet, alerts = self.unlabelled + self.table.sum(axis=(0, 1))
            rows = round(quiet + alerts)
            return Scores(split=split, rows=rows, false_alarm_rate=share(alerts, rows))
        classes = (*(encoder.classes or UNLABELLED_CLASSES), *self.unseen)
        is_normal = np.isin(classes, encoder.normal or UNLABELLED_CLASSES[:1])
        square = np.pad(self.table, ((0, 0), (0, len(self.unseen)), (0, 0)))
        return from_table(square, classes, is_normal, split)


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def from_table(table: Array, classes: Sequence[str], is_normal: Array, split: str) -> Scores:
    confusion, alerts = table.sum(axis=2), table[..., 1].sum(axis=1)
    rows, right = confusion.sum(axis=1), np.diag(confusion)
    total, normal = rows.sum(), rows[is_normal].sum()
    precision = right / np.maximum(confusion.sum(axis=0), 1e-9)
    recall = right / np.maximum(rows, 1e-9)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    rates = np.stack([precision, recall, f1], axis=1)
    return Scores(
        split=split,
        rows=round(total),
        accuracy=share(right.sum(), total),
        macro_f1=float(f1[rows > 0].mean()),
        majority_accuracy=share(rows.max(), total),
        false_alarm_rate=share(alerts[is_normal].sum(), normal),
        attack_recall=share(alerts[~is_normal].sum(), total - normal),
        alert_accuracy=share(alerts[~is_normal].sum() + normal - alerts[is_normal].sum(), total),
        weighted=Rates(*(rows @ rates / total).tolist()),
        classes={
            name: ClassScores(float(precision[i]), float(recall[i]), float(f1[i]), round(rows[i]))
            for i, name in enumerate(classes)
        },
        confusion=confusion.tolist(),
    )


def accuracy_by_group(
    truth: Array, predictions: Sequence[Array], groups: Array, count: int
) -> list[float | None]:
    counted = (truth >= 0) & (groups >= 0)
    is_right = np.mean([truth == predicted for predicted in predictions], axis=0)
    right = np.bincount(groups[counted], is_right[counted], minlength=count)
    rows = np.bincount(groups[counted], minlength=count)
    return list(map(share, right.tolist(), rows.tolist(), strict=True))
