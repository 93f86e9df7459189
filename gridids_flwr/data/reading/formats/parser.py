"""Telling a text file's format from its first lines, and handing the rest to its reader."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Protocol

from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.formats import layout
from gridids_flwr.data.reading.formats.arff import Arff
from gridids_flwr.data.reading.formats.delimited import Delimited
from gridids_flwr.data.reading.formats.json_lines import JsonLines
from gridids_flwr.data.reading.formats.text import count_lines, whole_lines
from gridids_flwr.data.reading.formats.zeek import Zeek
from gridids_flwr.errors import InputError

HEAD_LINES, _MAX_HEAD_BYTES = 200, 16 << 20
_NO_TABLE = "no table found: expected a header and rows, split by comma, semicolon, tab or |"


class Format(Protocol):
    def blocks(self, piece: bytes, first_line: int, *, last: bool = False) -> Iterator[Block]:
        """The rows of some whole lines. An empty piece says that no more are at hand."""

    def goes_on_with(self, line: bytes) -> bool:
        """Whether a rotated log that starts with this line has gone on without a header."""


class Parser:
    """Reads a text file, or one after the other the files of a log that is rotated."""

    def __init__(
        self, positional: Sequence[str] = (), *, rows_alone: bool = False, live: bool = True
    ) -> None:
        """A `live` source's first rows do not wait for the whole head."""
        self._positional, self._rows_alone, self._live = positional, rows_alone, live
        self._format: Format | None = None

    def blocks(
        self, pieces: Iterable[bytes], *, may_be_empty: bool = False
    ) -> Iterator[Block | None]:
        """None stands for an empty piece, with which a live source says that it is idle."""
        lines, head, found = whole_lines(pieces), b"", None
        for piece in lines:
            head += piece
            complete = head.count(b"\n") >= HEAD_LINES or len(head) > _MAX_HEAD_BYTES
            if complete or not piece:
                found = self._recognise(head, complete=complete)
            elif self._live:
                with suppress(layout.NoHeaderError):  # it may be on its way
                    found = self._recognise(head, complete=False)
            if found:
                break
            if complete:
                raise InputError(_NO_TABLE)
            if not piece:
                yield None
        if not (found := found or self._recognise(head, complete=True)):
            if may_be_empty:
                return
            raise InputError(_NO_TABLE)
        self._format, skipped = found
        rows = head.split(b"\n", skipped)[-1]
        yield from self._format.blocks(rows, skipped + 1)
        line = head.count(b"\n") + 1
        del head, rows
        for piece in lines:
            yield from self._format.blocks(piece, line)
            line += count_lines(piece)
            if not piece:
                yield None
        yield from self._format.blocks(b"", line, last=True)

    def _recognise(self, head: bytes, *, complete: bool) -> tuple[Format, int] | None:
        """The format, and how many lines it is not to be given."""
        lines = head.split(b"\n", HEAD_LINES)[:-1]
        first = next((line for line in lines if line.strip() and line[:1] != b"%"), b"")
        if self._format and first and self._format.goes_on_with(first):
            return self._format, 0
        if first.startswith((b"\x1f\xef\xbf\xbd\x08", b"PK\x03\x04", b"PAR1")):
            raise InputError("this is packed; name the file itself, or unpack it into the pipe")
        if b"\0" in first:
            raise InputError(
                "not text in UTF-8, or in UTF-16 with a byte-order mark; save it as CSV in UTF-8"
            )
        if first.strip() in (b"[", b"{") or first.lstrip().startswith(b"[{"):
            raise InputError("this JSON is not one object a line; `jq -c '.[]'` makes it so")
        if any(line.lstrip().startswith(b'{"') for line in lines[:2]) or first.lstrip()[:1] == b"{":
            return JsonLines(), 0
        comments = takewhile(lambda line: line[:1] in b"#", lines)
        if any(line.startswith((b"#separator", b"#fields")) for line in comments):
            return Zeek(), 0
        if first.lstrip().lower().startswith(b"@relation") or (
            complete and head[:1] == b"%" and not first
        ):
            return Arff(), 0
        found = layout.sniff(
            lines, self._positional, complete=complete, rows_alone=self._rows_alone
        )
        if found is None:
            return None
        return Delimited(found, rows_alone=self._rows_alone), len(found.preamble)
