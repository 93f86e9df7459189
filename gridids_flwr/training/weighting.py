"""What each of a site's rows counts for in its loss, and the site in the average."""

from dataclasses import dataclass

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.training.settings import TrainingSettings

OVERALL_MIX, LARGEST_RATIO = 0.05, 1.5
SKEWED = 0.2  # the share of rows that would have to change class to give the overall mix
RARITY_POWER = 0.8  # at 1, every class would have the same say in the average
FEWEST_TO_TELL = 30  # labelled rows


@dataclass(frozen=True)
class Weighting:
    rows: Encoded
    weights: Array  # (rows, 3): in the class loss, the reconstruction loss and the novelty loss
    offsets: Array  # (classes,): added to the logits while training
    counts_as: int  # rows, when sites are averaged
    skewed: bool  # far from the overall mix of classes, and to be averaged under a server

    @classmethod
    def of(cls, rows: Encoded, encoder: Encoder, settings: TrainingSettings) -> Weighting:
        weights = _loss_weights(rows, encoder, settings)
        if not (settings.skew_correction and encoder.classes and encoder.class_shares):
            return cls(rows, weights, np.zeros(len(encoder.classes), np.float32), len(rows), False)
        overall = np.array(encoder.class_shares)
        own = np.bincount(rows.labels + 1, minlength=len(overall) + 1)[1:] + 0.01
        skewed = settings.pattern.averaged and _is_skewed(own, overall)
        counts_as = _rows_by_rarity(rows.labels, overall) if skewed else len(rows)
        return cls(rows, weights, _logit_offsets(own, overall), counts_as, skewed)

    @classmethod
    def even(cls, rows: Encoded, encoder: Encoder) -> Weighting:
        """No row's weight depends on another row, and the site's on none."""
        weights = np.ones((len(rows), 3), np.float32)
        weights[:, 0], weights[:, 2] = rows.labels >= 0, 0
        return cls(rows, weights, np.zeros(len(encoder.classes), np.float32), 1, False)


def _loss_weights(rows: Encoded, encoder: Encoder, settings: TrainingSettings) -> Array:
    by_class = np.ones(len(encoder.classes))
    if encoder.classes and encoder.class_shares:
        by_class = _class_weights(np.array(encoder.class_shares), settings.balance)
    in_classes = np.append(by_class, 0)[rows.labels]
    in_novelty = normal = encoder.presumed_normal(rows.labels)
    if encoder.classes and settings.model.false_alarm_rate:
        in_classes = in_classes * _rarity_among(rows, normal, settings.balance)
        in_novelty = normal * _rarity_among(rows, normal, 0.5)
    return np.stack([in_classes, np.ones(len(rows)), in_novelty], 1).astype(np.float32)


def _class_weights(shares: Array, power: float) -> Array:
    """Each share to minus `power`, scaled so that the mean row weighs 1."""
    return shares**-power / (shares ** (1 - power)).sum()


def _rarity_among(rows: Encoded, normal: Array, power: float) -> Array:
    """Weights that favour normal rows of rare categories, lest all false alarms fall on them."""
    _, ids = rows.distinct
    weights = np.ones(len(rows))
    rarity = (np.bincount(ids[normal])[ids[normal]] + 5.0) ** -power
    weights[normal] = rarity * len(rarity) / rarity.sum() if len(rarity) else 1
    return weights


def _is_skewed(own: Array, overall: Array) -> bool:
    """Whether these counts are far from the overall mix, or all but lack a class."""
    expected = overall * own.sum()
    apart = np.abs(own - expected).sum() / 2 / own.sum()
    lacking = (expected > FEWEST_TO_TELL) & (own < SKEWED * expected)
    return bool(own.sum() > FEWEST_TO_TELL and (apart > SKEWED or lacking.any()))


def _logit_offsets(own: Array, overall: Array) -> Array:
    """With these, a site hardly argues against a class that it lacks. Some of the overall mix
    stays in, or a site with one class would have nothing to teach."""
    ratios = (1 - OVERALL_MIX) * own / own.sum() / overall + OVERALL_MIX
    return np.asarray(np.log(np.minimum(ratios, LARGEST_RATIO)).astype(np.float32))


def _rows_by_rarity(labels: Array, overall: Array) -> int:
    """Adam's steps are as long at every site, so by rows alone the others would outvote a small
    site that is the only one to hold a class."""
    by_class = _class_weights(overall, RARITY_POWER)
    return max(round(float(np.append(by_class, 1)[labels].sum())), 1)
