"""One budget of false alerts for all the models, and the thresholds that keep to it."""

import math
from dataclasses import dataclass, field

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal.timeline import DAY, SHORTEST_GAP, episodes

RECORDS_AN_INCIDENT = 1000
NEW_SHARE = 0.125  # of the budget, each, for new combinations in the sequence and the baseline
RECORD_SECONDS = DAY / RECORDS_AN_INCIDENT  # at which the two default budgets are the same
SMOOTHED = "process"
MARGIN, NOVELTY = "margin", "novelty"  # the row models' scores
# Each check's part of the budget, and the score below which it never alerts.
_SHARES = {"frozen": 0.5, "missing": 0.5, MARGIN: 6.0, "signal": 1.0, NOVELTY: 1.0, SMOOTHED: 6.0}
LEAST = {SMOOTHED: 0.05, MARGIN: 0.0, "signal": 0.5, NOVELTY: 0.0, "frozen": 3.0, "missing": 3.0}
_LOGARITHMIC = (SMOOTHED, "signal")
_MOST_ALERTING = 0.1  # of normal records: one endless incident would meet any budget
_TAILS = np.geomspace(1e-6, 0.6, 240)


@dataclass(frozen=True)
class Budget:
    """With neither set: one false incident a day or in 1,000 records, whichever is fewer."""

    incidents_a_day: float | None = None
    false_alarm_rate: float | None = None  # counts records, and wins

    @classmethod
    def of(cls, counts: str, incidents_a_day: float | None, rate: float | None) -> Budget:
        return cls(incidents_a_day, rate if counts == "rows" else None)

    def allowance(self, records: int, seconds: float) -> float:
        """The false incidents allowed in so many records over so long."""
        if self.false_alarm_rate:
            return self.false_alarm_rate * records
        if self.incidents_a_day and seconds:
            return self.incidents_a_day * seconds / DAY
        return min(seconds / DAY or math.inf, records / RECORDS_AN_INCIDENT)


@dataclass(frozen=True)
class Thresholds:
    levels: dict[str, float] = field(default_factory=dict)  # a score above its level is an alert
    release: float | None = None  # a process alert lasts until its score is back under this


@dataclass(frozen=True)
class Rung:
    """Levels, and the share of normal records above any of them."""

    false_alarm_rate: float
    levels: dict[str, float]


def for_incidents(
    scores: dict[str, Array], elapsed: Array, gap: float, allowance: float
) -> Thresholds:
    """Levels at which new records like these raise about `allowance` incidents at most."""
    levels, left = {}, allowance * (1 - 2 * NEW_SHARE)
    waiting = [check for check in _SHARES if check in scores]
    while waiting:
        part = left * _SHARES[waiting[0]] / sum(map(_SHARES.__getitem__, waiting))
        own = scores[check := waiting.pop(0)]
        levels[check] = max(_level(check, own, elapsed, gap, part), LEAST[check])
        # One that its least level holds back leaves the rest of its part to the others.
        left -= (
            episodes(elapsed[own > levels[check]], gap) if levels[check] == LEAST[check] else part
        )
    if SMOOTHED not in scores or gap <= SHORTEST_GAP:  # which bridges an alert's dips by itself
        return Thresholds(levels)
    return Thresholds(levels, float(np.quantile(scores[SMOOTHED], 0.95)))


def _level(check: str, scores: Array, elapsed: Array, gap: float, allowance: float) -> float:
    ranked = np.sort(scores)[::-1].astype(float)
    if allowance < 1:
        if check == MARGIN:  # a classifier's margins have no tail to speak of
            return float(ranked[0])
        # Too short to show this rate: beyond the highest score, as far as the tail's slope says.
        upper, lower = np.quantile(scores, [0.99, 0.9])
        slope = max((upper - lower) / math.log(10), ranked[0] / 50)
        # But to no more than four times the worst residual, or real faults would blind a check.
        most = math.log(4**2) if check in _LOGARITHMIC else 3 * ranked[0]
        return float(ranked[0] + min(-slope * math.log(max(allowance, 1e-4)), most))
    level = ranked[0]
    for rank in np.unique(np.geomspace(1, max(len(ranked) * _MOST_ALERTING, 1), 100).astype(int)):
        # A new period is as likely as this one to hold the next highest episode.
        if episodes(elapsed[scores > ranked[rank]], gap) + 1 > allowance:
            break
        level = ranked[rank]
    return float(level)


def ladder(scores: dict[str, Array]) -> list[Rung]:
    """Ever lower levels, for a budget that counts records."""
    count = len(next(iter(scores.values()), ()))
    most = max((_SHARES[check] for check in scores), default=1)
    ranked = {check: np.sort(own)[::-1] for check, own in scores.items()}
    rungs: list[Rung] = []
    for tail in _TAILS if count else ():
        levels = {
            check: max(float(own[int(tail * count * _SHARES[check] / most)]), LEAST[check])
            for check, own in ranked.items()
        }
        if not rungs or levels != rungs[-1].levels:
            above = np.any([scores[check] > level for check, level in levels.items()], axis=0)
            rungs.append(Rung((int(above.sum()) + len(scores) / 2) / (count + 1), levels))
    return rungs


def for_records(rungs: list[Rung], rate: float) -> Thresholds:
    within = [rung for rung in rungs if rung.false_alarm_rate <= rate] or rungs[:1]
    return Thresholds(within[-1].levels if within else {})


def suspects(
    scores: dict[str, Array], trusted: dict[str, float], elapsed: Array, gap: float
) -> Array:
    """The records of episodes that score far beyond both the bulk and any level known to be
    normal. Hidden attacks, unless they are so many that they must be the site's nature."""
    found = np.zeros(len(elapsed), bool)
    for check, own in scores.items():
        middle, upper = np.quantile(own, [0.5, 0.75])
        far = max(upper + 12 * (upper - middle), 1.2 * trusted.get(check, 0), LEAST[check])
        if check == MARGIN:
            far = max(trusted.get(check, 0), 0)
        raised = np.flatnonzero(own > min(upper + 2 * (upper - middle), far))
        episode = np.cumsum(np.diff(elapsed[raised], prepend=-np.inf) > gap)
        rows = raised[np.isin(episode, episode[own[raised] > far])]
        if len(rows) <= len(own) / 4:
            found[rows] = True
    return found
