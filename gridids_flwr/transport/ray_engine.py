"""Flower's Ray backend as a Grid, without the SuperLink and the tenth of a second between polls."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from flwr.app import Message
from flwr.clientapp import ClientApp

from gridids_flwr.errors import RunError
from gridids_flwr.process import close_ray, cores
from gridids_flwr.transport import flower
from gridids_flwr.transport.grid import StreamingGrid
from gridids_flwr.transport.local import context_for

CORES_A_WORKER = 4  # threads share one copy of TensorFlow; more would wait for the interpreter
START_SECONDS = 180
_RESTARTS = 3


class RayGrid(StreamingGrid):
    def __init__(self, app: ClientApp, backend: Future[Any], supernodes: int | None) -> None:
        super().__init__()
        self._app, self._backend, self._supernodes = app, backend, supernodes
        self._restarts = 0

    @property
    def _actors(self) -> list[Any]:
        actors: list[Any] = self._backend.result().pool.pool
        return actors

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
                except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as error:
                    # Workers hold no site's state, so any other can do the same work.
                    self._retire(actor, error)
                    actor, pending = self._submit(message)

    def _submit(self, message: Message) -> tuple[Any, Any]:
        node, app = message.metadata.dst_node_id, self._app
        actor = self._actors[node % len(self._actors)]
        return actor, actor.run.remote(lambda: app, message, str(node), context_for(node))

    def _retire(self, actor: Any, error: Exception) -> None:
        if actor in self._actors:
            self._actors.remove(actor)
        if not self._actors:
            self._restarts += 1
            if self._restarts > _RESTARTS:
                raise RunError(
                    "Ray's workers keep dying; the machine may be out of memory"
                ) from error
            self._backend.result().pool.add_actors_to_pool(1)
            _await_a_worker(self._actors)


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
    backend_class = flower.ray_backend()
    flower.adapt_ray(warm_up, relay_logs=False)
    import ray

    scratch = tempfile.mkdtemp(prefix="ray", dir="/tmp")  # short, for the paths of sockets
    others = set(psutil.Process().children(recursive=True))
    settings = {
        "logging_level": logging.ERROR,
        "log_to_driver": False,
        "address": address or "local",
    }
    if not address:
        settings |= {
            "num_cpus": cores(),
            "num_gpus": 0,
            "_temp_dir": scratch,
            "object_store_memory": 1 << 29,
        }

    def start() -> Any:
        try:
            backend = backend_class({"init_args": settings})
        except ConnectionError as error:
            raise RunError(f"cannot reach Ray at {address or 'this machine'}: {error}") from error
        fewest = min(
            node["Resources"]["CPU"] for node in ray.nodes() if node["Resources"].get("CPU")
        )
        backend.client_resources = {"num_cpus": int(fewest // -(-fewest // CORES_A_WORKER))}
        backend.build(lambda: app)
        return backend

    def await_worker() -> Any:
        _await_a_worker(up.result().pool.pool)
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
