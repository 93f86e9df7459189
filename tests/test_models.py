import numpy as np
import pytest

from gridids_flwr import wire
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.splitting import corpus
from gridids_flwr.detection import Detector
from gridids_flwr.errors import InputError
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.models import export, layers
from gridids_flwr.models.network import network_for
from gridids_flwr.models.runtime import keras, tf
from gridids_flwr.models.settings import NETWORKS
from gridids_flwr.training import batches
from gridids_flwr.training.learner import Learner
from gridids_flwr.training.optimizer import StepRule
from gridids_flwr.training.private_learner import PrivateLearner
from strategies import conclusion
from tests.support import configured

random = np.random.default_rng(0)


def assert_same_function(fast, stock, inputs):
    """Outputs and gradients agree once both have the same weights."""
    fast(inputs)
    for ours, theirs in zip(fast.trainable_variables, stock.trainable_variables, strict=True):
        values = random.normal(0, 0.4, ours.shape).astype(np.float32)
        ours.assign(values)
        theirs.assign(values.reshape(theirs.shape))
    direction = random.normal(size=stock(inputs).shape).astype(np.float32)
    results = []
    for model in (fast, stock):
        with tf.GradientTape() as tape:
            outputs = model(inputs)
            loss = tf.reduce_sum(outputs * direction)
        results.append(
            [outputs, *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_variables))]
        )
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=2e-3, atol=2e-4)


def test_the_transformer_equals_stock_layers():
    tokens = keras.Input((3, 8))
    mixed = keras.layers.LayerNormalization()(
        tokens + keras.layers.MultiHeadAttention(8, 8)(tokens, tokens)
    )
    widened = keras.layers.Dense(32, activation="relu")(mixed)
    stock = keras.Model(
        tokens, keras.layers.LayerNormalization()(mixed + keras.layers.Dense(8)(widened))
    )
    assert_same_function(
        layers.Transformer(8, 8, 8, 32), stock, random.normal(size=(5, 3, 8)).astype(np.float32)
    )


@pytest.mark.parametrize("length", [38, 9])
def test_the_convolutions_equal_stock_layers(length):
    stages = [
        layer
        for _ in range(2)
        for layer in (
            keras.layers.Conv1D(16, 3, padding="same", activation="relu"),
            keras.layers.MaxPool1D(2),
        )
    ]
    stock = keras.Sequential(
        [keras.Input((length,)), keras.layers.Reshape((length, 1)), *stages, keras.layers.Flatten()]
    )
    sparse = random.random((6, length)) * (random.random((6, length)) < 0.4)  # zeros make ties
    assert_same_function(layers.ConvolutionStack(16, 2), stock, sparse.astype(np.float32))


def test_the_embedding_equals_the_stock_layer():
    stock = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.Embedding(7, 4)])
    assert_same_function(
        layers.Embedding(7, 4), stock, random.integers(7, size=(9, 3), dtype=np.int32)
    )


def test_a_number_is_shared_between_its_two_nearest_knots():
    filled = layers.Bins([4, 1])(np.array([[0.375, 0.5]], np.float32))
    np.testing.assert_allclose(filled, [[0.5, 0.5, 0, 0, 0.5]])


def learner_for(**keys):
    config = configured(**keys)
    rows = corpus.load(config.data, config.split).used_for(corpus.TRAIN)
    encoder = agreement.agree_alone(rows, config.encoding)
    return (PrivateLearner if config.private else Learner)(
        config.training, encoder, encoder.encode(rows)
    )


@pytest.mark.parametrize(("encoder", "most"), [("min-max", 20_269), ("quantile", 20_503)])
def test_transformer_idm_stays_within_the_papers_size(encoder, most):
    learner = learner_for(encoder=encoder)
    assert (
        0.9 * most
        < network_for(learner.settings.model, learner.encoder).classifier_parameters
        <= most
    )


def test_a_model_too_large_for_memory_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="the limit is 4,000,000"):
        learner_for(options="width=2000000,hidden=2000000")


def test_a_very_long_round_is_shuffled_a_part_at_a_time():
    parts = list(batches.shuffled(10_000, 1500, 8192, np.random.default_rng(0)))
    assert [len(part) for part in parts] == [512, 512, 476]  # 2**22 rows are 512 batches
    assert set(np.bincount(np.concatenate(parts).ravel() + 1)[1:]) == {750}


def test_the_loop_takes_the_steps_of_keras_adam():
    learner = learner_for(local_steps=18, local_epochs="")  # past an epoch's short last batch
    network, weighting = learner.trainer.network, learner.weighting
    weights = network.initial_weights(0)
    ours, _ = learner.train(weights, None, StepRule(0.002), np.random.default_rng(1))

    model, adam = network.with_weights(weights), keras.optimizers.Adam(0.002)
    (order,) = batches.shuffled(
        len(learner.rows), 18, learner.settings.batch_size, np.random.default_rng(1)
    )
    for batch in order:
        rows = learner.rows.take(batch := batch[batch >= 0])
        with tf.GradientTape() as tape:
            logits = (
                model([rows.numbers, rows.codes, np.arange(len(batch))])["logits"]
                + weighting.offsets
            )
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(
                rows.labels, logits, weighting.weights[batch, 0]
            )
        gradients = tape.gradient(loss, model.trainable_variables)
        adam.apply_gradients(
            pair
            for pair in zip(gradients, model.trainable_variables, strict=True)
            if pair[0] is not None
        )
    inputs = [learner.rows.numbers, learner.rows.codes, np.arange(len(learner.rows))]
    np.testing.assert_allclose(
        learner.trainer.predict(ours, learner.rows)["logits"], model(inputs)["logits"], atol=0.02
    )


def test_sites_of_any_size_share_one_trace():
    learner = learner_for(batch_size=256)
    weights = learner.trainer.network.initial_weights(0)
    before = len(learner.trainer.run_chunk.traces)
    for size in (1, 257, 900):
        Learner(learner.settings, learner.encoder, learner.rows.take(slice(size))).train(
            weights, None, StepRule(0.01), random
        )
    assert len(learner.trainer.run_chunk.traces) == before + 1


@pytest.mark.parametrize(
    ("model", "dataset"),
    [*((name, "demo-meters") for name in NETWORKS), ("transformer-idm", "demo-pmu")],
)
def test_every_network_learns_and_exports_what_it_computes(tmp_path, model, dataset):
    learner = learner_for(model=model, dataset=dataset, local_steps=40, local_epochs="")
    start = learner.trainer.network.initial_weights(0)
    weights, _ = learner.train(start, None, StepRule(0.001), random)
    assert learner.loss(weights) < 0.8 * learner.loss(start)

    conclusion.model_file(
        configured(model=model, dataset=dataset),
        TrainedModel(wire.pack(learner.encoder), weights),
        [],
    ).save(tmp_path / "m")
    rows = learner.rows.take(slice(100))
    in_keras = export.load_keras(tmp_path / "m")([rows.numbers, rows.codes])["logits"]
    for logits in (
        Detector.load(tmp_path / "m").network.predict(rows)["logits"],
        learner.trainer.predict(weights, rows)["logits"],
    ):
        np.testing.assert_allclose(logits, in_keras, atol=1e-3)
