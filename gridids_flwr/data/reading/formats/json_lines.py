"""One JSON object a line, as Zeek and Suricata write. A nested field is named `outer.inner`."""

from collections import Counter
from collections.abc import Iterator
from itertools import batched, chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.block import MAX_COLUMNS, Block
from gridids_flwr.data.reading.roles import Role

_LINES_A_BLOCK = 4096
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines:
    def goes_on_with(self, line: bytes) -> bool:
        return False  # it has no header to miss

    def blocks(self, piece: bytes, first_line: int, *, last: bool = False) -> Iterator[Block]:
        for lines in batched(
            enumerate(piece.splitlines(), first_line), _LINES_A_BLOCK, strict=False
        ):
            rows = {number: _fields(line) for number, line in lines if line.strip()}
            # Suricata's counters of its own work are no record of traffic.
            rows = {number: row for number, row in rows.items() if row.get("event_type") != "stats"}
            if rows:
                yield _block(rows)


def _fields(line: bytes) -> dict[str, Any]:
    """Empty for a line that is no object."""
    try:
        return _flat(_decode(line))
    except msgspec.MsgspecError, RecursionError:
        return {}


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in _flat(value).items()}
        else:
            flat[name] = value
    return flat


def _block(rows: dict[int, dict[str, Any]]) -> Block:
    counts = Counter(chain.from_iterable(rows.values()))
    commonest = dict(counts.most_common(MAX_COLUMNS))
    fields = [name for name in counts if name in commonest] or [""]
    columns, declared = {}, {}
    for field, name in zip(fields, names.distinct(fields), strict=True):
        values = [row.get(field) for row in rows.values()]
        kinds = set(map(type, values)) - {type(None)}
        if list in kinds:
            declared[name] = Role.LIST
        columns[name] = _column(values, kinds)
    broken = np.array([not row for row in rows.values()])
    return Block(pa.table(columns), np.array(list(rows)), broken, declared, sparse=True)


def _column(values: list[Any], kinds: set[type]) -> cells.Column:
    if kinds in ({str}, {bool}) or (kinds and kinds <= {int, float}):
        try:
            return pa.array(values)
        except OverflowError, pa.ArrowInvalid:
            pass  # a number too long for 64 bits
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: object) -> str:
    """As Zeek's tab-separated logs have it."""
    items = value if isinstance(value, list) else [value]
    return ",".join(i if isinstance(i, str) else msgspec.json.encode(i).decode() for i in items)
