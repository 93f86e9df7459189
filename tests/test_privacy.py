from dataclasses import replace

import dp_accounting
import numpy as np
import pytest
from scipy import stats

from gridids_flwr.training import accounting, privacy
from gridids_flwr.training.accounting import Mechanism
from tests.support import final_weights, simulated
from tests.test_models import learner_for


def clipped_sum(learner, weights, rows, norm):
    settings = replace(learner.settings, privacy=replace(learner.settings.privacy, clip_norm=norm))
    return replace(learner, settings=settings).clipped_sum(weights, rows)


def test_clipping_on_paper_values():
    # With all weights 0 the five classes are equally likely, and only the last bias has a
    # gradient: 0.2 less the one-hot label, whose length is the root of 0.8.
    learner = learner_for(epsilon=1)
    zero = np.zeros(learner.trainer.network.size, np.float32)
    rows = np.flatnonzero(learner.rows.labels == 0)[:3]
    gradient = np.array([-0.8, 0.2, 0.2, 0.2, 0.2])
    np.testing.assert_allclose(clipped_sum(learner, zero, rows, 1.0)[-5:], 3 * gradient, atol=1e-5)
    np.testing.assert_allclose(
        clipped_sum(learner, zero, rows, 0.1)[-5:], 3 * 0.1 * gradient / 0.8**0.5, atol=1e-5
    )


@pytest.mark.parametrize(
    "keys", [{}, {"model": "tae"}, {"model": "lstm"}, {"model": "cnn"}], ids=str
)
def test_each_row_adds_exactly_the_clip_norm(keys):
    learner = learner_for(epsilon=1, **keys)
    weights = learner.trainer.network.initial_weights(0)
    alone = [clipped_sum(learner, weights, np.array([row]), 0.01) for row in range(8)]
    np.testing.assert_allclose(np.linalg.norm(alone, axis=1), 0.01, rtol=1e-3)
    np.testing.assert_allclose(
        clipped_sum(learner, weights, np.arange(8), 0.01), np.sum(alone, axis=0), atol=1e-6
    )


def test_a_private_gradient_carries_the_calibrated_gaussian_noise():
    learner = learner_for(epsilon=1, clip_norm=0.5)
    zero = np.zeros(learner.trainer.network.size, np.float32)
    noise = np.concatenate([learner.gradient(zero, None)[:-5] for _ in range(5)])
    deviation = 0.5 * learner.settings.privacy.mechanism()[0].noise
    assert stats.kstest(noise / deviation, "norm").pvalue > 1e-7


def test_batches_are_poisson():
    sizes = [len(privacy.poisson_batch(1000, 0.1)) for _ in range(3000)]
    assert np.mean(sizes) == pytest.approx(100, abs=1.2)
    assert np.var(sizes) == pytest.approx(90, rel=0.2)


def test_the_accountant_against_a_closed_form_and_a_published_figure():
    # One Gaussian step of deviation 1 has this delta at epsilon 1 (Balle and Wang 2018, theorem 8).
    delta = stats.norm.cdf(0.5 - 1) - np.e * stats.norm.cdf(-0.5 - 1)
    assert accounting.epsilon_spent([Mechanism(1.0, 1.0, 1)], delta) == pytest.approx(1, abs=0.005)
    # Abadi et al. 2016, section 3.1, bound this case by 1.26; the exact accountant is tighter.
    assert 0.9 < accounting.epsilon_spent([Mechanism(4.0, 0.01, 10_000)], 1e-5) < 1.26


@pytest.mark.parametrize("epsilon", [0.05, 3, 50])
def test_calibration_spends_nearly_all_and_never_more(epsilon):
    mechanism, spent = accounting.calibrate(epsilon, 0.1, 300, 1e-5)
    assert 0.99 * epsilon < spent <= epsilon
    exact = dp_accounting.pld.PLDAccountant(value_discretization_interval=epsilon / 10_000)
    step = dp_accounting.PoissonSampledDpEvent(0.1, dp_accounting.GaussianDpEvent(mechanism.noise))
    assert exact.compose(step, 300).get_epsilon(1e-5) <= epsilon


def test_the_seed_does_not_decide_a_private_run():
    assert np.abs(final_weights(epsilon=3) - final_weights(epsilon=3)).max() > 0.01


@pytest.mark.parametrize(
    "strategy", ["hierarchical", "central", "isolated", "random-walk", "FedAvg"]
)
def test_every_strategy_accounts_all_of_a_sites_steps(strategy):
    result = simulated(strategy=strategy, epsilon=3, local_steps=2)
    assert result.privacy.steps == 6
    assert 2.9 < result.privacy.epsilon <= 3
    assert result.anomaly_threshold is None


def test_a_row_whose_gradient_is_not_finite_adds_nothing():
    learner = learner_for(epsilon=1)
    weights = learner.trainer.network.initial_weights(0)
    learner.rows.numbers[0] = np.nan  # which also pads the batch
    np.testing.assert_allclose(
        learner.clipped_sum(weights, np.arange(9)),
        learner.clipped_sum(weights, np.arange(1, 9)),
        atol=1e-6,
        equal_nan=False,
    )


def test_a_private_simulation_holds_rows_out_by_their_own_hash():
    assert simulated(epsilon=3, rounds=1).test.split == "hash"
