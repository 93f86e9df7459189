"""Synthetic captures, packed by hand from each protocol's own layout."""

import binascii
import shutil
import struct

import numpy as np
import pytest

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
START = 1_770_000_000


def ethernet(source, target, kind, payload, vlan=None):
    tag = struct.pack(">HH", 0x8100, vlan) if vlan else b""
    macs = (bytes([2, 0, 0, 0, 0, host]) for host in (target, source))
    return b"".join(macs) + tag + struct.pack(">H", kind) + payload


class Conversation:
    """One TCP connection between hosts of 192.0.2.0/24, seen from its middle."""

    def __init__(self, client, server, port, vlan=None):
        self.ends, self.sent, self.vlan = [(client, 50000), (server, port)], [1, 1], vlan

    def request(self, payload):
        return self._segment(0, payload)

    def reply(self, payload):
        return self._segment(1, payload)

    def _segment(self, side, payload):
        (source, from_port), (target, to_port) = self.ends[side], self.ends[1 - side]
        tcp = struct.pack(
            ">HHIIBBHHH",
            from_port,
            to_port,
            self.sent[side],
            self.sent[1 - side],
            0x50,
            0x18,
            8192,
            0,
            0,
        )
        self.sent[side] += len(payload)
        ip = struct.pack(">BBHHHBBH", 0x45, 0, 40 + len(payload), 0, 0, 64, 6, 0)
        hosts = bytes([192, 0, 2, source, 192, 0, 2, target])
        return ethernet(source, target, 0x0800, ip + hosts + tcp + payload, self.vlan)


def modbus(transaction, function, *words, counted=False, unit=1):
    data = bytes([2 * len(words)] * counted) + struct.pack(f">{len(words)}H", *words)
    return struct.pack(">HHHBB", transaction, 0, len(data) + 2, unit, function) + data


def iec104(number, kind, cause, objects):
    """`objects` maps addresses to their packed values."""
    body = b"".join(address.to_bytes(3, "little") + value for address, value in objects.items())
    asdu = struct.pack("<BBBBH", kind, len(objects), cause, 0, 7) + body
    return struct.pack("<BBHH", 0x68, len(asdu) + 4, number << 1, 0) + asdu


def _ber(tag, content):
    return bytes([tag, *[0x81] * (len(content) > 127), len(content)]) + content


def goose(name, state, sequence, closed, amps, vlan=None):
    data = _ber(0x83, bytes([closed])) + _ber(0x87, b"\x08" + struct.pack(">f", amps))
    fields = (
        name,
        b"\x03\xe8",
        b"set",
        b"id",
        bytes(8),
        state.to_bytes(3),
        sequence.to_bytes(3),
        b"\0",
        b"\1",
        b"\0",
        b"\2",
    )
    fields = [
        value.lstrip(b"\0").rjust(1, b"\0") if tag in (5, 6) and value[-1] < 128 else value
        for tag, value in enumerate(fields)
    ]
    pdu = _ber(
        0x61, b"".join(_ber(0x80 + tag, v) for tag, v in enumerate(fields)) + _ber(0xAB, data)
    )
    return ethernet(9, 200, 0x88B8, struct.pack(">HHI", 1, len(pdu) + 8, 0) + pdu, vlan)


def _synchrophasor(kind, body):
    frame = struct.pack(">BBHHII", 0xAA, kind << 4 | 1, len(body) + 16, 5, START, 0) + body
    return frame + struct.pack(">H", binascii.crc_hqx(frame, 0xFFFF))


def pmu_configuration():
    """One polar phasor in floating point."""
    station = b"STATION".ljust(16) + struct.pack(">5H", 5, 0x000F, 1, 0, 0) + b"VA".ljust(16)
    return _synchrophasor(
        3, struct.pack(">IH", 10**6, 1) + station + struct.pack(">IHHH", 1, 1, 0, 50)
    )


def pmu_data(volts, degrees):
    return _synchrophasor(0, struct.pack(">H4f", 0, volts, np.radians(degrees), 50, 0))


def polling(seconds, seed=0, start=0, attack_at=None):
    """A master that reads two related registers each second, and perhaps a stranger's write."""
    random, line, timed = np.random.default_rng(seed), Conversation(1, 2, 502), []
    for second in range(start, start + seconds):
        level = round(500 + 100 * np.sin(second / 9) + random.normal(0, 2))
        timed.append((second, line.request(modbus(second, 3, 10, 2))))
        flow = 2 * level + round(random.normal(0, 2))
        timed.append((second + 0.01, line.reply(modbus(second, 3, level, flow, counted=True))))
        if second == attack_at:
            timed.append((second + 0.5, Conversation(66, 2, 502).request(modbus(1, 6, 10, 999))))
    return timed


def pcap(packets):
    """Each packet is its bytes, or its seconds from the start and its bytes."""
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    timed = [p if isinstance(p, tuple) else (n, p) for n, p in enumerate(packets)]
    return header + b"".join(
        struct.pack("<IIII", START + int(t), round(t % 1 * 1e6), len(p), len(p)) + p
        for t, p in timed
    )
