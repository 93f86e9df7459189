"""Rows from a file, standard input or a growing log. None means that the input is idle."""

import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from gridids_flwr.data.reading import folders
from gridids_flwr.data.reading.block import Block, naming
from gridids_flwr.data.reading.captures import capture, packets
from gridids_flwr.data.reading.formats.parser import Parser
from gridids_flwr.data.reading.reader import (
    PACKED,
    PIECE_BYTES,
    Expected,
    as_records,
)
from gridids_flwr.errors import InputError

IDLE_SECONDS = 0.2


def blocks(
    source: str, expected: Expected, warn: Callable[[str], None], *, follow: bool
) -> Iterator[Block | None]:
    path, parser = Path(source), Parser(expected.positional)
    if source == "-":
        with naming("standard input"):
            pieces, start = _standard_input(), b""
            while len(start) < 4 and (piece := next(pieces, None)) is not None:
                start += piece
                yield None
            pieces = chain([start], pieces)
            if start.startswith(packets.MAGIC):
                yield from capture.of_pipe(pieces, expected.decoding, expected.points, warn)
            else:
                yield from as_records(parser.blocks(pieces), expected)
    elif not follow:
        yield from (block for _, block in folders.blocks(path, expected))
    else:
        with naming(path):
            if capture.files_of(path):
                raise InputError("--follow is for text logs; watch the wire with --interface")
            with path.open("rb") as file:
                if file.read(4).startswith(PACKED):
                    raise InputError("--follow needs a plain text log")
            files = (parser.blocks(_until_rotated(path), may_be_empty=True) for _ in count())
            yield from as_records(chain.from_iterable(files), expected)


def _standard_input() -> Iterator[bytes]:
    while True:
        gathered = b""
        while (
            len(gathered) < PIECE_BYTES
            and select.select([sys.stdin], [], [], 0.002 if gathered else IDLE_SECONDS)[0]
        ):
            if not (piece := os.read(sys.stdin.fileno(), PIECE_BYTES)):
                yield gathered
                return
            gathered += piece
        yield gathered


def _until_rotated(path: Path) -> Iterator[bytes]:
    """One file's bytes as they are written, until it is replaced or truncated."""
    with path.open("rb", buffering=0) as file:
        tail = b""  # shows a truncation even if the file has since grown past our place
        while os.pread(file.fileno(), len(tail), file.tell() - len(tail)) == tail:
            replaced = False
            with suppress(FileNotFoundError):
                # The writer has moved on only once the new file has something in it.
                current = path.stat()
                replaced = current.st_ino != os.fstat(file.fileno()).st_ino and current.st_size > 0
            if piece := file.read(PIECE_BYTES):
                tail = (tail + piece)[-256:]
            elif replaced:
                return
            yield piece
            if not piece:
                time.sleep(IDLE_SECONDS)
