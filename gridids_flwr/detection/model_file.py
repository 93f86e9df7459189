"""model.gridids: a zip of a manifest, the encoder, and the Keras and LiteRT models. No pickle."""

import io
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.detection.profile import Profile, Thresholds
from gridids_flwr.errors import InputError
from gridids_flwr.files import write_atomically

FORMAT = 1
MAX_BYTES = 128 << 20
_MEMBERS = ("manifest.json", "encoder.json", "model.keras", "model.tflite")


@dataclass(frozen=True)
class TrainingFile:
    name: str
    sha256: str
    rows: int
    test_rows: bytes  # one bit a row, set where the run held it out for testing


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    version: str
    config: dict[str, Any]
    synthetic: bool
    encoder_hash: str
    files: list[TrainingFile] = field(default_factory=list)
    thresholds: Thresholds
    false_alarm_rate: float | None = None
    profile: Profile | None = None


@dataclass(frozen=True)
class _Versioned:
    format: int


@dataclass(frozen=True)
class ModelFile:
    manifest: Manifest
    encoder: Encoder
    keras: bytes
    litert: bytes

    def save(self, path: Path) -> None:
        parts = (
            msgspec.json.encode(self.manifest),
            msgspec.json.encode(self.encoder),
            self.keras,
            self.litert,
        )
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in zip(_MEMBERS, parts, strict=True):
                archive.writestr(name, content)
        write_atomically(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> ModelFile:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MB")
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"unpacks to more than the limit of {MAX_BYTES >> 20} MB")
                manifest = _read(archive, _MEMBERS[0])
                if (found := msgspec.json.decode(manifest, type=_Versioned).format) != FORMAT:
                    raise ValueError(
                        f"it has format {found}, and this GridIDS reads format {FORMAT}"
                    )
                encoder, keras, litert = (_read(archive, name) for name in _MEMBERS[1:])
            model = cls(
                msgspec.json.decode(manifest, type=Manifest),
                msgspec.json.decode(encoder, type=Encoder),
                keras,
                litert,
            )
            if model.encoder.hash != model.manifest.encoder_hash:
                raise ValueError("its encoder is not the one that it was trained with")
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


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has a foreign compression")
    with archive.open(member) as file:
        return file.read(member.file_size)  # bounded, even if the stated size is a lie
