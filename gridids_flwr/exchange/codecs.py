"""How a vector of weights or changes travels. Lossy codecs keep one scale a block."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.wire import MalformedError

SIGN_BLOCK, INT8_BLOCK = 48, 256
# A sign block's scale is one byte: 0, then eight steps an octave up to 56, then NaN.
_SCALES = np.ldexp(8 + np.arange(256) % 8, np.arange(256) // 8 - 29).astype(np.float32)
_SCALES[[0, -1]] = 0, np.nan
_LARGEST = 1e6  # no weight of a working model comes near, and squares stay finite


@dataclass(frozen=True)
class Codec:
    encode: Callable[[Array], bytes]
    _decode: Callable[[bytes, int], Array]
    length: Callable[[int], int]
    lossy: bool = True

    def decode(self, payload: bytes, size: int) -> Array:
        """The vector, unless the payload has the wrong length or holds NaN or absurd values."""
        if len(payload) != self.length(size):
            raise MalformedError(
                f"wrong shape: {len(payload)} bytes where {self.length(size)} are due"
            )
        with np.errstate(all="ignore"):
            return checked(self._decode(payload, size), size)

    def send(
        self, vector: Array, residual: Array | None, longest: float = np.inf
    ) -> tuple[bytes, Array | None]:
        """Error feedback: the payload, and what it lost, which the next one carries.

        What is owed from before never takes a payload past the length `longest`.
        """
        with np.errstate(all="ignore"):
            if not self.lossy:
                return self.encode(vector), None
            owed = vector if residual is None else vector + residual
            payload = self.encode(owed)
            sent = self._decode(payload, len(owed))
            length = np.linalg.norm(sent)
            if length > (allowed := max(longest, float(np.linalg.norm(vector)))):
                payload = self.encode(owed * np.float32(allowed / length))
                sent = self._decode(payload, len(owed))
            return payload, np.nan_to_num(owed - sent)


def checked(vector: Array, size: int) -> Array:
    if vector.shape != (size,):
        raise MalformedError(f"wrong shape: {vector.shape} where ({size},) is due")
    if not np.abs(vector).max() <= _LARGEST:
        raise MalformedError("holds NaN, infinity or absurdly large values")
    return vector


def _blocks(size: int, block: int) -> int:
    return -(-size // block)


def _encode_sign(vector: Array) -> bytes:
    starts = np.arange(0, len(vector), SIGN_BLOCK)
    means = np.add.reduceat(np.abs(vector), starts) / np.diff(starts, append=len(vector))
    scales = np.where(np.isfinite(means), np.searchsorted(_SCALES[1:-1], means, side="right"), 255)
    return scales.astype(np.uint8).tobytes() + np.packbits(vector > 0).tobytes()


def _decode_sign(payload: bytes, size: int) -> Array:
    blocks = _blocks(size, SIGN_BLOCK)
    scales = _SCALES[np.frombuffer(payload, np.uint8, blocks)].repeat(SIGN_BLOCK)[:size]
    bits = np.unpackbits(np.frombuffer(payload, np.uint8, offset=blocks), count=size)
    return scales * (2 * bits.view(np.int8) - 1)


def _encode_int8(vector: Array) -> bytes:
    largest = np.maximum.reduceat(np.abs(vector), np.arange(0, len(vector), INT8_BLOCK))
    scales = (largest / 127).astype("<f4")
    steps = np.maximum(scales, np.finfo(np.float32).tiny).repeat(INT8_BLOCK)[: len(vector)]
    return bytes(scales.tobytes() + np.rint(vector / steps).astype(np.int8).tobytes())


def _decode_int8(payload: bytes, size: int) -> Array:
    blocks = _blocks(size, INT8_BLOCK)
    scales = np.frombuffer(payload, "<f4", blocks).repeat(INT8_BLOCK)[:size]
    return np.asarray(scales * np.frombuffer(payload, np.int8, offset=4 * blocks))


FLOAT32 = Codec(
    lambda vector: vector.astype("<f4").tobytes(),
    lambda payload, _: np.frombuffer(payload, "<f4"),
    lambda size: 4 * size,
    lossy=False,
)
SIGN = Codec(_encode_sign, _decode_sign, lambda size: _blocks(size, SIGN_BLOCK) + _blocks(size, 8))
INT8 = Codec(_encode_int8, _decode_int8, lambda size: 4 * _blocks(size, INT8_BLOCK) + size)
CODECS: dict[str | None, Codec] = {None: FLOAT32, "float32": FLOAT32, "int8": INT8, "sign": SIGN}
