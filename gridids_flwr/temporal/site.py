"""Fitting a site's own baseline and thresholds to the shared model."""

from dataclasses import dataclass, replace

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import budget, learning, sequence, talkers
from gridids_flwr.temporal.budget import NEW_SHARE, Budget, Thresholds
from gridids_flwr.temporal.combinations import Known, Sightings, over_budget, without_suspects
from gridids_flwr.temporal.models import SharedModel, SiteModel, TemporalModel
from gridids_flwr.temporal.observations import among, duration
from gridids_flwr.temporal.period import END_SHARE, Period
from gridids_flwr.temporal.rhythm import Rhythm
from gridids_flwr.temporal.talkers import Talkers
from gridids_flwr.temporal.timeline import episodes


@dataclass(frozen=True)
class Fitted:
    model: TemporalModel
    notes: list[str]  # for the engineer


def fit(
    model: TemporalModel,
    period: Period,
    allowed: Budget,
    by_row: dict[str, Array],
    *,
    trained_on: bool,
) -> Fitted:
    """`by_row` holds the row models' scores for each record.

    A period that the model was trained on is trusted, and only its end gives thresholds. Any other
    gives them all through, and a few attacks may hide in it.
    """
    shared = model.shared
    process = learning.own_process(shared, period)
    scores = learning.continuous_scores(replace(shared, process=process), period) | by_row
    rows = period.last_rows if trained_on else np.flatnonzero(period.normal)
    suspect = np.zeros(len(period), bool)
    if not (trained_on and allowed.false_alarm_rate):
        trusted = _trusted(shared, scores, period, trained_on)
        own = {check: values[rows] for check, values in scores.items()}
        suspect[rows] = budget.suspects(own, trusted, period.elapsed[rows], shared.gap)

    steps = learning.sequences(shared, period)
    talk, roaming = talkers.sight(shared.kinds, period)
    unlearned = np.flatnonzero(suspect)
    if not trained_on:
        before = model.site
        steps, odd_steps = without_suspects(steps, (before or shared).sequence, suspect)
        talk, odd_talk = without_suspects(
            talk, before.talkers.known if before else Known(), suspect
        )
        unlearned = np.unique(np.r_[unlearned, odd_steps, odd_talk])

    at_end = allowed.allowance(len(period.last_rows), period.seconds(period.last_rows))
    known = talkers.learn(talk, roaming, period, at_end / END_SHARE * NEW_SHARE)
    allowance = allowed.allowance(len(rows), period.seconds(rows))
    rows = rows[~suspect[rows]]
    scores = {check: values[rows] for check, values in scores.items()}
    rungs = budget.ladder(scores)
    if allowed.false_alarm_rate:
        thresholds = budget.for_records(rungs, allowed.false_alarm_rate)
    else:
        thresholds = budget.for_incidents(scores, period.elapsed[rows], shared.gap, allowance)
        if allowance < 1 and (shared.sites > 1 or not trained_on):
            thresholds = _no_lower(thresholds, shared.thresholds)
    site = SiteModel(
        process,
        _own_sequence(shared.sequence, steps, period.end, at_end * NEW_SHARE),
        known,
        Rhythm.fit(period, shared.gap, wary=not trained_on) if shared.columns.clock else None,
        allowed,
        thresholds,
        rungs,
    )
    notes = _notes(period, shared, allowance, unlearned, known)
    return Fitted(TemporalModel(shared, site), notes)


def _trusted(
    shared: SharedModel, scores: dict[str, Array], period: Period, trained_on: bool
) -> dict[str, float]:
    """The highest scores known to be normal: at other sites, or earlier in training."""
    levels = dict(shared.thresholds.levels) if shared.sites > 1 or not trained_on else {}
    if trained_on:
        for check, values in scores.items():
            early = values[: period.end][period.normal[: period.end]]
            levels[check] = max(levels.get(check, 0), 1.5 * float(early.max()))
    return levels


def _no_lower(own: Thresholds, shared: Thresholds) -> Thresholds:
    levels = {
        check: max(level, shared.levels.get(check, level)) for check, level in own.levels.items()
    }
    return Thresholds(levels, own.release and max(own.release, shared.release or 0))


def _own_sequence(shared: Known, found: dict[str, Sightings], end: int, allowance: float) -> Known:
    """The shared combinations, and the site's own, which need no other site to vouch for them."""
    new = {check: seen[~among(seen.keys, shared.of(check))] for check, seen in found.items()}
    novelty = {check: int((seen.first >= end).sum()) for check, seen in new.items()}
    full = {check for check, seen in found.items() if len(seen.keys) > sequence.MAX_COMBINATIONS}
    off = shared.off | over_budget(novelty, allowance, few=sequence.FEW) | full
    keys = shared.keys | {
        check: np.union1d(shared.of(check), seen.keys) for check, seen in new.items()
    }
    return Known({check: known for check, known in keys.items() if check not in off}, off)


def _notes(
    period: Period, shared: SharedModel, allowance: float, unlearned: Array, known: Talkers
) -> list[str]:
    notes, gap, seconds = [], shared.gap, float(period.elapsed[-1]) * shared.columns.clock
    if allowance < 1:
        times = 1 / allowance - 1
        more = (
            f"{len(period) * times:,.0f} more records"
            + f" ({duration(seconds * times)})" * bool(seconds)
        )
        notes.append(
            f"{len(period):,} records are too few to show so low a rate of false alerts, so the "
            f"thresholds lie above every normal score; about {more} would show it"
        )
    if "talk" in known.unsettled:
        left = (
            "is no alert"
            if "talk" in known.known.off
            else "is an alert only if it lasts or comes in a burst"
        )
        notes.append(
            "devices kept starting conversations that never came again, so a new one between "
            f"known devices {left}; a longer period may settle that"
        )
    if len(unlearned):
        starts = unlearned[np.diff(period.elapsed[unlearned], prepend=-np.inf) > gap] + 1
        listed = ", ".join(map(str, starts[:5])) + ", ..." * (len(starts) > 5)
        notes.append(
            f"{episodes(period.elapsed[unlearned], gap)} episodes look like attacks, and were not "
            f"learned as normal: they begin at records {listed}"
        )
    return notes
