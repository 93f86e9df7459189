"""TensorFlow and Keras, imported quietly and set up for many small models at once."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gridids_flwr.process import cores, hidden, quick_imports, silenced

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ["KERAS_BACKEND"] = "tensorflow"
# Sites run side by side, so splitting one site's small reductions over threads only costs time.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_experimental_ynn_fusion_type=dot")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(cores(), 2)))
os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(max(cores(), 2)))

# Keras wants these three for audio, wrappers and galleries: a third of its import.
with quick_imports(), silenced(), hidden("scipy", "sklearn", "matplotlib"):
    import keras
    import tensorflow as tf
    from keras.src.backend.common.global_state import set_global_attribute
    from tensorflow.python.framework.ops import _gradient_registry

tf.get_logger().setLevel("ERROR")

__all__ = ["keras", "tf", "tracing", "without_weights"]
_tracing = threading.Lock()


@contextmanager
def without_weights() -> Iterator[None]:
    """Layers that are built here have their weights' shapes, and never get the weights."""
    try:
        with keras.StatelessScope(initialize_variables=False):
            yield
    finally:
        set_global_attribute("uninitialized_variables", [])


@contextmanager
def tracing() -> Iterator[None]:
    """One trace at a time. TensorFlow registers each use of a custom gradient for good, which
    would keep every graph of a long comparison alive."""
    registry = _gradient_registry._registry
    with _tracing:
        before = set(registry)
        yield
        for name in registry.keys() - before:
            if name.startswith("CustomGradient-"):
                del registry[name]
