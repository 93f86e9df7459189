"""Packets from files, a pipe or an interface, as blocks of records."""

import gzip
import queue
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from gridids_flwr.data.reading.block import Block, check_growth, naming
from gridids_flwr.data.reading.captures import packets
from gridids_flwr.data.reading.captures.dissection import Dissection, Inbox
from gridids_flwr.data.reading.captures.interface import Interface
from gridids_flwr.data.reading.captures.messages import Decoder
from gridids_flwr.data.reading.captures.packets import Packets
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.captures.tshark import Tshark
from gridids_flwr.errors import InputError

BATCHES_WAITING = 4
PIECE_BYTES = 1 << 19
type Note = Callable[[str], None]


def of_files(files: Sequence[Path], decoding: Decoding, wanted: Sequence[str]) -> Iterator[Block]:
    """One unbroken source, in the order of the files' first packets."""
    notes: deque[str] = deque()

    def read(file: Path, note: Note) -> Iterator[Packets]:
        with naming(file.name) if len(files) > 1 else nullcontext():
            yield from packets.split(_pieces(file), lambda said: note(f"{file}: {said}"))

    def begins(file: Path) -> float:
        return next(map(packets.first_time, read(file, lambda _: None)), 0.0)

    ordered = sorted(files, key=begins) if len(files) > 1 else files
    every = (batch for file in ordered for batch in read(file, notes.append))
    last = None
    for block in filter(None, _decoded(every, decoding, wanted, notes.append)):
        if last:
            yield last
        last = block  # held back, so that there is one to carry the last notes
        if notes:
            last = replace(block, notes=tuple(notes.popleft() for _ in range(len(notes))))
    if not last:
        raise InputError("the capture holds no packets")
    yield replace(last, notes=(*last.notes, *notes))


def of_pipe(
    pieces: Iterable[bytes], decoding: Decoding, wanted: Sequence[str], warn: Note
) -> Iterator[Block | None]:
    """None means that the input is idle."""
    empty = True
    for block in _decoded(packets.split(pieces, warn), decoding, wanted, warn, live=True):
        empty = empty and not block
        yield block
    if empty:
        raise InputError("the capture holds no packets")


def of_interface(
    interface: Interface, decoding: Decoding, wanted: Sequence[str], warn: Note
) -> Iterator[Block | None]:
    with naming(interface.name):
        yield from _decoded(interface, decoding, wanted, warn, live=True)


def files_of(path: Path) -> list[Path]:
    """The capture that `path` is, or those in it. Their first bytes tell, or else their names."""
    if not path.is_dir():
        return [path] * _is_capture(path)
    return [
        file for file in sorted(path.iterdir()) if file.name[0] not in ".~" and _is_capture(file)
    ]


def _is_capture(file: Path) -> bool:
    if not file.is_file():
        return False
    with suppress(OSError, zlib.error):
        if next(_pieces(file, 4), b"").startswith(packets.MAGIC):
            return True
    return file.name.lower().removesuffix(".gz").endswith((".pcap", ".pcapng"))


def _pieces(file: Path, size: int = PIECE_BYTES) -> Iterator[bytes]:
    with file.open("rb") as raw:
        source = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            while piece := source.read1(size):
                check_growth(raw.tell(), source.tell())
                yield piece
        except EOFError:
            yield b"\0"  # so that it is noted as cut off, even between two packets


def _decoded(
    source: Iterable[Packets],
    decoding: Decoding,
    wanted: Sequence[str],
    note: Note,
    *,
    live: bool = False,
) -> Iterator[Block | None]:
    tshark, stop = Tshark(decoding, wanted, note), threading.Event()
    inbox: Inbox = queue.Queue(BATCHES_WAITING)

    def offer(item: Packets | Exception | None) -> bool:
        while not stop.is_set():
            with suppress(queue.Full):
                inbox.put(item, timeout=0.2)
                return True
        return False

    def pump() -> None:
        try:
            if all(map(offer, source)):
                offer(None)
        except Exception as error:
            offer(error)

    threading.Thread(target=pump, daemon=True).start()
    dissection, decoder = (
        Dissection(tshark, inbox, note, live=live),
        Decoder(tshark, decoding, wanted, note),
    )
    try:
        for lines in dissection:
            if lines is None:
                yield None
                continue
            block, needed_later = decoder.decode(lines)
            dissection.remember(needed_later)
            yield block
    finally:
        stop.set()
