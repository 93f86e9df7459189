"""Cutting a pcap or pcapng stream into its packets. Their contents are not read here."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gridids_flwr.errors import InputError

_PCAP = {
    b"\xd4\xc3\xb2\xa1": "<",
    b"\x4d\x3c\xb2\xa1": "<",
    b"\xa1\xb2\xc3\xd4": ">",
    b"\xa1\xb2\x3c\x4d": ">",
}
_SECTION = b"\n\r\r\n"
MAGIC = (*_PCAP, _SECTION)
MAX_PACKET_BYTES, MAX_BLOCK_BYTES, MAX_INTERFACES = 262_144, 16 << 20, 1000
_INTERFACE, _PACKET_BLOCKS = 1, (6, 3, 2)


@dataclass(frozen=True)
class Packets:
    preamble: bytes  # what a reader must be given before these
    records: list[bytes]

    @property
    def size(self) -> int:
        return sum(map(len, self.records))


def first_time(packets: Packets) -> float:
    """In seconds, which is enough to put rotated files in order."""
    preamble, record = packets.preamble, packets.records[0].ljust(20, b"\0")
    if order := _PCAP.get(preamble[:4]):
        seconds, fraction = struct.unpack_from(f"{order}II", record)
        return float(seconds + fraction / (1e9 if 0x4D in preamble[:4] else 1e6))
    order = "<" if preamble[8] == 0x4D else ">"
    high, low = struct.unpack_from(f"{order}II", record, 12)
    _, _, resolution = preamble.partition(struct.pack(f"{order}HH", 9, 1))  # if_tsresol
    power = resolution[0] if resolution else 6
    return float((high << 32 | low) / (2 ** (power - 128) if power > 127 else 10**power))


class _DamagedError(Exception):
    pass


def split(pieces: Iterable[bytes], note: Callable[[str], None]) -> Iterator[Packets]:
    """A stream that is cut off or damaged ends there, with a note."""
    cutter, rest, count = _Cutter(), b"", 0
    try:
        for piece in pieces:
            rest += piece
            for packets in cutter.cut(rest):
                count += len(packets.records)
                yield packets
            rest = rest[cutter.used :]
    except _DamagedError:
        note(f"damaged after frame {count:,}; only the frames before that are read")
        return
    if rest:
        note(f"cut off after frame {count:,}; the frames before the cut are read")


class _Cutter:
    def __init__(self) -> None:
        self._preamble, self._order, self._interfaces, self.used = b"", "<", 0, 0

    def cut(self, data: bytes) -> Iterator[Packets]:
        """The whole packets at the start of `data`, which are `used` bytes."""
        self.used = 0
        if not self._preamble and len(data) >= 4 and not data.startswith(MAGIC):
            raise InputError("not a pcap or pcapng capture")
        if not self._preamble and data[:4] in _PCAP and len(data) >= 24:
            self._preamble, self._order, self.used = data[:24], _PCAP[data[:4]], 24
        if self._preamble[:4] in _PCAP:
            yield from self._pcap(data)
        elif self._preamble or data.startswith(_SECTION):
            yield from self._pcapng(data)

    def _pcap(self, data: bytes) -> Iterator[Packets]:
        length_at, records, start = struct.Struct(f"{self._order}8xI4x").unpack_from, [], self.used
        size, length = len(data), 0
        while start + 16 <= size:
            (length,) = length_at(data, start)
            if length > MAX_PACKET_BYTES or (end := start + 16 + length) > size:
                break
            records.append(data[start:end])
            start = end
        self.used = start
        if records:
            yield Packets(self._preamble, records)
        if length > MAX_PACKET_BYTES:
            raise _DamagedError

    def _pcapng(self, data: bytes) -> Iterator[Packets]:
        records: list[bytes] = []
        sound = True
        while (start := self.used) + 12 <= len(data):
            if is_section := data.startswith(_SECTION, start):
                self._order = "<" if data[start + 8] == 0x4D else ">"
            kind, length = struct.unpack_from(f"{self._order}II", data, start)
            sound = 12 <= length <= MAX_BLOCK_BYTES and self._interfaces <= MAX_INTERFACES
            if not sound or start + length > len(data):
                break
            block, self.used = data[start : start + length], start + length
            if not (sound := block[4:8] == block[-4:]):
                break
            if kind in _PACKET_BLOCKS:
                records.append(block)
            elif is_section or kind == _INTERFACE:
                if records:
                    yield Packets(self._preamble, records)
                records, self._interfaces = [], 0 if is_section else self._interfaces + 1
                self._preamble = self._bare_section() if is_section else self._preamble + block
        if records:
            yield Packets(self._preamble, records)
        if not sound:
            raise _DamagedError

    def _bare_section(self) -> bytes:
        """Without its remarks, so that rotated files have the same preamble."""
        return _SECTION + struct.pack(f"{self._order}IIHHqI", 28, 0x1A2B3C4D, 1, 0, -1, 28)
