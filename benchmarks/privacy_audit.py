"""A lower bound on epsilon, from telling whether one canary row was in a site's training.

The adversary knows the other rows, and sees the update of a real private round. It is
given the best case: the canary is sampled in every step.
"""

from dataclasses import replace
from unittest import mock

import numpy as np
from scipy.stats import beta

from benchmarks.harness import show
from benchmarks.training_step import learner_for
from gridids_flwr.arrays import Array
from gridids_flwr.training import privacy
from gridids_flwr.training.learner import Learner
from gridids_flwr.training.optimizer import StepRule

TRIALS, CLAIM = 1500, 3.0


def lower_bound(present: Array, absent: Array, delta: float) -> float:
    """At 95% confidence, by Clopper and Pearson. The threshold is chosen on other trials."""

    def bound(present: Array, absent: Array, threshold: float) -> float:
        hits, false_hits = (present > threshold).sum(), (absent > threshold).sum()
        true_rate = beta.ppf(0.025, hits, len(present) - hits + 1) if hits else 0
        false_rate = (
            beta.ppf(0.975, false_hits + 1, len(absent) - false_hits)
            if false_hits < len(absent)
            else 1
        )
        return float(np.log(max(true_rate - delta, 1e-9) / false_rate))

    half = len(present) // 2
    best = max(
        np.quantile(absent[:half], np.linspace(0.5, 1, 100)),
        key=lambda t: bound(present[:half], absent[:half], t),
    )
    return max(0.0, bound(present[half:], absent[half:], best))


def main() -> None:
    learner = learner_for(
        "hfed-ids",
        "transformer-idm",
        epsilon=CLAIM,
        rounds=1,
        local_steps=1,
        sample_rate=1,
        site_rows=10,
    )
    rows = learner.rows.take(np.arange(9))
    rows.numbers[0], rows.labels[0] = 1, 4  # the canary: unlike any other row
    worlds = replace(learner, rows=rows), replace(learner, rows=rows.take(slice(1, None)))
    weights, random = learner.trainer.network.initial_weights(0), np.random.default_rng(0)

    def update(world: Learner) -> Array:
        return np.asarray(
            world.train(weights, None, StepRule(0.01, signs=True), random)[0] - weights
        )

    def audit() -> float:
        present, absent = (
            np.array([update(world) @ direction for _ in range(TRIALS)]) for world in worlds
        )
        return lower_bound(present, absent, learner.settings.privacy.delta)

    with mock.patch.object(privacy, "gaussian_noise", lambda size, _: np.zeros(size, np.float32)):
        direction = worlds[1].gradient(weights, random) - worlds[0].gradient(weights, random)
        without_noise = audit()
    with_noise = audit()
    show(
        ["Claimed epsilon", "Lower bound", "With the noise removed"],
        [[CLAIM, with_noise, without_noise]],
    )
    if not with_noise < CLAIM < without_noise:
        raise SystemExit("the audit failed")


if __name__ == "__main__":
    main()
