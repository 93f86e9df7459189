"""Flower's Ray backend as a Grid, without the SuperLink and the tenth of a second between polls."""

import inspect
import logging
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from flwr.app import Message
from flwr.clientapp import ClientApp

from gridids_flwr.errors import OUT_OF_MEMORY, RunError
from gridids_flwr.process import close_ray, cores
from gridids_flwr.transport import flower_internals, ray_internals
from gridids_flwr.transport.flower_internals import RayActors
from gridids_flwr.transport.grid import StreamingGrid
from gridids_flwr.transport.local import context_for

CORES_A_WORKER = 4  # threads share one copy of TensorFlow; more would wait for the interpreter
START_SECONDS = 180
_RESTARTS = 3


class RayGrid(StreamingGrid):
    def __init__(self, app: ClientApp, backend: Future[RayActors], supernodes: int | None) -> None:
        super().__init__()
        self._app, self._backend, self._supernodes = app, backend, supernodes
        self._restarts = 0

    @property
    def _actors(self) -> list[Any]:
        return self._backend.result().actors

    def get_node_ids(self) -> list[int]:
        return list(range(self._supernodes or len(self._actors)))

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        import ray

        for message, (actor, pending) in zip(
            messages, list(map(self._submit, messages)), strict=True
        ):
            while True:
                try:
                    yield ray.get(pending)[1]
                    break
                except (
                    ray.exceptions.OutOfMemoryError,
                    ray.exceptions.ObjectStoreFullError,
                ) as error:
                    raise RunError(OUT_OF_MEMORY) from error
                except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as error:
                    # Workers hold no site's state, so any other can do the same work.
                    self._retire(actor, error)
                    actor, pending = self._submit(message)

    def _submit(self, message: Message) -> tuple[Any, Any]:
        node, app = message.metadata.dst_node_id, self._app
        actor = self._actors[node % len(self._actors)]
        return actor, RayActors.submit(actor, app, message, context_for(node))

    def _retire(self, actor: Any, error: Exception) -> None:
        if actor in self._actors:
            self._actors.remove(actor)
        if not self._actors:
            self._restarts += 1
            if self._restarts > _RESTARTS:
                raise RunError(f"Ray's workers keep dying, most likely {OUT_OF_MEMORY}") from error
            self._backend.result().add_one()
            _await_a_worker(self._actors)


def adapt_ray(warm_up: Callable[[], None], *, relay_logs: bool = True) -> None:
    """Call it before Ray starts. A worker runs `warm_up` before it loads Flower's actor."""
    import ray

    unneeded = ray_internals.DASHBOARD, ray_internals.AUTOSCALER
    ray_internals.do_without(*unneeded, *[] if relay_logs else [ray_internals.LOG_RELAY])
    ours = {"worker_process_setup_hook": f"{warm_up.__module__}.{warm_up.__name__}"}
    if (quoted := shlex.quote(sys.executable)) != sys.executable:
        ours["py_executable"] = quoted  # Ray would give it to a shell as it is, and wait for ever
    start = inspect.unwrap(ray.init, stop=lambda init: init.__module__ != __name__)

    def init(*, runtime_env: dict[str, Any] | None = None, **settings: Any) -> Any:
        """Flower passes a runtime environment of its own, and takes no other. With no address,
        Ray would join the last cluster that anyone started on this machine."""
        settings["address"] = settings.get("address") or "local"
        return start(runtime_env=ours | (runtime_env or {}), **settings)

    vars(init)["__wrapped__"] = start
    ray.init = init


def _await_a_worker(actors: list[Any]) -> None:
    """Ray itself would try for ever to start one."""
    import ray

    ready, _ = ray.wait([actor.__ray_ready__.remote() for actor in actors], timeout=START_SECONDS)
    if not ready:
        raise RunError(
            f"no Ray worker started in {START_SECONDS} s; workers need free cores and this same "
            "Python. --engine local does without Ray"
        )


@contextmanager
def ray_grid(
    app: ClientApp, warm_up: Callable[[], None], *, supernodes: int | None, address: str | None
) -> Iterator[RayGrid]:
    """The workers start in the background, so that the caller can import TensorFlow as they do."""
    if not address:
        close_ray()
    flower_internals.ray_backend()  # imported on this thread, before the caller imports TensorFlow
    adapt_ray(warm_up, relay_logs=False)
    import ray

    scratch = tempfile.mkdtemp(prefix="ray", dir="/tmp")  # short, for the paths of sockets
    others = set(psutil.Process().children(recursive=True))
    settings = {
        "logging_level": logging.ERROR,
        "log_to_driver": False,
        "address": address,
    }
    if not address:
        settings |= {
            "num_cpus": cores(),
            "num_gpus": 0,
            "_temp_dir": scratch,
            "object_store_memory": 1 << 29,
        }

    def start() -> RayActors:
        try:
            backend = RayActors(settings)
        except ConnectionError as error:
            raise RunError(f"cannot reach Ray at {address or 'this machine'}: {error}") from error
        fewest = min(
            node["Resources"]["CPU"] for node in ray.nodes() if node["Resources"].get("CPU")
        )
        backend.build(app, int(fewest // -(-fewest // CORES_A_WORKER)))
        return backend

    def await_worker() -> RayActors:
        _await_a_worker(up.result().actors)
        return up.result()

    # Ray's processes die with the thread that started them, so that thread must live on.
    with ThreadPoolExecutor(1) as starter:
        up, backend = starter.submit(start), starter.submit(await_worker)
        try:
            up.result()
            yield RayGrid(app, backend, supernodes)
        finally:
            backend.exception()
            started = set(psutil.Process().children(recursive=True)) - others
            _stop(ray, started)
            shutil.rmtree(scratch, ignore_errors=True)


def _stop(ray: Any, processes: set[psutil.Process]) -> None:
    """Ray ends its own children, but not always theirs."""
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
