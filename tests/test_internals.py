"""The private parts of Flower, Ray and TensorFlow that GridIDS uses. Upgrades fail here first."""

import ast
import inspect
import re

import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, RecordDict

from gridids_flwr.models import tensorflow_internals
from gridids_flwr.models.runtime import keras, tf
from gridids_flwr.transport import flower_internals, ray_internals
from tests.support import ROOT

PUBLIC = (
    r"flwr\.(app|clientapp|serverapp(\.strategy)?)|ray|tensorflow|keras|ai_edge_litert\.interpreter"
)


def test_no_other_file_imports_a_private_part():
    for package in ("gridids_flwr", "strategies", "clients", "simulations"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                names = [a.name for a in node.names] if isinstance(node, ast.Import) else []
                for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                    if name.split(".")[0] in (
                        "flwr",
                        "ray",
                        "tensorflow",
                        "keras",
                        "ai_edge_litert",
                    ):
                        assert re.fullmatch(PUBLIC, name) or "_internals" in path.name, (path, name)


def test_flower_serialises_records_and_makes_messages_outside_its_runtime():
    flower_internals.allow_messages()
    content = RecordDict({"a": ConfigRecord({"b": b"c"})})
    assert flower_internals.deserialise(flower_internals.serialise(content))["a"]["b"] == b"c"
    assert Message(content, 7, "train").metadata.dst_node_id == 7
    assert flower_internals.Run.create_empty(3).run_id == 3


def test_flowers_simulation_has_the_parts_that_we_drive():
    from flwr.server.superlink.fleet.vce.backend import raybackend
    from flwr.simulation import app, run_simulation

    assert app.__name__ == "flwr.simulation.app"
    grid = inspect.getsource(inspect.getmodule(run_simulation))
    assert "InMemoryGrid(" in grid
    assert "pull_interval" in inspect.getsource(inspect.getmodule(run_simulation).InMemoryGrid)
    assert flower_internals.ray_backend() is raybackend.RayBackend
    assert "self.client_resources" in inspect.getsource(raybackend.RayBackend.build)
    assert "self.pool" in inspect.getsource(raybackend.BasicActorPool.add_actors_to_pool)


def test_ray_starts_its_extra_processes_where_we_stop_it():
    from ray._private import node

    for starter in (ray_internals.DASHBOARD, ray_internals.AUTOSCALER, ray_internals.LOG_RELAY):
        assert f"self.{starter}(" in inspect.getsource(node)


def test_a_compiled_function_is_traced_once_for_each_shape():
    doubled = tensorflow_internals.Compiled(lambda values: 2 * values)
    assert doubled(doubled(np.ones(2, np.float32))).numpy().tolist() == [4, 4]
    assert len(doubled.traces) == 1


@pytest.mark.parametrize("tidy", [False, True])
def test_tracing_leaves_no_custom_gradient_registered(tidy):
    same = tf.function(tf.custom_gradient(lambda x: (x, lambda g: g)), autograph=False)
    before = len(tensorflow_internals.gradient_registry())
    with tensorflow_internals.tracing() if tidy else tf.name_scope("untidy"):
        same.get_concrete_function(tf.constant(1.0))
    assert (len(tensorflow_internals.gradient_registry()) == before) == tidy


def test_a_layer_built_without_weights_never_gets_them():
    with tensorflow_internals.without_weights():
        (huge := keras.layers.Dense(10**6)).build((None, 10**6))
    with keras.StatelessScope():  # which makes any weights that are still owed
        assert huge.count_params() == 10**12 + 10**6
