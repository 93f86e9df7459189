"""Trained weights as a model file, and the Keras model back out of one."""

import tempfile
from pathlib import Path

from gridids_flwr import __version__, wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import SYNTHETIC, Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.detection import profile
from gridids_flwr.detection.model_file import Manifest, ModelFile, TrainingFile
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.models.layers import RowNumbers, Tensor
from gridids_flwr.models.network import Network, network_for
from gridids_flwr.models.runtime import keras, tf, tracing
from gridids_flwr.process import silenced


def model_file(config: Config, trained: TrainedModel, files: list[TrainingFile]) -> ModelFile:
    encoder = wire.unpack(Encoder, trained.encoder)
    network = network_for(config, encoder)
    normal = profile.profile_of(trained.profile, encoder)
    manifest = Manifest(
        version=__version__,
        config=config.as_keys(),
        synthetic=config.dataset in SYNTHETIC,
        encoder_hash=encoder.hash,
        files=files,
        thresholds=profile.thresholds_for(normal, config),
        false_alarm_rate=config.false_alarm_rate,
        profile=normal,
    )
    return ModelFile(
        manifest, encoder, _as_keras(network, trained.weights), _as_litert(network, trained.weights)
    )


def _as_keras(network: Network, weights: Array) -> bytes:
    """A model of (numbers, codes), as `Encoder.encode` gives them."""
    numbers = keras.Input((len(network.shape.bins),), name="numbers")
    codes = keras.Input((len(network.shape.vocabularies),), dtype="int32", name="codes")
    model = keras.Model(
        [numbers, codes], network.with_weights(weights)([numbers, codes, RowNumbers()(codes)])
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        return Path(folder, "model.keras").read_bytes()


def _as_litert(network: Network, weights: Array) -> bytes:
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
