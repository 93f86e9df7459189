"""Settings of this process: cores, memory, imports, and Flower's and Ray's outbound calls."""

import ctypes
import gc
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def close_ray() -> None:
    """Bind the Ray that this process starts to loopback, and admit only holders of a new token.

    Ray reads these when it is imported.
    """
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # After a SIGKILL, Ray's agents would otherwise wait minutes for the server that died with us.
    os.environ["RAY_gcs_rpc_server_reconnect_timeout_s"] = "5"  # noqa: SIM112
    os.environ["RAY_enable_pipe_based_agent_to_parent_health_check"] = "1"  # noqa: SIM112
    # Ray would start a worker a core, and hold up every thread of ours until they had started.
    os.environ["RAY_enable_worker_prestart"] = "0"  # noqa: SIM112
    os.environ["RAY_prestart_worker_first_driver"] = "0"  # noqa: SIM112
    os.environ["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0"  # silences a notice about GPUs
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"  # it prints a stack on SIGTERM
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


def reuse_memory() -> None:
    """Have glibc keep the large buffers of one round for the next. It would give each back, and
    then take a page fault for every 4 kB of the new one."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)


@contextmanager
def quick_imports() -> Iterator[None]:
    """A large import makes millions of lasting objects, which the collector need never visit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def hidden(*modules: str) -> Iterator[None]:
    """Have slow modules seem absent to a library that imports them only if they are there."""
    absent = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what native libraries write to standard error, which no setting of theirs stops."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
