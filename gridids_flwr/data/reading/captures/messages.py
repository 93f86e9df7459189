"""tshark's lines as records: one for each message, and one for each frame that has none."""

import io
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.captures import fields
from gridids_flwr.data.reading.captures.dissection import Lines
from gridids_flwr.data.reading.captures.fields import Fields
from gridids_flwr.data.reading.captures.protocol import Decoding, Protocol
from gridids_flwr.data.reading.captures.tshark import AGGREGATOR, Tshark
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.data.reading.roles import Role

MAX_POINTS = 500
_ADDRESSES = {
    "source mac": ("eth.src", "sll.src.eth"),
    "destination mac": ("eth.dst",),
    "source ip": ("ip.src", "ipv6.src"),
    "destination ip": ("ip.dst", "ipv6.dst"),
    "source port": ("tcp.srcport", "udp.srcport"),
    "to port": ("tcp.dstport", "udp.dstport"),
}
_ROLES = {
    "time": Role.TIME,
    "source mac": Role.SOURCE_MAC,
    "destination mac": Role.DESTINATION_MAC,
    "source ip": Role.SOURCE_ADDRESS,
    "destination ip": Role.DESTINATION_ADDRESS,
    "source port": Role.SOURCE_PORT,
    "service port": Role.SERVICE_PORT,
    "to port": Role.DESTINATION_PORT,
    "channel": Role.CHANNEL,
    "length": Role.IGNORED,
    "decoded": Role.IGNORED,
}
_CARRIERS = {
    "eth",
    "ethertype",
    "vlan",
    "ieee8021ad",
    "sll",
    "null",
    "raw",
    "llc",
    "ip",
    "ipv6",
    "tcp",
    "udp",
}
type Part = tuple[Array, Column]  # some records, and their cells


class Decoder:
    def __init__(
        self, tshark: Tshark, decoding: Decoding, wanted: Sequence[str], note: Callable[[str], None]
    ) -> None:
        """Only `wanted` points get a column; with none, the first that are seen do."""
        self._tshark, self._note = tshark, note
        self._ports = [port for p in decoding.protocols for port in decoding.ports_of(p)]
        self._points, self._open = set(map(names.key, wanted)), not wanted

    def decode(self, lines: Lines) -> tuple[Block, dict[Hashable, list[int]]]:
        """The records, and the frames that tshark must remember."""
        table, broken = _parsed(lines.lines, self._tshark.fields)
        broken |= cells.to_numpy(pc.is_valid(table["_ws.malformed"]))
        counts, found = np.zeros(len(table), np.int64), []
        for protocol in self._tshark.protocols:
            if table[protocol.message].null_count < len(table):
                frames = np.flatnonzero(
                    cells.to_numpy(pc.is_valid(table[protocol.message])) & (counts == 0)
                )
                own = Fields(protocol, table.take(frames))
                counts[frames] = np.bincount(own.frames, minlength=len(frames))
                found.append((protocol, own, frames))
        counts = np.maximum(counts, 1)
        frame_of, firsts = np.repeat(np.arange(len(table)), counts), counts.cumsum() - counts
        columns = {name: column.take(frame_of) for name, column in self._of_frames(table).items()}
        words: dict[str, list[Part]] = {"function": [], "subject": [], "channel": []}
        numbers: dict[str, Array] = {}
        remembered: dict[Hashable, list[int]] = {}
        for protocol, own, frames in found:
            records = (
                firsts[frames][own.frames]
                + np.arange(len(own.frames))
                - np.searchsorted(own.frames, own.frames)
            )
            for name, column in _words(protocol, own).items():
                words.setdefault(name, []).append((records, column))
            self._add_numbers(protocol, own, records, numbers, len(frame_of))
            broken[frames] |= own.muddled
            for message in (
                np.flatnonzero(own.fill(protocol.remember).codes >= 0) if protocol.remember else ()
            ):
                ends = (
                    columns[name][records[message]].as_py()
                    for name in ("source ip", "source port", "to port")
                )
                remembered[tuple(ends)] = _segments(
                    table, frames[own.frames[message]], lines.first_frame
                )
        for name, parts in words.items():
            columns[name] = _scattered(
                parts, columns.get(name, pa.nulls(len(frame_of), pa.string()))
            )
        named = pc.binary_join_element_wise(
            columns["protocol"], columns["channel"], " ", null_handling="replace"
        )
        columns["channel"] = pc.utf8_rtrim_whitespace(named)
        declared = _ROLES | dict.fromkeys(numbers, Role.NUMBER)
        declared |= dict.fromkeys(
            words.keys() - declared.keys() | {"protocol", "vlan"}, Role.CATEGORY
        )
        records_table = pa.table(
            columns | {name: pa.array(v, from_pandas=True) for name, v in numbers.items()}
        )
        block = Block(
            records_table,
            lines.first_frame + frame_of,
            broken[frame_of],
            declared,
            sparse=True,
            frames=True,
        )
        return block, remembered

    def _of_frames(self, table: pa.Table) -> dict[str, Column]:
        def outermost(*candidates: str) -> Column:
            given = [table[name] for name in candidates if name in table.column_names]
            words, codes = cells.as_words(pc.coalesce(*given))
            return pa.array(
                [word.partition(AGGREGATOR)[0] or None for word in words.to_pylist()], pa.string()
            ).take(codes)

        columns = {"time": cells.whole(table["frame.time_epoch"])}
        columns |= {name: outermost(*candidates) for name, candidates in _ADDRESSES.items()}
        source, target = (
            cells.to_numpy(pc.fill_null(pc.cast(columns[name], pa.int32()), -1))
            for name in ("source port", "to port")
        )
        known = [np.isin(port, self._ports) for port in (source, target)]
        service = np.where(
            known[0] == known[1], np.minimum(source, target), np.where(known[0], source, target)
        )
        stacks, codes = cells.as_words(table["frame.protocols"])
        layers = [stack.split(":") for stack in stacks.to_pylist()]
        return columns | {
            "service port": pc.cast(pa.array(service, mask=service < 0), pa.string()),
            "vlan": outermost("vlan.id"),
            "protocol": pa.array(list(map(_protocol, layers))).take(codes),
            "length": pc.cast(cells.whole(table["frame.len"]), pa.float64()),
            "decoded": pa.array(
                ["no" if stack[-1] in ("data", "") else "yes" for stack in layers]
            ).take(codes),
        }

    def _add_numbers(
        self, protocol: Protocol, own: Fields, records: Array, numbers: dict[str, Array], size: int
    ) -> None:
        def put(name: str, messages: Array, values: Array) -> None:
            if name not in numbers:
                numbers[name] = np.full(size, np.nan)
            numbers[name][records[messages]] = values

        for name, field in protocol.counters.items():
            if len((values := own.values(field)).places):
                put(name, values.messages, fields.numbers(values.texts))
        for point in protocol.points:
            if not len((values := own.values(point.field)).places):
                continue
            named, read = own.fill(point.name, values), fields.numbers(values.texts, point)
            order = np.argsort(named.codes, kind="stable")
            bounds = np.searchsorted(named.codes[order], np.arange(len(named.distinct) + 1))
            for name, start, end in zip(named.distinct, bounds, bounds[1:], strict=False):
                if self._takes(name):
                    put(name, values.messages[order[start:end]], read[order[start:end]])

    def _takes(self, point: str) -> bool:
        key = names.key(point)
        if self._open and key not in self._points:
            self._points.add(key)
            self._open = len(self._points) < MAX_POINTS
            if not self._open:
                self._note(f"only the values of the first {MAX_POINTS} points are used")
        return key in self._points


