"""Bytes to lines of UTF-8, and lines to columns of text."""

import codecs
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import csv

MAX_LINE_BYTES = 1 << 20


def whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The text in pieces that end with a line. An empty piece means that a live source is idle.

    An overlong line comes out as a broken row.
    """
    rest, overlong = b"", False
    for piece in _from_utf16(pieces):
        if not piece:
            yield piece
        if overlong:
            _, line_end, piece = piece.partition(b"\n")
            overlong = not line_end
        rest = (rest + piece).lstrip(b"\0")  # a log that is truncated while open fills with NULs
        cut = (rest.rfind(b"\n") + 1) or (rest.rfind(b"\r", 0, -1) + 1)
        if cut:
            yield _tidy(rest[:cut])
            rest = rest[cut:]
        if len(rest) > MAX_LINE_BYTES:
            yield b"overlong\n"
            rest, overlong = b"", True
    if rest := rest.strip(b"\0\x1a"):
        yield _tidy(rest + b"\n")


def _from_utf16(pieces: Iterable[bytes]) -> Iterator[bytes]:
    start, decoder = b"", codecs.getincrementaldecoder("utf-16")("replace")
    for piece in pieces:
        if piece and len(start) < 2:
            piece = start = start + piece
            if len(start) < 2:
                continue
        if piece and start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield from filter(None, [decoder.decode(piece).encode()])
        else:
            yield piece


def _tidy(lines: bytes) -> bytes:
    if not lines.isascii():
        lines = lines.decode(errors="replace").replace("\ufeff", "").encode()
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in lines:
        lines = b"\n".join(line.lstrip(b"\0") for line in lines.split(b"\n"))
    return lines


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # quicker than count


def split(
    text: bytes, columns: Sequence[str], separator: str, quote: str = "", gaps: Sequence[str] = ()
) -> pa.Table:
    """Whole rows as columns of text, with null for `gaps`. Raises ArrowInvalid on a broken row."""
    schema = pa.schema([(name, pa.string()) for name in columns])
    if not text:
        return schema.empty_table()
    return csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(column_names=columns, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(delimiter=separator, quote_char=quote or False, newlines_in_values=True),
        csv.ConvertOptions(
            column_types=schema, null_values=gaps, strings_can_be_null=bool(gaps), check_utf8=False
        ),
    )


def split_if_plain(
    text: bytes, columns: Sequence[str], separator: str, quote: str = "", gaps: Sequence[str] = ()
) -> pa.Table | None:
    """The same, or None unless each line is one whole row."""
    closing = separator.encode() * (len(columns) - 1) + b"\n"  # an open quote would swallow it
    try:
        table = split(text + closing, columns, separator, quote, gaps)
    except pa.ArrowInvalid:
        return None
    return table[:-1] if len(table) == count_lines(text) + 1 else None
