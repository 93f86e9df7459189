"""Microseconds a row: the compiled loop against `model.fit`, and private steps against plain."""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.harness import show
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.splitting import corpus
from gridids_flwr.models import baselines, tae
from gridids_flwr.models.runtime import keras
from gridids_flwr.presets import resolution
from gridids_flwr.training.learner import Learner
from gridids_flwr.training.optimizer import StepRule
from gridids_flwr.training.private_learner import PrivateLearner

ROWS = 6400


def stock_transformer(
    width: int, heads: int, key_width: int, hidden: int, slope: float
) -> Callable[[Any], Any]:
    def apply(tokens: Any) -> Any:
        tokens = keras.layers.LayerNormalization()(
            tokens + keras.layers.MultiHeadAttention(heads, key_width)(tokens, tokens)
        )
        widened = keras.layers.LeakyReLU(slope)(keras.layers.Dense(hidden)(tokens))
        return keras.layers.LayerNormalization()(tokens + keras.layers.Dense(width)(widened))

    return apply


def stock_convolutions(filters: int, stages: int) -> Callable[[Any], Any]:
    def apply(signal: Any) -> Any:
        signal = signal[:, :, None]
        for _ in range(stages):
            signal = keras.layers.MaxPool1D(2)(
                keras.layers.Conv1D(filters, 3, padding="same", activation="relu")(signal)
            )
        return keras.layers.Flatten()(signal)

    return apply


def best_of(work: Callable[[], object], rows: float) -> float:
    seconds = []
    for _ in range(4):  # the first compiles
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds) / rows * 1e6


def learner_for(preset: str, model: str, **keys: object) -> Learner:
    dataset = "demo-pmu" if "gossip" in preset else "demo-meters"
    config = resolution.resolve(
        {
            "preset": preset,
            "model": model,
            "dataset": dataset,
            "sites": 4,
            "site-rows": ROWS // 4,
            "jitter": 0,
            **keys,
        }
    )
    rows = corpus.load(config.data, config.split).used_for(corpus.TRAIN)
    encoder = agreement.agree_alone(rows, config.encoding)
    return (PrivateLearner if config.private else Learner)(
        config.training, encoder, encoder.encode(rows)
    )


def in_loop(learner: Learner, rows: float) -> float:
    weights, random = learner.trainer.network.initial_weights(0), np.random.default_rng(0)
    return best_of(lambda: learner.train(weights, None, StepRule(1e-3), random), rows)


def in_fit(learner: Learner) -> float:
    with (
        mock.patch.object(tae, "Transformer", stock_transformer),
        mock.patch.object(baselines, "ConvolutionStack", stock_convolutions),
    ):
        model = learner.trainer.network.blueprint.build(0)
    rows, size = learner.rows, learner.settings.batch_size
    losses = {
        "logits": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        "error": "mean_absolute_error",
    }
    targets = {"logits": rows.labels, "error": np.zeros(len(rows), np.float32)}
    model.compile("adam", {name: losses[name] for name in model.output})
    inputs = [rows.numbers, rows.codes, np.arange(len(rows)) % size]
    return best_of(
        lambda: model.fit(
            inputs,
            {name: targets[name] for name in model.output},
            batch_size=size,
            shuffle=False,
            verbose=0,
        ),
        len(rows),
    )


def main() -> None:
    rows = []
    for preset, models in {
        "gossip": "tae",
        "gossip-paper": "tae cnn lstm rnn rbm",
        "hfed-ids-paper": "dnn-3 dnn-16 gru-mlp",
    }.items():
        for model in models.split():
            learner = learner_for(preset, model, local_epochs=1)
            stock, ours = in_fit(learner), in_loop(learner, ROWS)
            rows.append([model, preset, stock, ours, stock / ours])
    show(["Model", "Encoder of", "model.fit, µs", "Our loop, µs", "Ratio"], rows)

    rows = []
    for preset, model in (("hfed-ids", "transformer-idm"), ("gossip", "tae")):
        private = learner_for(preset, model, dataset="demo-meters", epsilon=3, local_steps=20)
        batch = round(ROWS * private.settings.privacy.sample_rate)
        keys = {"dataset": "demo-meters", "local_steps": 20, "batch_size": batch}
        plain = Learner(learner_for(preset, model, **keys).settings, private.encoder, private.rows)
        times = in_loop(plain, 20 * batch), in_loop(private, 20 * batch)
        rows.append([model, *times, times[1] / times[0]])
    show(["Model, steps of 640 rows", "Plain, µs", "Private, µs", "Ratio"], rows)


if __name__ == "__main__":
    main()
