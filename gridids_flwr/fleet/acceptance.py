"""Whether a box should install a model, going by its own records. The verdict stays on the box."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading.records import Records
from gridids_flwr.detection import Detector
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError
from gridids_flwr.report.result import Scores
from gridids_flwr.report.scores import Confusion, Truth

# How far a model may fall short, beyond what chance explains.
BEHIND_THE_INSTALLED, BEHIND_NO_DETECTOR = 0.1, 0.25


def objection(
    candidate: ModelFile, installed: Path, records: Records, benign: list[str]
) -> str | None:
    """Why the candidate is clearly worse than the installed model, or than raising no alert."""
    try:
        new = _scores(Detector(candidate), records, benign)
    except InputError as error:
        return f"it cannot read this box's records: {error}"
    rivals = {
        "never alerting": (_never_alerting(candidate.encoder, records, benign), BEHIND_NO_DETECTOR)
    }
    with suppress(InputError):  # there is none, or it is for other records
        old = _scores(Detector.load(installed), records, benign)
        rivals["the installed model"] = old, BEHIND_THE_INSTALLED
    for rival, (scores, allowed) in rivals.items():
        for ours, theirs in zip(_shares_right(new), _shares_right(scores), strict=True):
            if ours is not None and theirs is not None and theirs - ours > allowed + new.rows**-0.5:
                return (
                    f"it is right on {ours:.0%} of {new.rows:,} of this box's records, "
                    f"and {rival} on {theirs:.0%}"
                )
    return None


def _scores(detector: Detector, records: Records, benign: list[str]) -> Scores:
    verdicts = detector.judge(records.table)
    truth = Truth.of(records.labels, detector.encoder, benign)
    classes = np.minimum(verdicts.classes, truth.known - 1)  # "unreadable" is no class of the model
    return Confusion.of(truth, [classes], verdicts.alerts).scores(detector.encoder, "")


def _never_alerting(encoder: Encoder, records: Records, benign: list[str]) -> Scores:
    truth = Truth.of(records.labels, encoder, benign)
    normal = np.full(len(records), truth.is_normal.argmax())
    return Confusion.of(truth, [normal], np.zeros(len(records), bool)).scores(encoder, "")


def _shares_right(scores: Scores) -> tuple[float | None, float | None]:
    """Of the classes, and of the alerts. With no labels, every alert counts as wrong."""
    if scores.accuracy is None:
        return None, 1 - (scores.false_alarm_rate or 0)
    return scores.accuracy, scores.alert_accuracy
