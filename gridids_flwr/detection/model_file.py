"""model.gridids: a zip of a manifest, the encoder, and the models. No pickle."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from gridids_flwr import stored, wire
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.detection.profile import Profile, Thresholds
from gridids_flwr.errors import InputError
from gridids_flwr.files import write_atomically
from gridids_flwr.temporal.models import TemporalModel

MAX_BYTES = 128 << 20
_MEMBERS = ("manifest.json", "encoder.json", "model.keras", "model.tflite")
_TEMPORAL = "temporal.msgpack"


@dataclass(frozen=True)
class TrainingFile:
    name: str
    sha256: str
    rows: int
    test_rows: bytes  # one bit a row, set where the run held it out for testing


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = 3
    version: str
    config: dict[str, Any]
    synthetic: bool
    encoder_hash: str = ""  # of encoder.json as it is stored, so no later field can change it
    temporal_hash: str = ""  # of temporal.msgpack, if there is one
    files: list[TrainingFile] = field(default_factory=list)
    thresholds: Thresholds
    false_alarm_rate: float | None = None
    profile: Profile | None = None


# Format 2 added to the encoder alone, and what it added has defaults. Format 3 added the temporal
# models, without which a model judges each row alone, as it always did.
_MANIFEST = stored.Format(Manifest, "model", {1: dict, 2: dict})


@dataclass(frozen=True)
class ModelFile:
    manifest: Manifest
    encoder: Encoder
    keras: bytes
    litert: bytes
    temporal: TemporalModel | None = None

    def save(self, path: Path) -> None:
        encoder = msgspec.json.encode(self.encoder)
        temporal = wire.pack(self.temporal) if self.temporal else b""
        manifest = replace(
            self.manifest,
            encoder_hash=_hash(encoder),
            temporal_hash=_hash(temporal) if temporal else "",
        )
        parts = msgspec.json.encode(manifest), encoder, self.keras, self.litert
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in zip(_MEMBERS, parts, strict=True):
                archive.writestr(name, content)
            if temporal:
                archive.writestr(_TEMPORAL, temporal)
        write_atomically(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> ModelFile:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MB")
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"unpacks to more than the limit of {MAX_BYTES >> 20} MB")
                manifest = _MANIFEST.read(_read(archive, _MEMBERS[0]), path)
                encoder, keras, litert = (_read(archive, name) for name in _MEMBERS[1:])
                temporal = _read(archive, _TEMPORAL) if manifest.temporal_hash else b""
            if temporal and _hash(temporal) != manifest.temporal_hash:
                raise ValueError("its temporal models are not those that it was saved with")
            if _hash(encoder) != manifest.encoder_hash:
                raise ValueError("its encoder is not the one that it was trained with")
            model = cls(
                manifest,
                msgspec.json.decode(encoder, type=Encoder),
                keras,
                litert,
                wire.unpack(TemporalModel, temporal) if temporal else None,
            )
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from error
        except (
            ValueError,
            KeyError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
            msgspec.MsgspecError,
        ) as error:
            raise InputError(
                f"{path}: not a usable GridIDS model: {error.args[0] if error.args else 'cut off'}"
            ) from error
        return model


def _hash(member: bytes) -> str:
    return hashlib.sha256(member).hexdigest()[:16]


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has a foreign compression")
    with archive.open(member) as file:
        return file.read(member.file_size)  # bounded, even if the stated size is a lie
