"""What meters and regions both do with their own rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from clients import attacks
from clients.site import Site
from clients.state import SiteState
from gridids_flwr import plugins, wire
from gridids_flwr.arrays import Array, seeded
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.encoding.encoder import Encoded
from gridids_flwr.data.encoding.histograms import Sums, packed_counts
from gridids_flwr.detection import profile
from gridids_flwr.exchange import rules
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.report import scores
from gridids_flwr.training.batches import longest_update
from gridids_flwr.training.optimizer import StepRule

if TYPE_CHECKING:
    from gridids_flwr.training.learner import Learner


def summarise(site: Site, proposal: agreement.Proposal) -> bytes:
    if site.config.private and proposal.stage != agreement.SURVEY:
        raise wire.MalformedError("a private site gives no counts")
    return _as_told(site, agreement.summarise(proposal, site.training_rows(), site.config))


def _as_told(site: Site, summary: bytes) -> bytes:
    if site.attacks and site.config.attack == "false-summary":
        return attacks.false_summary(summary, seeded(site.config.seed, "attack", 0, site.index))
    return summary


def start_round(site: Site, state: SiteState, number: int) -> None:
    """Rounds only go forward and end with the run, so no message can overspend on privacy."""
    if not state.round < number <= site.config.rounds:
        raise wire.MalformedError(
            f"round {number} is stale or past the end; this site is at {state.round}"
        )
    state.round = number


def local_update(site: Site, state: SiteState, weights: Array, *, proximal: float = 0.0) -> Array:
    """The change of `weights` in this round's training, or what an attacker sends instead."""
    config = site.config
    random = seeded(config.seed, "train", state.round, site.index)
    rule = StepRule.of(config, (state.round - 1) / config.rounds, proximal)
    keeps_moments = (
        config.keep_moments or config.gossips or config.strategy in ("central", "isolated")
    )
    before = state.moments

    def train(learner: Learner) -> Array:
        trained, moments = learner.train(weights, before, rule, random)
        state.moments = moments if keeps_moments or learner.weighting.skewed else None
        longest = longest_update(config, learner.encoder, state.round, len(weights))
        return rules.clip(trained - weights, longest)

    return as_sent(site, state, train)


def as_sent(site: Site, state: SiteState, work: Callable[[Learner], Array]) -> Array:
    prepared = site.prepared(state.encoder)
    learner = prepared.learner
    if not site.attacks:
        return work(learner)

    def on_rows(rows: Encoded) -> Array:
        if rows is learner.rows:
            return work(learner)
        uncorrected = replace(site.config, skew_correction=False)  # which would undo a relabelling
        return work(replace(learner, config=uncorrected, rows=rows))

    attack = plugins.with_options(
        plugins.find(site.config.attack, attacks.ATTACKS), site.config.options
    )
    random = seeded(site.config.seed, "attack", state.round, site.index)
    return np.asarray(
        attack(attacks.Attacker(learner.rows, prepared.encoder, on_rows, random)), np.float32
    )


def claimed_rows(site: Site, state: SiteState) -> int:
    if site.config.private:  # a row count would leak, so all sites weigh the same
        return 1
    lie = attacks.FALSE_COUNT_FACTOR if site.attacks and site.config.attack == "false-count" else 1
    return lie * site.prepared(state.encoder).learner.weighting.counts_as


def describe_normal_rows(site: Site, trained: TrainedModel) -> bytes:
    """This site's part of the profile that thresholds and drift warnings rest on."""
    if site.config.private:
        raise wire.MalformedError("a private site gives no counts")
    prepared = site.prepared(trained.encoder)
    rows, trainer = prepared.learner.rows, prepared.learner.trainer
    held_out = (
        trainer.predict(trained.weights, prepared.held_out) if len(prepared.held_out) else None
    )
    errors = (
        trainer.predict(trained.weights, rows)["error"]
        if "error" in trainer.network.outputs
        else None
    )
    normal = rows.take(prepared.encoder.presumed_normal(rows.labels))
    return _as_told(site, packed_counts(profile.count(prepared.encoder, normal, held_out, errors)))


def score_own_test_rows(site: Site, trained: TrainedModel) -> bytes:
    """Counts of right and wrong answers, for a server that holds no test rows."""
    if site.config.private:
        raise wire.MalformedError("a private site gives no scores")
    prepared = site.prepared(trained.encoder)
    encoder, rows = prepared.encoder, prepared.encoder.encode(site.test_rows())
    outputs = prepared.learner.trainer.predict(trained.weights, rows)
    thresholds = profile.thresholds_for(profile.profile_of(trained.profile, encoder), site.config)
    alerts = thresholds.alerts(profile.margins(outputs, encoder), profile.novelties(outputs))
    classes = outputs["logits"].argmax(axis=1) if encoder.classes else alerts.astype(int)
    truth = rows.labels if encoder.classes else np.zeros(len(rows), int)
    return wire.pack(Sums(scores.tabulate(truth, classes, alerts, len(encoder.classes) or 2)))
