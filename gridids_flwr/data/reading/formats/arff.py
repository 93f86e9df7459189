"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.block import Block, check_width, unbroken
from gridids_flwr.data.reading.formats import text
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.errors import InputError

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{},]|[^\s{},%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = {"numeric": Role.NUMBER, "real": Role.NUMBER, "integer": Role.NUMBER, "date": Role.TIME}
_MAX_CELLS_A_BLOCK = 1 << 20  # a short sparse line stands for a whole row


class Arff:
    def __init__(self) -> None:
        self._attributes: list[tuple[str, Role]] = []
        self._omitted: list[str | None] = []  # what a sparse row means by leaving each one out
        self._declared: dict[str, Role] = {}  # filled at @data

    def goes_on_with(self, line: bytes) -> bool:
        return not line.startswith(b"@")

    def blocks(self, piece: bytes, first_line: int, *, last: bool = False) -> Iterator[Block]:
        while piece and not self._declared:
            line, _, piece = piece.partition(b"\n")
            self._declare(_tokens(line), first_line)
            first_line += 1
        if not piece:
            return
        if not re.search(rb"""[{%'" \t]""", piece):
            table = text.split_if_plain(piece, list(self._declared), ",", gaps=["?"])
            if table is not None:
                yield unbroken(table, first_line, self._declared)
                return
        lines, step = piece.splitlines(), _MAX_CELLS_A_BLOCK // len(self._declared)
        for start in range(0, len(lines), step):
            numbered = enumerate(map(_tokens, lines[start : start + step]), first_line + start)
            if rows := {number: self._row(tokens) for number, tokens in numbered if tokens}:
                empty = [None] * len(self._declared)
                columns = zip(*(row or empty for row in rows.values()), strict=True)
                table = pa.table([pa.array(c, pa.string()) for c in columns], list(self._declared))
                broken = np.array([row is None for row in rows.values()])
                yield Block(table, np.array(list(rows)), broken, self._declared)

    def _declare(self, tokens: list[str], line: int) -> None:
        match [*map(str.lower, tokens[:1]), *tokens[1:]]:
            case ["@attribute", name, kind, *values] if kind.lower() != "relational":
                check_width(len(self._attributes) + 1)
                role = _TYPES.get(kind.lower(), Role.CATEGORY)
                self._attributes.append((_value(name) or "", role))
                first = _value(values[0]) if kind == "{" and values else None
                self._omitted.append("0" if role is Role.NUMBER else first)
            case ["@attribute", *_]:
                raise InputError(f"line {line}: give this @attribute a name and a plain type")
            case ["@data", *_] if len(self._attributes) > 1:
                columns, kinds = zip(*self._attributes, strict=True)
                self._declared = dict(zip(names.distinct(columns), kinds, strict=True))

    def _row(self, tokens: list[str]) -> list[str | None] | None:
        values = [token for token in tokens if token != ","]
        if len(values) > 3 and (values[-3], values[-1]) == ("{", "}"):
            del values[-3:]  # the row's weight
        if values[:1] != ["{"]:
            if len(values) != len(self._omitted):  # an empty cell, or words with no quotes
                values = [cell.strip() for cell in " ".join(tokens).split(",")]
            return list(map(_value, values)) if len(values) == len(self._omitted) else None
        if values[-1] != "}" or len(values) % 2:
            return None
        row = self._omitted.copy()
        for index, value in zip(values[1:-1:2], values[2:-1:2], strict=True):
            if not index.isdecimal() or len(index) > 9 or int(index) >= len(row):
                return None
            row[int(index)] = _value(value)
        return row


def _tokens(line: bytes) -> list[str]:
    return [token for token in _TOKEN.findall(line.decode()) if token[0] != "%"]


def _value(token: str) -> str | None:
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return None if token == "?" else token
