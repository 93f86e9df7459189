"""What makes two runs the same run: the config, the data's hash, and the code."""

import ast
import hashlib
import importlib.util
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec

from gridids_flwr.config import KEYS, Config
from gridids_flwr.exchange.settings import TOPOLOGIES
from gridids_flwr.files import DataFile, sha256_of
from simulations.folder import HOSTING_KEYS
from strategies.conclusion import versions

_PACKAGES = ("gridids_flwr", "strategies", "clients", "simulations")


def fingerprint(config: Config, data: Sequence[DataFile]) -> str:
    values = {key: value for key, value in config.as_keys().items() if key not in HOSTING_KEYS}
    parts = (
        values,
        [file.sha256 for file in data],
        _own_code(),
        versions(),
        [sha256_of(path) for path in user_files(config)],
    )
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:12]


def user_files(config: Config) -> list[Path]:
    """The edge list, and each plug-in with the modules that it imports from beside itself."""
    files = [] if config.gossip.topology in TOPOLOGIES else [Path(config.gossip.topology)]
    for key, value in config.as_keys().items():
        if KEYS[key].plugin and ":" in value:
            module = value.rpartition(":")[0]
            spec = None if module.endswith(".py") else importlib.util.find_spec(module)
            path = Path(spec.origin or "") if spec else Path(module)
            _gather(path, path.parents[module.count(".") if spec else 0], files)
    return files


def _gather(path: Path, root: Path, files: list[Path]) -> None:
    if path not in files and path.suffix == ".py" and path.is_file():
        files.append(path)
        for name, level in _imports(path):
            base = path.parents[level - 1] if level else root
            for depth in range(1, name.count(".") + 2):
                stem = base.joinpath(*name.split(".")[:depth])
                _gather(stem.with_name(stem.name + ".py"), root, files)
                _gather(stem / "__init__.py", root, files)


def _imports(path: Path) -> Iterator[tuple[str, int]]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (
                (".".join(filter(None, (node.module, alias.name))), node.level)
                for alias in node.names
            )


@cache
def _own_code() -> list[str]:
    root = Path(__file__).parents[1]
    return [
        sha256_of(path) for package in _PACKAGES for path in sorted((root / package).rglob("*.py"))
    ]
