"""The one loader of all that GridIDS stores. It reads the version first, and then migrates."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gridids_flwr import wire
from gridids_flwr.errors import InputError

type Migration = Callable[[dict[str, Any]], dict[str, Any]]  # from one version to the next


@dataclass(frozen=True)
class _Versioned:
    format: int = 1  # the first privacy ledger did not say


@dataclass(frozen=True)
class Format[T]:
    """A record whose `format` is 1 more than its number of migrations."""

    kind: type[T]
    name: str
    migrations: Mapping[int, Migration] = field(default_factory=dict)  # by the version they read
    binary: bool = False  # MessagePack, where it holds arrays; otherwise JSON

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def load(self, path: Path) -> T:
        try:
            return self.read(path.read_bytes(), path)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    def read(self, content: bytes, source: object) -> T:
        try:
            found = self._decode(content, _Versioned).format
            if not 1 <= found <= self.version:
                raise InputError(
                    f"{source}: this {self.name} has format {found}, and this GridIDS reads "
                    f"formats up to {self.version}; upgrade GridIDS"
                )
            if found < self.version:
                values = self._decode(content, dict)
                for version in range(found, self.version):
                    values = self.migrations[version](values) | {"format": version + 1}
                content = wire.pack(values) if self.binary else msgspec.json.encode(values)
            return self._decode(content, self.kind)
        except (msgspec.MsgspecError, ValueError, LookupError, TypeError, RecursionError) as error:
            cause = str(error).replace("$.", "")
            raise InputError(f"{source}: not a usable GridIDS {self.name}: {cause}") from error

    def _decode[Kind](self, content: bytes, kind: type[Kind]) -> Kind:
        if self.binary:
            return wire.unpack(kind, content)
        return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=kind)
