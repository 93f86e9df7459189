"""Zeek's tab-separated logs. Lines that start with # describe the rows after them."""

import re
from collections.abc import Iterator

import numpy as np

from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.block import Block, check_width, unbroken
from gridids_flwr.data.reading.formats import text
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.errors import InputError

_TYPES = {
    **dict.fromkeys(("count", "int", "double", "interval"), Role.NUMBER),
    **dict.fromkeys(("string", "enum", "bool", "port"), Role.CATEGORY),
    **dict.fromkeys(("vector", "set", "table"), Role.LIST),
    **dict.fromkeys(("addr", "subnet"), Role.ADDRESS),
    "time": Role.TIME,
}


class Zeek:
    def __init__(self) -> None:
        self._separator, self._spaced = "\t", False
        self._gaps: dict[str, str] = {}
        self._columns: list[str] = []
        self._declared: dict[str, Role] = {}

    def goes_on_with(self, line: bytes) -> bool:
        return line.count(self._separator.encode()) == len(self._columns) - 1

    def blocks(self, piece: bytes, first_line: int, *, last: bool = False) -> Iterator[Block]:
        described = piece.startswith(b"#") or b"\n#" in piece
        for part in re.split(rb"(?m)^(#.*\n)", piece) if described else [piece]:
            if part.startswith(b"#"):
                self._describe(part.decode().removesuffix("\n"), first_line)
            elif part.strip():
                yield self._block(part, first_line)
            first_line += text.count_lines(part)

    def _describe(self, line: str, number: int) -> None:
        if line.startswith("#separator "):
            escape = r"\\x([0-9a-fA-F]{2})"
            self._separator = re.sub(escape, lambda match: chr(int(match[1], 16)), line[11:])
            if (
                len(self._separator) != 1
                or not self._separator.isascii()
                or self._separator in "\r\n\0"
            ):
                raise InputError(
                    f"line {number}: the separator {self._separator!r} is not one ASCII "
                    "character; have Zeek write its usual tabs"
                )
            return
        word, *values = line.split(self._separator)
        # Labelled logs often have their added columns after spaces, not tabs.
        spaced = [*values[:-1], *"".join(values[-1:]).split()]
        if word in ("#unset_field", "#empty_field") and values:
            self._gaps[word] = values[0]
        elif word == "#fields" and len(spaced) > 1:
            check_width(len(spaced))
            self._columns, self._declared = names.distinct(spaced), {}
            self._spaced = len(spaced) > len(values)
        elif word == "#types":
            kinds = (_TYPES.get(kind.partition("[")[0]) for kind in spaced)
            self._declared = {
                n: kind for n, kind in zip(self._columns, kinds, strict=False) if kind
            }

    def _block(self, rows: bytes, first_line: int) -> Block:
        if not self._columns:
            raise InputError(
                f"line {first_line}: no #fields line names the columns; add Zeek's own"
            )
        gaps = [gap for gap in self._gaps.values() if gap not in ("-", "(empty)")]
        table = text.split_if_plain(rows, self._columns, self._separator, gaps=gaps)
        if table is not None:
            return unbroken(table, first_line, self._declared)
        separator, count = self._separator.encode(), len(self._columns) - 1
        lines = {n: line for n, line in enumerate(rows.splitlines(), first_line) if line.strip()}
        mended = [
            self._with_tabs(line) if line.count(separator) < count else line
            for line in lines.values()
        ]
        broken = [line.count(separator) != count for line in mended]
        whole = [
            separator * count if bad else line for line, bad in zip(mended, broken, strict=True)
        ]
        table = text.split(b"\n".join([*whole, b""]), self._columns, self._separator, gaps=gaps)
        return Block(table, np.array(list(lines)), np.array(broken), self._declared)

    def _with_tabs(self, line: bytes) -> bytes:
        if not self._spaced:
            return line
        start, separator, last = line.rpartition(self._separator.encode())
        return separator.join([start, *re.split(b"  +" if b"  " in last else b" ", last)])
