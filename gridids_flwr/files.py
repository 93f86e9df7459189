"""Reading settings, and writing files so that a crash or a full disk loses nothing."""

import fcntl
import hashlib
import os
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridids_flwr.errors import InputError, RunError

MAX_SETTINGS_BYTES = 16 << 20


@dataclass(frozen=True)
class DataFile:
    name: str
    sha256: str  # empty for generated rows
    rows: int


def write_atomically(
    path: Path, content: bytes | str | Iterator[bytes], *, secret: bool = False
) -> None:
    """Replace `path` whole, or leave it as it was."""
    partial = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        with open(descriptor, "wb") as file:
            content = content.encode() if isinstance(content, str) else content
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(descriptor)
        os.chmod(partial, 0o600 if secret else 0o644)
        os.replace(partial, path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial:
            Path(partial).unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    """Of a file, or of a folder's files."""
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
        return hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_settings(path: Path) -> str:
    """The text of a preset, fleet file or edge list."""
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_SETTINGS_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_settings(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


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
