"""All that GridIDS takes from the private parts of Flower. tests/test_internals.py watches them."""

import os
import sys
from typing import Any

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import recorddict_from_proto, recorddict_to_proto
from flwr.proto.recorddict_pb2 import RecordDict as RecordDictProto
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from google.protobuf.message import DecodeError

from gridids_flwr.process import hidden
from gridids_flwr.wire import MalformedError

__all__ = ["Run"]


def serialise(content: RecordDict) -> bytes:
    return bytes(recorddict_to_proto(content).SerializeToString())


def deserialise(packed: bytes) -> RecordDict:
    try:
        return recorddict_from_proto(RecordDictProto.FromString(packed))
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise MalformedError(f"malformed content: {error}") from error


def allow_messages() -> None:
    """Let `Message(content, node, type)` work outside Flower's runtime, as strategies expect."""
    try:
        _ = TaskIdentity.run_id
    except RuntimeError:
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1


def is_simulation(grid: object) -> bool:
    return type(grid).__name__ == "InMemoryGrid"


def starting_simulation() -> bool:
    """Whether this is the process in which `flwr run` is about to start Ray."""
    return (
        "flwr.simulation.app" in sys.modules
        and "ray" not in sys.modules
        and "RAY_ADDRESS" not in os.environ
    )


def poll_quickly(grid: Any) -> None:
    if is_simulation(grid):
        grid.pull_interval = 0.004


class RayActors:
    """Flower's Ray backend, without the SuperLink and the polling around it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        """Starts Ray, or joins it."""
        self._backend = ray_backend()({"init_args": settings})

    def build(self, app: ClientApp, cores_each: int) -> None:
        self._backend.client_resources = {"num_cpus": cores_each}
        self._backend.build(lambda: app)

    @property
    def actors(self) -> list[Any]:
        actors: list[Any] = self._backend.pool.pool
        return actors

    def add_one(self) -> None:
        self._backend.pool.add_actors_to_pool(1)

    @staticmethod
    def submit(actor: Any, app: ClientApp, message: Message, context: Context) -> Any:
        """A reference to the node's name, the reply and the context."""
        return actor.run.remote(lambda: app, message, str(context.node_id), context)


def ray_backend() -> Any:
    """The class, without the TensorFlow import that it would wait for."""
    with hidden("tensorflow"):
        from flwr.server.superlink.fleet.vce.backend.raybackend import RayBackend
    return RayBackend