def _parsed(lines: list[bytes], columns: list[str]) -> tuple[pa.Table, Array]:
    tabs = len(columns) - 1
    broken = np.array([line.count(b"\t") != tabs or b"\r" in line for line in lines])
    if broken.any():
        lines = [b"\t" * tabs if bad else line for line, bad in zip(lines, broken, strict=True)]
    text = b"\n".join([*lines, b""]).decode(errors="replace").encode()
    table = csv.read_csv(
        io.BytesIO(text),
        csv.ReadOptions(column_names=columns, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, broken


def _protocol(layers: list[str]) -> str:
    """The first layer that is no mere carrier, or else the last that is."""
    named = [layer for layer in layers if layer not in ("data", "ethertype")]
    return next((layer for layer in named if layer not in _CARRIERS), named[-1] if named else "")


def _words(protocol: Protocol, own: Fields) -> dict[str, Column]:
    """Each is the first of its templates that a message has all the fields for."""
    templates = {"protocol": (protocol.name,), **protocol.words}
    templates |= {name: (f"{{{field}}}",) for name, field in protocol.addresses.items()}
    templates |= {"channel": (protocol.channel,)} if protocol.channel else {}
    return {
        name: pc.coalesce(*(own.fill(template).column() for template in choices))
        for name, choices in templates.items()
        if choices
    }


def _scattered(parts: list[Part], otherwise: Column) -> Column:
    if not parts:
        return otherwise
    positions = np.full(len(otherwise), -1)
    records = np.concatenate([records for records, _ in parts])
    positions[records] = np.arange(len(records))
    given = pa.concat_arrays([column for _, column in parts])
    return pc.coalesce(given.take(pa.array(positions, mask=positions < 0)), otherwise)


def _segments(table: pa.Table, frame: int, first_frame: int) -> list[int]:
    """The frames that a message came in. tshark counts from its own start."""
    own = table["frame.number"][frame].as_py()
    numbers = (table["tcp.segment"][frame].as_py() or own).split(AGGREGATOR)
    return sorted({first_frame + frame + int(number) - int(own) for number in numbers})
