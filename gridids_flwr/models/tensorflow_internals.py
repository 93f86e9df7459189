"""All that GridIDS takes from the private parts of TensorFlow and Keras.

tests/test_internals.py watches them.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gridids_flwr.models.runtime import keras, tf

_tracing = threading.Lock()


@contextmanager
def without_weights() -> Iterator[None]:
    """Layers that are built here have their weights' shapes, and never get the weights."""
    from keras.src.backend.common.global_state import set_global_attribute

    try:
        with keras.StatelessScope(initialize_variables=False):
            yield
    finally:
        set_global_attribute("uninitialized_variables", [])


@contextmanager
def tracing() -> Iterator[None]:
    """One trace at a time. TensorFlow registers each use of a custom gradient for good, which
    would keep every graph of a long comparison alive."""
    with _tracing:
        before = set(registry := gradient_registry())
        yield
        for name in registry.keys() - before:
            if name.startswith("CustomGradient-"):
                del registry[name]


def gradient_registry() -> dict[str, Any]:
    from tensorflow.python.framework.ops import _gradient_registry

    registry: dict[str, Any] = _gradient_registry._registry
    return registry


class Compiled:
    """A function of arrays, traced and compiled by XLA once for each set of shapes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = tf.function(function, jit_compile=True, autograph=False)
        self.traces: dict[Any, Any] = {}

    def __call__(self, *arrays: Any) -> Any:
        tensors = [a if isinstance(a, tf.Tensor) else tf.constant(a) for a in arrays]
        shapes = tuple(
            array.shape if isinstance(array, np.ndarray) else array._shape_tuple()
            for array in arrays
        )
        if shapes not in self.traces:
            with tracing():
                if shapes not in self.traces:
                    self.traces[shapes] = self._function.get_concrete_function(*tensors)
        trace = self.traces[shapes]
        # The public call checks every argument's type again, which costs as much as a step.
        return trace._call_flat(tensors, trace.captured_inputs)
