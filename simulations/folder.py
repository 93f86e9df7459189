"""A simulation's folder, and the checkpoint in it."""

import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridids_flwr import stored, wire
from gridids_flwr.config import Config
from gridids_flwr.errors import InputError
from gridids_flwr.files import DataFile, write_atomically
from gridids_flwr.report.result import Round
from gridids_flwr.report.run_folder import MODEL, RESULT
from strategies import migrations

CHECKPOINT = "checkpoint.msgpack"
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
    format: int = 2

    def save(self, folder: Path) -> None:
        write_atomically(folder / CHECKPOINT, wire.pack(self), secret=True)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint | None:
        path = folder / CHECKPOINT
        return _FORMAT.load(path) if path.exists() else None

    def require_same(self, config: Config, data: list[DataFile]) -> None:
        for key, value in config.as_keys().items():
            if key not in HOSTING_KEYS and self.config.get(key, value) != value:
                raise InputError(f"cannot resume: {key} was {self.config[key]}, and is now {value}")
        before = [file.sha256 for file in self.data]
        if [file.sha256 for file in data] != before:
            changed = next(
                (file.name for file in data if file.sha256 not in before), "a file is gone"
            )
            raise InputError(f"cannot resume: the data has changed ({changed})")


def _from_1(values: dict[str, Any]) -> dict[str, Any]:
    sites = {site: migrations.site_from_1(state) for site, state in values["sites"].items()}
    any_site, done = next(iter(sites.values()), b""), len(values["rounds"])
    encoder = wire.unpack(dict, any_site)["encoder"] if any_site else b""
    return values | {
        "config": values["config"] | migrations.keys_of_reading(values["config"], encoder),
        "sites": sites,
        "strategy": migrations.strategy_from_1(values["strategy"], done, any_site),
    }


_FORMAT = stored.Format(Checkpoint, "checkpoint", {1: _from_1}, binary=True)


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
