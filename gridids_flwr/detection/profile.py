"""What normal traffic looks like to a model, in counts that sites can add up; and the thresholds
that follow from it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.encoding.histograms import packed_counts, tally_of
from gridids_flwr.detection.settings import ThresholdSettings
from gridids_flwr.errors import NoAnswerError
from gridids_flwr.temporal import vouching

MARGIN_EDGES = np.r_[0, np.geomspace(0.25, 256, 41)]
ERROR_EDGES = np.geomspace(1e-6, 10, 337)
_JOINT = (len(MARGIN_EDGES) + 1, len(ERROR_EDGES) + 1)
HEADROOM = 2.0  # over the highest normal novelty, where false alerts count as incidents
FEWEST_LOCAL, MAX_LOCAL = 20, 256  # rows in a combination of categories; combinations
VALUE_BINS = 10  # below 0, eight up to 1, and above


@dataclass(frozen=True)
class Thresholds:
    """A row raises an alert if its attack margin, or its novelty, is above these."""

    margin: float = 0.0
    novelty: float | None = None

    def alerts(self, margins: Array, novelties: Array) -> Array:
        return (margins > self.margin) | (novelties > (self.novelty or np.inf))


@dataclass(frozen=True)
class Profile:
    held_out: list[tuple[int, int, float]]  # margin bin, novelty bin, normal rows not trained on
    errors: list[float]  # training rows in each bin of a TAE's reconstruction error
    columns: list[list[float]]  # normal rows in each bin of each input, then with each code
    # From `calibrate`: the codes of traffic that is more novel at this site, and by what factor.
    local: list[tuple[list[int], float]] = field(default_factory=list)
    classifier_share: float = 0.5  # of the false alarms, at most

    @property
    def held_out_rows(self) -> int:
        return round(sum(count for _, _, count in self.held_out))


def margins(outputs: dict[str, Array], encoder: Encoder) -> Array:
    """The best attack logit less the best benign one: above 0 when the class is an attack."""
    if "logits" not in outputs:
        return np.full(len(outputs["novelty"]), -np.inf)
    by_class = outputs["logits"].T
    return np.asarray(
        by_class[~encoder.is_normal].max(0, initial=-np.inf) - by_class[encoder.is_normal].max(0)
    )


def novelties(outputs: dict[str, Array]) -> Array:
    error = outputs.get("novelty", outputs.get("error"))
    return np.zeros(len(outputs["logits"]), np.float32) if error is None else error


def local_traffic(
    rows: Encoded, outputs: dict[str, Array], encoder: Encoder
) -> list[tuple[list[int], float]]:
    """A site's own services are new to the model, and would use up all the false alarms allowed.
    So the novelty of each common combination of categories is measured against its own median.
    Not where the classifier sees attacks, which may hide in the period."""
    if not (encoder.classes and encoder.categories and "novelty" in outputs):
        return []
    (distinct, which), errors, local = rows.distinct, novelties(outputs), []
    counts, attacks, usual = np.bincount(which), margins(outputs, encoder) > 0, np.median(errors)
    for group in np.argsort(-counts, kind="stable")[
        : min((counts >= FEWEST_LOCAL).sum(), MAX_LOCAL)
    ]:
        if attacks[own := which == group].mean() < 0.5 and np.median(errors[own]) > usual:
            local.append((distinct[group].tolist(), float(np.median(errors[own]) / usual)))
    return local


def localised(
    rows: Encoded, outputs: dict[str, Array], local: list[tuple[list[int], float]]
) -> dict[str, Array]:
    if not local:
        return outputs
    (distinct, which), factors = rows.distinct, {tuple(codes): factor for codes, factor in local}
    own = np.array([factors.get(tuple(codes), 1) for codes in distinct.tolist()], np.float32)
    return outputs | {"novelty": outputs["novelty"] / own[which]}


def _sizes(encoder: Encoder) -> list[int]:
    return [
        math.prod(_JOINT),
        _JOINT[1],
        *[VALUE_BINS] * len(encoder.inputs),
        *encoder.vocabularies,
    ]


def merge(summaries: Iterable[bytes], encoder: Encoder, *, guarded: bool) -> Array:
    if encoder.temporal and guarded:
        summaries = _vouched_for(list(summaries), sum(_sizes(encoder)))
    tally = tally_of(summaries, (sum(_sizes(encoder)),))
    return tally.guarded() if guarded else tally.total


def _vouched_for(summaries: list[bytes], size: int) -> Iterator[bytes]:
    """Without scores higher than two sites reach: a single one would set an incident threshold."""
    sites = []
    for summary in summaries:
        with suppress(NoAnswerError):
            sites.append(tally_of([summary], (size,)).total.astype(np.int64))
    joints = [counts[: math.prod(_JOINT)].reshape(_JOINT) for counts in sites]
    tops = [np.argwhere(joint).max(axis=0, initial=0) for joint in joints]
    margin, error = vouching.highest(tops or [np.zeros(2, int)])
    for counts, joint in zip(sites, joints, strict=True):
        joint[margin + 1 :] = joint[:, error + 1 :] = 0
        yield packed_counts(counts)


def bins_of(rows: Encoded, encoder: Encoder) -> Array:
    """For each row, the bin of each of its inputs and codes, numbered across all columns."""
    count = len(encoder.inputs)
    off_the_knots = rows.numbers - 0.003  # where values pile up
    bins = np.clip(np.floor(off_the_knots * 8), 0, 7).astype(np.int32)
    bins += rows.numbers > 1.01
    bins -= rows.numbers < -0.01
    bins += 1 + VALUE_BINS * np.arange(count, dtype=np.int32)
    return np.hstack([bins, rows.codes + VALUE_BINS * count])


def usual_shares(profile: Profile | None, encoder: Encoder) -> list[Array]:
    """Normal rows' shares of each column's bins. A private model has no profile, and favours 0."""
    if profile:
        columns = profile.columns
    else:
        columns = [np.eye(1, size, min(size - 1, 1))[0].tolist() for size in _sizes(encoder)[2:]]
    return [np.array(counts) / max(sum(counts), 1) for counts in columns]


def count(
    encoder: Encoder,
    normal: Encoded | None,
    held_out: dict[str, Array] | None,
    errors: Array | None,
) -> Array:
    """One site's part of the profile, from its normal rows and the model's outputs."""
    joint, by_error = np.zeros(_JOINT, np.int64), np.zeros(_JOINT[1], np.int64)
    if held_out:
        cells = (
            np.searchsorted(MARGIN_EDGES, margins(held_out, encoder)),
            np.searchsorted(ERROR_EDGES, novelties(held_out)),
        )
        np.add.at(joint, cells, 1)
    if errors is not None:
        np.add.at(by_error, np.searchsorted(ERROR_EDGES, errors), 1)
    bins = np.zeros(0, int) if normal is None else bins_of(normal, encoder).ravel()
    by_column = np.bincount(bins, minlength=sum(_sizes(encoder)[2:]))
    return np.asarray(np.r_[joint.ravel(), by_error, by_column])


def profile_of(counts: Array | None, encoder: Encoder) -> Profile | None:
    if counts is None:
        return None
    joint, errors, *columns = np.split(counts.astype(float), np.cumsum(_sizes(encoder))[:-1])
    joint = joint.reshape(_JOINT)
    held_out = [(int(m), int(e), float(joint[m, e])) for m, e in zip(*joint.nonzero(), strict=True)]
    return Profile(held_out, errors.tolist(), [column.tolist() for column in columns])


def for_false_alarm_rate(profile: Profile, rate: float) -> Thresholds:
    """Thresholds at which the two alerts together fire on at most `rate` of new normal rows.

    The classifier keeps its own decision unless that takes more than its share of the allowance.
    """
    joint = np.zeros(_JOINT)
    for margin_bin, error_bin, rows in profile.held_out:
        joint[margin_bin, error_bin] = rows
    allowed = max(rate * (joint.sum() + 1) - 1, 0)  # a new row is as likely as any to rank first
    has_novelty = joint[:, 1:].any()
    margin_bin = _lowest_edge(
        joint.sum(axis=1), allowed * (profile.classifier_share if has_novelty else 1)
    )
    quiet = joint[: margin_bin + 1].sum(axis=0)
    error_bin = _lowest_edge(quiet, allowed - joint[margin_bin + 1 :].sum())
    return Thresholds(
        float(MARGIN_EDGES[margin_bin]), float(ERROR_EDGES[error_bin]) if has_novelty else None
    )


def _lowest_edge(counts: Array, allowed: float) -> int:
    """The first edge with no more than `allowed` rows above it."""
    above = counts[::-1].cumsum()[::-1][1:]
    return min(int((above > allowed).sum()), len(above) - 1)


def inflection(errors: Array) -> float | None:
    """The gossip paper's threshold: where the sorted errors lie furthest below their chord."""
    occupied = np.flatnonzero(errors[:-1])
    if len(occupied) < 3:
        return None
    values, ranks = ERROR_EDGES[occupied], errors[occupied].cumsum()
    rise, run = (values - values[0]) / np.ptp(values), (ranks - ranks[0]) / np.ptp(ranks)
    return float(values[(run - rise).argmax()])


def thresholds_for(
    profile: Profile | None, settings: ThresholdSettings, *, over_time: bool = False
) -> Thresholds:
    """With `over_time`, for a site with no thresholds of its own, beside the temporal models."""
    if profile is None:
        return Thresholds()
    if over_time and profile.held_out:
        if rate := settings.allowed.false_alarm_rate:
            return for_false_alarm_rate(profile, rate / 2)
        highest = for_false_alarm_rate(profile, 0)
        return Thresholds(highest.margin, highest.novelty and HEADROOM * highest.novelty)
    if settings.false_alarm_rate and profile.held_out:
        return for_false_alarm_rate(profile, settings.false_alarm_rate)
    errors = np.array(profile.errors)
    if (bend := inflection(errors)) is None:
        return Thresholds()
    lowest = ERROR_EDGES[_lowest_edge(errors, settings.anomaly_share * errors.sum())]
    return Thresholds(novelty=max(bend, float(lowest)))
