"""How sites learn the process and sequence models together, in four passes.

In each pass every site calls `summarise`, and whoever holds the summaries calls `advance`. No
summary holds an address, and none grows with the number of records.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gridids_flwr import wire
from gridids_flwr.temporal import budget, kinds, sequence, vouching
from gridids_flwr.temporal.budget import Budget, Thresholds
from gridids_flwr.temporal.kinds import Columns, Kind
from gridids_flwr.temporal.learning import continuous_scores, moments, own_process, sequences
from gridids_flwr.temporal.models import SharedModel
from gridids_flwr.temporal.period import Period
from gridids_flwr.temporal.process import Moments, Process
from gridids_flwr.temporal.sequence import Seen
from gridids_flwr.temporal.signals import Habits, signals_of
from gridids_flwr.temporal.timeline import Timeline

KINDS, HABITS, SUMS, LEVELS, AGREED = range(5)


@dataclass(frozen=True)
class Proposal:
    stage: int
    model: SharedModel
    budget: Budget = field(default_factory=Budget)

    @property
    def agreed(self) -> bool:
        return self.stage == AGREED

    @property
    def learned(self) -> SharedModel | None:
        """None if no site had enough records."""
        return self.model if self.agreed and self.model.kinds else None


@dataclass(frozen=True)
class _Votes:
    kinds: dict[str, Kind]
    gap: float


@dataclass(frozen=True)
class _Sums:
    moments: Moments | None
    seen: dict[str, Seen]
    allowance: float


def first_proposal(columns: Columns, allowed: Budget) -> Proposal:
    return Proposal(KINDS, SharedModel(columns), allowed)


def summarise(proposal: Proposal, period: Period) -> bytes:
    """What one site says of its training records in this pass: nothing, if too few are in order."""
    model = proposal.model
    if period.lacking or period.shuffled:
        return b""
    if proposal.stage == KINDS:
        return wire.pack(_Votes(kinds.vote(model.columns, period.without_attacks()), period.gap))
    if proposal.stage == HABITS:
        pieces = (piece for part in period.without_attacks() for piece in Timeline().follow(part))
        return wire.pack(Habits.of(model.signals, pieces))
    rows = period.last_rows
    allowance = proposal.budget.allowance(len(rows), period.seconds(rows))
    if proposal.stage == SUMS:
        seen = {
            check: Seen.of(check, own, period.end)
            for check, own in sequences(model, period).items()
        }
        return wire.pack(_Sums(moments(model, period), seen, allowance))
    scores = continuous_scores(replace(model, process=own_process(model, period)), period)
    scores = {check: own[rows] for check, own in scores.items()}
    if rate := proposal.budget.false_alarm_rate:  # the row models have the other half
        return wire.pack(budget.for_records(budget.ladder(scores), rate / 2))
    return wire.pack(budget.for_incidents(scores, period.elapsed[rows], model.gap, allowance))


def advance(proposal: Proposal, summaries: Iterable[bytes]) -> Proposal:
    """The next proposal. A summary that is malformed or impossible is passed over."""
    step = (_with_kinds, _with_habits, _with_sums, _with_levels)[proposal.stage]
    if (model := step(proposal.model, list(summaries))) is None:
        return replace(proposal, stage=AGREED, model=SharedModel(proposal.model.columns))
    return replace(proposal, stage=proposal.stage + 1, model=model)


def agree(columns: Columns, sites: Sequence[Period], allowed: Budget) -> SharedModel | None:
    """All the passes, in one process."""
    proposal = first_proposal(columns, allowed)
    while not proposal.agreed:
        proposal = advance(proposal, [summarise(proposal, period) for period in sites])
    return proposal.learned


def _readable[T](kind: type[T], summaries: list[bytes]) -> Iterator[T]:
    for summary in summaries:
        with suppress(wire.MalformedError):
            yield wire.unpack(kind, summary)


def _with_kinds(model: SharedModel, summaries: list[bytes]) -> SharedModel | None:
    if not (sites := [site for site in _readable(_Votes, summaries) if 0 < site.gap < 1e9]):
        return None
    agreed = kinds.agree(model.columns, [site.kinds for site in sites])
    gap = float(np.median([site.gap for site in sites]))
    return replace(model, kinds=agreed, signals=signals_of(model.columns, agreed), gap=gap)


def _with_habits(model: SharedModel, summaries: list[bytes]) -> SharedModel | None:
    sites = [site for site in _readable(Habits, summaries) if site.fits(model.signals)]
    return replace(model, habits=Habits.merged(model.signals, sites)) if sites else None


def _with_sums(model: SharedModel, summaries: list[bytes]) -> SharedModel | None:
    sites = [
        site
        for site in _readable(_Sums, summaries)
        if 0 <= site.allowance < math.inf
        and len(site.seen) <= sequence.MAX_CHECKS
        and all(seen.fits for seen in site.seen.values())
        and (not model.signals or (site.moments and site.moments.fits(len(model.signals))))
    ]
    if not sites or model.habits is None:
        return None
    allowance = len(sites) * float(np.median([site.allowance for site in sites]))
    sums = [site.moments for site in sites if site.moments]
    return replace(
        model,
        process=Process.fit(model.habits, sums) if model.signals else None,
        sequence=sequence.merge([site.seen for site in sites], allowance * budget.NEW_SHARE),
    )


def _with_levels(model: SharedModel, summaries: list[bytes]) -> SharedModel | None:
    """What two sites find normal is normal: a site that has seen no fault yet inherits that."""
    checks = model.continuous_checks
    sites = [
        [site.release or 0, *(site.levels[check] for check in checks)]
        for site in _readable(Thresholds, summaries)
        if set(checks) <= set(site.levels)
    ]
    if not (usable := [np.array(site) for site in sites if all(0 <= x < 1e15 for x in site)]):
        return None
    release, *levels = vouching.highest(usable).tolist()
    thresholds = Thresholds(dict(zip(checks, levels, strict=True)), release or None)
    return replace(model, thresholds=thresholds, sites=len(usable))
