"""TensorFlow and Keras, imported quietly and set up for many small models at once."""

import os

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

tf.get_logger().setLevel("ERROR")

__all__ = ["keras", "tf"]
