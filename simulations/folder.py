"""A run's folder: claiming it, and the checkpoint in it."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.errors import InputError
from gridids_flwr.files import DataFile, write_atomically
from gridids_flwr.report.result import Round

RESULT = "result.json"
MODEL = "model.gridids"
REPORT = "report.html"
CHECKPOINT = "checkpoint.msgpack"
FORMAT = 1
# Where and how a run is hosted does not change its result. The data is known by its hash.
HOSTING_KEYS = (
    "preset",
    "out",
    "resume",
    "engine",
    "supernodes",
    "ray-address",
    "data",
    "test-data",
)


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    data: list[DataFile]
    rounds: list[Round]
    strategy: bytes
    sites: dict[int, bytes]
    format: int = FORMAT

    def save(self, folder: Path) -> None:
        write_atomically(folder / CHECKPOINT, wire.pack(self), secret=True)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint | None:
        path = folder / CHECKPOINT
        try:
            checkpoint = wire.unpack(cls, path.read_bytes()) if path.exists() else None
        except wire.MalformedError as error:
            raise InputError(f"{path}: damaged: {error}") from error
        if checkpoint and checkpoint.format != FORMAT:
            raise InputError(
                f"{path}: has format {checkpoint.format}, and this GridIDS reads format {FORMAT}"
            )
        return checkpoint

    def require_same(self, config: Config, data: list[DataFile]) -> None:
        for key, value in config.as_keys().items():
            if key not in HOSTING_KEYS and self.config.get(key, value) != value:
                raise InputError(f"cannot resume: {key} was {self.config[key]}, and is now {value}")
        if [file.sha256 for file in data] != [file.sha256 for file in self.data]:
            changed = [
                file.name for file in data if file.sha256 not in {old.sha256 for old in self.data}
            ]
            raise InputError(
                f"cannot resume: the data has changed ({(changed or ['a file is gone'])[0]})"
            )


@contextmanager
def checkpointing(folder: Path) -> Iterator[Callable[[Checkpoint], None]]:
    """A way to save checkpoints in order, each while the next round trains."""
    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(lambda: None)

        def save(checkpoint: Checkpoint) -> None:
            nonlocal writing
            writing.result()
            writing = writer.submit(checkpoint.save, folder)

        yield save
        writing.result()


def new_folder(name: str) -> Path:
    started = time.strftime("%Y%m%d-%H%M%S")
    return Path("runs", f"{started}-{Path(name).stem}-{secrets.token_hex(2)}").resolve()


def refuse_used(folder: Path, *, resume: bool) -> None:
    if (folder / RESULT).exists():
        raise InputError(f"{folder} holds a finished run; choose another --out")
    if (folder / CHECKPOINT).exists():
        if not resume:
            raise InputError(
                f"{folder} holds an unfinished run; add --resume, or choose another --out"
            )
    elif (folder / MODEL).exists():
        raise InputError(f"{folder} already holds a model; choose another --out")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder. One that is still empty at the end is removed."""
    created = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"out={folder}: {error.strerror}") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{folder} is in use by another run") from error
        if not os.access(folder, os.W_OK):
            raise InputError(f"out={folder}: not writable")
        yield
    finally:
        os.close(descriptor)
        if created:
            with suppress(OSError):
                folder.rmdir()
