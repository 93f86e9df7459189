from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gridids_flwr import wire
from gridids_flwr.data.encoding.agreement import FIRST_COUNT, Proposal
from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.exchange import messages
from gridids_flwr.exchange.messages import Summaries, TrainedModel, TrainRequest, Update
from gridids_flwr.training import batches, privacy
from gridids_flwr.transport.grid import Refusal, call
from tests.support import final_weights, simulated, started
from tests.test_models import learner_for


def clipped_sum(learner, weights, rows, norm):
    order = np.pad(rows, (0, 64 - len(rows)), constant_values=-1)[None]
    chunks = batches.chunks(learner.weighting, order, per_row=True)
    return learner.trainer.gradient(weights, chunks, learner.weighting.offsets, clip_norm=norm)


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
    deviation = 0.5 * privacy.noise_and_epsilon(learner.config)[0]
    assert stats.kstest(noise / deviation, "norm").pvalue > 1e-7


def test_batches_are_poisson():
    sizes = [len(privacy.poisson_batch(1000, 0.1)) for _ in range(3000)]
    assert np.mean(sizes) == pytest.approx(100, abs=1.2)
    assert np.var(sizes) == pytest.approx(90, rel=0.2)


def test_the_accountant_against_a_closed_form_and_a_published_figure():
    # One Gaussian step of deviation 1 has this delta at epsilon 1 (Balle and Wang 2018, theorem 8).
    delta = stats.norm.cdf(0.5 - 1) - np.e * stats.norm.cdf(-0.5 - 1)
    assert privacy.epsilon_spent(1.0, 1.0, 1, delta) == pytest.approx(1, abs=0.005)
    # Abadi et al. 2016, section 3.1, bound this case by 1.26; the exact accountant is tighter.
    assert 0.9 < privacy.epsilon_spent(4.0, 0.01, 10_000, 1e-5) < 1.26


@pytest.mark.parametrize("epsilon", [0.05, 3, 50])
def test_calibration_spends_nearly_all_and_never_more(epsilon):
    noise, spent = privacy.calibrate(epsilon, 0.1, 300, 1e-5)
    assert 0.99 * epsilon < spent <= epsilon
    assert privacy.epsilon_spent(noise, 0.1, 300, 1e-5, precision=epsilon / 10_000) <= epsilon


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


def test_a_private_site_gives_nothing_but_noised_updates_within_its_rounds():
    federation, sites = started(strategy="fedavg", epsilon=3)
    assert federation.encoder == nsl_kdd.SCHEMA
    trained = TrainedModel(wire.pack(federation.encoder), federation.state.weights)

    def ask(message_type, request, kind):
        return next(call(sites, message_type, {0: request}, kind))[1]

    for message_type, request in (
        (messages.SUMMARY, Proposal(FIRST_COUNT, nsl_kdd.SCHEMA)),
        (messages.PROFILE, trained),
        (messages.SCORE, trained),
    ):
        assert isinstance(ask(message_type, request, Summaries), Refusal)
    order = TrainRequest(
        1, federation.encoder.hash, trained.weights.tobytes(), True, trained.encoder
    )
    assert ask(messages.TRAIN_REQUEST, order, Update).rows == 1
    for number in (1, 4):
        assert (
            "stale or past the end"
            in ask(messages.TRAIN_REQUEST, replace(order, round=number), Update).reason
        )
