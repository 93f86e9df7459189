"""All that GridIDS takes from the private parts of Flower and Ray. Their versions are pinned."""

import os
import shlex
import sys
from collections.abc import Callable
from typing import Any

from flwr.app import RecordDict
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


def adapt_ray(warm_up: Callable[[], None], *, relay_logs: bool = True) -> None:
    """Call this before Ray starts. A worker runs `warm_up` before it loads Flower's actor."""
    _trim_ray("start_api_server", "start_monitor", *[] if relay_logs else ["start_log_monitor"])
    ours = {"worker_process_setup_hook": f"{warm_up.__module__}.{warm_up.__name__}"}
    if (quoted := shlex.quote(sys.executable)) != sys.executable:
        ours["py_executable"] = quoted  # Ray would give it to a shell as it is, and wait for ever
    _add_to_runtime_env(ours)


def _trim_ray(*starters: str) -> None:
    """Keep Ray from starting its dashboard, which probes cloud metadata addresses even with
    statistics off, and its autoscaler. One machine needs neither."""
    from ray._private.node import Node

    for starter in starters:
        setattr(Node, starter, lambda *_, **__: None)


def _add_to_runtime_env(ours: dict[str, str]) -> None:
    """Flower passes a runtime environment of its own, and takes no other."""
    import ray
    from ray._private.worker import init as start

    def init(*, runtime_env: dict[str, Any] | None = None, **settings: Any) -> Any:
        # With no address, Ray would join the last cluster that anyone started on this machine.
        settings["address"] = settings.get("address") or "local"
        return start(runtime_env=ours | (runtime_env or {}), **settings)

    ray.init = init


def ray_backend() -> Any:
    """Flower's Ray backend class, without the TensorFlow import that it would wait for."""
    with hidden("tensorflow"):
        from flwr.server.superlink.fleet.vce.backend.raybackend import RayBackend
    return RayBackend
