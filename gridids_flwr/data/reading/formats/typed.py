"""Tables whose columns come with types: Parquet files and pandas frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.block import Block, check_growth, check_width, unbroken
from gridids_flwr.data.reading.decimals import DecimalMarks
from gridids_flwr.data.reading.roles import Role

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_BLOCK = 16384


def parquet_blocks(path: Path) -> Iterator[Block]:
    from pyarrow import parquet  # slow to import, and most files are text

    first = 1
    with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_growth(path.stat().st_size, sum(group.total_byte_size for group in groups))
        check_width(len(file.schema_arrow))
        for batch in file.iter_batches(batch_size=_ROWS_A_BLOCK):
            yield _block(pa.Table.from_batches([batch]), first)
            first += len(batch)


def frame_blocks(frame: pd.DataFrame, positional: Sequence[str]) -> Iterator[Block]:
    """Even an empty frame gives one block. Numbered columns are named by `positional`."""
    mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    columns = [pa.array(column) for _, column in frame.astype(mixed).items()]
    headerless = positional and list(frame.columns) == list(range(len(columns)))
    given = positional if headerless else list(map(str, frame.columns))
    table = pa.table(columns[: len(given)], names=names.distinct(given[: len(columns)]))
    marks = DecimalMarks()
    for start in range(0, max(len(table), 1), _ROWS_A_BLOCK):
        yield _block(marks.as_points(table.slice(start, _ROWS_A_BLOCK)), start + 1)


def _block(table: pa.Table, first: int) -> Block:
    """Cells that are neither number, word nor time are emptied, and their columns declared."""
    columns, declared = {}, {}
    for name, column in zip(names.distinct(table.column_names), table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if "binary" in str(column.type) and not pa.types.is_nested(column.type):
            try:
                column = column.cast(pa.string())  # older writers do not mark their text
            except pa.ArrowInvalid:
                column, declared[name] = pa.nulls(len(table), pa.string()), Role.BINARY
        elif pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
            column, declared[name] = pa.nulls(len(table), pa.string()), Role.LIST
        elif pa.types.is_duration(column.type):
            column = pa.array(column.to_numpy().astype("m8[ns]") / np.timedelta64(1, "s"))
        columns[name] = column
    return unbroken(pa.table(columns), first, declared)
