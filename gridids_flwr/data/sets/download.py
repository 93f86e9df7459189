"""Downloading the public data sets. This is the only code that calls an outside host."""

import hashlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from urllib.parse import quote

import pooch

from gridids_flwr.errors import RunError
from gridids_flwr.files import read_toml, sha256_of


@dataclass(frozen=True)
class Download:
    path: str  # under the data set's folder
    remote: str  # under its address
    digest: str  # SHA-256, or a git blob id


def listing(dataset: str) -> tuple[str, list[Download]]:
    with resources.as_file(resources.files(__package__) / "downloads.toml") as path:
        entry = read_toml(path)[dataset]
    return entry["address"], [
        Download(group["path"].format(name), group["remote"].format(name), digest)
        for group in entry["files"]
        for name, digest in group["digests"].items()
    ]


def _is_intact(path: Path, digest: str) -> bool:
    if not path.is_file():
        return False
    if len(digest) == 64:
        return sha256_of(path) == digest
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == digest


def fetch(address: str, downloads: list[Download], folder: Path) -> int:
    """Download what is missing or damaged, and say how many files that was."""
    due = [item for item in downloads if not _is_intact(folder / item.path, item.digest)]
    for item in due:
        url, target = f"{address.rstrip('/')}/{quote(item.remote)}", folder / item.path
        partial = target.with_name(f".{target.name}.part")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            pooch.HTTPDownloader(timeout=30)(url, str(partial), None)
            if not _is_intact(partial, item.digest):
                raise RunError(
                    f"{url} does not have the expected checksum {item.digest}; nothing was kept"
                )
            partial.replace(target)
        except OSError as error:
            raise RunError(
                f"cannot download {url} ({type(error).__name__}). "
                f"Get it elsewhere and put it at {target}"
                + (
                    f", and the other {len(due) - 1} of the set under {folder}"
                    if len(due) > 1
                    else ""
                )
            ) from error
        finally:
            if partial.exists():
                partial.unlink()
    return len(due)
