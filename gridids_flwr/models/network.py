"""A run's whole network, as a function of one flat vector of weights."""

import random
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gridids_flwr import plugins
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import InputError
from gridids_flwr.models import baselines
from gridids_flwr.models.inputs import Inputs, Shape
from gridids_flwr.models.layers import Tensor
from gridids_flwr.models.novelty import novelty
from gridids_flwr.models.runtime import keras, tf
from gridids_flwr.models.settings import ModelSettings
from gridids_flwr.models.tae import tae
from gridids_flwr.models.tensorflow_internals import without_weights
from gridids_flwr.models.transformer_idm import transformer_idm

MODELS = {
    "transformer-idm": transformer_idm,
    "tae": tae,
    "dnn-3": baselines.dnn_3,
    "dnn-16": baselines.dnn_16,
    "gru-mlp": baselines.gru_mlp,
    "cnn": baselines.cnn,
    "lstm": baselines.lstm,
    "rnn": baselines.rnn,
    "rbm": baselines.rbm,
}
MAX_PARAMETERS = 4_000_000
_building = threading.RLock()


@dataclass(frozen=True)
class Blueprint:
    """What decides a network's graph, and so what a compiled function can be reused for."""

    model: Any
    options: tuple[tuple[str, Any], ...]
    shape: Shape
    with_novelty: bool

    @classmethod
    def of(cls, settings: ModelSettings, encoder: Encoder) -> Blueprint:
        model = plugins.find(settings.model, MODELS)
        accepted = plugins.option_names(model) | plugins.option_names(novelty)
        options = tuple(
            item for item in plugins.parse_options(settings.options).items() if item[0] in accepted
        )
        return cls(
            model,
            options,
            Shape.of(encoder),
            settings.false_alarm_rate is not None or not encoder.classes,
        )

    def build(self, seed: int) -> keras.Model:
        """A model of (numbers, distinct codes, which) to some of `logits`, `error`, `novelty`."""
        with _building:
            outer_state = random.getstate()
            keras.utils.set_random_seed(seed)
            try:
                return self._assemble()
            finally:
                random.setstate(outer_state)

    def _assemble(self) -> keras.Model:
        inputs, outputs = Inputs(self.shape), {}

        def call(part: Any) -> Any:
            return part(
                inputs, **{k: v for k, v in self.options if k in plugins.option_names(part)}
            )

        if self.shape.classes:
            outputs["logits"] = call(self.model)
            if isinstance(outputs["logits"], tuple):
                outputs["logits"], reconstruction = outputs["logits"]
                outputs["error"] = keras.ops.mean(
                    keras.ops.square(reconstruction - inputs.numbers), 1
                )
            if getattr(outputs["logits"], "shape", None) != (None, self.shape.classes):
                raise InputError(
                    f"model {self.model.__name__} must return logits of (rows, inputs.classes)"
                )
        if self.with_novelty:
            outputs["novelty"] = call(novelty)
        model = keras.Model([inputs.numbers, inputs.distinct, inputs.which], outputs)
        if model.non_trainable_weights or any(_drops_out(layer) for layer in model.layers):
            raise InputError(
                f"model {self.model.__name__} has state or randomness of its own, which sites "
                "cannot share or repeat; use no BatchNormalization or Dropout"
            )
        if (count := model.count_params()) > MAX_PARAMETERS:
            raise InputError(f"the model has {count:,} parameters; the limit is {MAX_PARAMETERS:,}")
        return model


def _drops_out(layer: Any) -> bool:
    return isinstance(layer, keras.layers.Dropout | keras.layers.GaussianNoise)


class Network:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.shape = blueprint.shape
        if blueprint.options:  # a slip there could ask for more weights than memory holds
            with _building, without_weights():
                blueprint.build(0)
        self._model = blueprint.build(0)
        self.outputs = set(self._model.output)
        self._shapes = [tuple(variable.shape) for variable in self._model.trainable_variables]
        self._sizes = [int(np.prod(shape)) for shape in self._shapes]
        self.size = sum(self._sizes)
        self._unused_seeds = [variable.numpy() for variable in self._model.non_trainable_variables]
        self._initial: tuple[int, Array] | None = None

    @property
    def classifier_parameters(self) -> int:
        outputs = [tensor for name, tensor in self._model.output.items() if name != "novelty"]
        return int(keras.Model(self._model.inputs, outputs).count_params()) if outputs else 0

    def initial_weights(self, seed: int) -> Array:
        with _building:
            if self._initial is None or self._initial[0] != seed:
                variables = self.blueprint.build(seed).trainable_variables
                self._initial = (
                    seed,
                    np.concatenate([variable.numpy().ravel() for variable in variables]),
                )
            return self._initial[1].copy()

    def split(self, weights: Tensor) -> list[Tensor]:
        pieces = tf.split(weights, self._sizes)
        return [tf.reshape(piece, shape) for piece, shape in zip(pieces, self._shapes, strict=True)]

    def __call__(
        self, tensors: list[Tensor], numbers: Tensor, distinct: Tensor, which: Tensor
    ) -> dict[str, Tensor]:
        with _building:  # only ever traced, and Keras's scopes are not made for threads
            inputs = [numbers, distinct, which]
            outputs, _ = self._model.stateless_call(tensors, self._unused_seeds, inputs)
        return dict(outputs)

    def with_weights(self, weights: Array) -> keras.Model:
        model = self.blueprint.build(0)
        for variable, tensor in zip(model.trainable_variables, self.split(weights), strict=True):
            variable.assign(tensor)
        return model


_networks = lru_cache(maxsize=8)(Network)


def network_for(settings: ModelSettings, encoder: Encoder) -> Network:
    with _building:
        return _networks(Blueprint.of(settings, encoder))
