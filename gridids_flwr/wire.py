"""Typed records to bytes and back: MessagePack, checked against the record's annotations."""

import hashlib
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_origin

import msgspec
import numpy as np

Packed = msgspec.Raw  # a record that is already packed, and is passed on as it is
_DTYPES = ("<f2", "<f4", "<f8", "<i4", "<i8", "|u1", "<u2", "<u4")


class MalformedError(ValueError):
    """Bytes from another node, or from disk, are not what they should be."""


def _pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return _DTYPES.index(value.dtype.str), value.shape, np.ascontiguousarray(value).ravel().data


def _unpack_array(kind: Any, value: Any) -> Any:
    if (get_origin(kind) or kind) is not np.ndarray:
        raise NotImplementedError(kind)
    dtype, shape, content = value
    return np.frombuffer(content, _DTYPES[dtype]).reshape(shape)


def pack(record: object) -> bytes:
    return msgspec.msgpack.encode(record, enc_hook=_pack_array)


def digest(record: object) -> str:
    """A hash that a new field does not change, as long as it has its default."""
    return hashlib.sha256(pack(_without_defaults(record))).hexdigest()[:16]


def _without_defaults(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_without_defaults, value))
    if not is_dataclass(value):
        return value
    defaults = {
        f.name: f.default if f.default_factory is MISSING else f.default_factory()
        for f in fields(value)
    }
    parts = {name: getattr(value, name) for name in sorted(defaults)}
    return {name: _without_defaults(part) for name, part in parts.items() if part != defaults[name]}


def unpack[T](kind: type[T], packed: bytes) -> T:
    """The record in `packed`. Its arrays are read-only."""
    try:
        return msgspec.msgpack.decode(packed, type=kind, dec_hook=_unpack_array)
    except (msgspec.MsgspecError, ValueError, IndexError, RecursionError, OverflowError) as error:
        raise MalformedError(f"malformed {kind.__name__}: {error}") from error
