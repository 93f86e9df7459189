"""From predictions to scores: equations 9 to 12 of HFed-IDS, and the rates of alerts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import UNLABELLED_CLASSES, Encoder
from gridids_flwr.data.encoding.survey import BENIGN
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.report.result import ClassScores, Rates, Scores


@dataclass(frozen=True)
class Truth:
    classes: tuple[str, ...]  # the model's, then any that only these rows have
    is_normal: Array
    codes: Array  # -1 where the label is blank

    @classmethod
    def of(cls, labels: Column, encoder: Encoder, benign: Sequence[str] = ()) -> Truth:
        if not encoder.classes:
            words = [cells.label_word(word) for word in benign] or BENIGN
            codes = cells.label_codes(labels, words, other=len(words))
            return cls(
                UNLABELLED_CLASSES,
                np.array([True, False]),
                np.where(codes < 0, -1, codes // len(words)),
            )
        known = {"", *map(cells.label_word, encoder.classes)}
        written = {
            cells.label_word(word): word.strip() for word in cells.as_words(labels)[0].to_pylist()
        }
        classes = (
            *encoder.classes,
            *sorted(written[word] for word in written.keys() - known)[:1000],
        )
        is_normal = np.array([name in encoder.normal for name in classes])
        return cls(classes, is_normal, cells.label_codes(labels, classes, other=-1))


def tabulate(truth: Array, predicted: Array, alerts: Array, classes: int) -> Array:
    """Labelled rows by (true class, predicted class, alert or not)."""
    cell = ((truth.astype(np.int64) * classes + predicted) * 2 + alerts)[truth >= 0]
    return np.bincount(cell, minlength=2 * classes**2).reshape(classes, classes, 2)


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def from_table(table: Array, classes: Sequence[str], is_normal: Array, split: str) -> Scores:
    confusion, alerts = table.sum(axis=2), table[..., 1].sum(axis=1)
    rows, right = confusion.sum(axis=1), np.diag(confusion)
    total, normal = rows.sum(), rows[is_normal].sum()
    if not total:
        return Scores(split=split, rows=0)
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


def score(truth: Truth, predictions: Sequence[Array], alerts: Array, split: str) -> Scores:
    """The scores of one model, or the mean over several, beside the exported model's alerts."""
    if not (truth.codes >= 0).any():  # with no labels, every alert is counted as a false one
        return Scores(
            split=split, rows=len(alerts), false_alarm_rate=share(alerts.sum(), len(alerts))
        )
    tables = [
        tabulate(truth.codes, predicted, alerts, len(truth.classes)) for predicted in predictions
    ]
    return from_table(np.mean(tables, axis=0), truth.classes, truth.is_normal, split)


def accuracy_by_group(
    truth: Array, predictions: Sequence[Array], groups: Array, count: int
) -> list[float | None]:
    counted = (truth >= 0) & (groups >= 0)
    is_right = np.mean([truth == predicted for predicted in predictions], axis=0)
    right = np.bincount(groups[counted], is_right[counted], minlength=count)
    rows = np.bincount(groups[counted], minlength=count)
    return list(map(share, right.tolist(), rows.tolist(), strict=True))
