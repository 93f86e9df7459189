"""Rows from a file, standard input or a growing log. None means that the input is idle."""

import os
import select
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gridids_flwr.data.reading.parser import Block, Parser
from gridids_flwr.data.reading.reader import PIECE_BYTES, naming, read_blocks, whole_lines
from gridids_flwr.errors import InputError

IDLE_SECONDS = 0.2


def blocks(source: str, positional: Sequence[str], *, follow: bool) -> Iterator[Block | None]:
    path = Path(source)
    if source == "-":
        with naming("standard input"):
            parser = Parser(positional)
            yield from _parse_live(parser, _standard_input())
            parser.finish()
    elif not follow:
        yield from read_blocks(path, positional)
    elif path.suffix.lower() in (".gz", ".parquet"):
        raise InputError(f"{path}: --follow needs a plain text log")
    else:
        with naming(path):
            path.stat()
            parser = Parser(positional)
            while True:
                parser = Parser(positional, earlier=parser.layout)
                yield from _parse_live(parser, _until_rotated(path))


def _parse_live(parser: Parser, pieces: Iterator[bytes]) -> Iterator[Block | None]:
    for piece in whole_lines(pieces):
        if not piece:
            yield None
        elif block := parser.feed(piece):
            yield block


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
