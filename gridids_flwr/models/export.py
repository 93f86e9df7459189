"""Trained weights as a Keras and a LiteRT model, and the Keras model back out of a model file."""

import tempfile
from pathlib import Path

from gridids_flwr.arrays import Array
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.models.layers import RowNumbers, Tensor
from gridids_flwr.models.network import Network
from gridids_flwr.models.runtime import keras, tf
from gridids_flwr.models.tensorflow_internals import tracing
from gridids_flwr.process import silenced


def as_keras(network: Network, weights: Array) -> bytes:
    """A model of (numbers, codes), as `Encoder.encode` gives them."""
    numbers = keras.Input((len(network.shape.bins),), name="numbers")
    codes = keras.Input((len(network.shape.vocabularies),), dtype="int32", name="codes")
    model = keras.Model(
        [numbers, codes], network.with_weights(weights)([numbers, codes, RowNumbers()(codes)])
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        return Path(folder, "model.keras").read_bytes()


def as_litert(network: Network, weights: Array) -> bytes:
    tensors = [tensor.numpy() for tensor in network.split(weights)]

    def serve(numbers: Tensor, distinct: Tensor, which: Tensor) -> dict[str, Tensor]:
        return network(list(map(tf.constant, tensors)), numbers, distinct, which)

    with tracing():
        function = tf.function(serve, autograph=False).get_concrete_function(
            tf.TensorSpec((None, len(network.shape.bins)), tf.float32, "numbers"),
            tf.TensorSpec((None, len(network.shape.vocabularies)), tf.int32, "distinct"),
            tf.TensorSpec((None,), tf.int32, "which"),
        )
    with silenced():
        return bytes(
            tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
        )


def load_keras(path: str | Path) -> keras.Model:
    """The Keras model in a model file. Unlike the detector, this is only for trusted files."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.keras").write_bytes(ModelFile.load(Path(path)).keras)
        return keras.saving.load_model(Path(folder, "model.keras"), safe_mode=True)
