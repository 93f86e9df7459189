"""A sheet of an xlsx workbook, as the CSV text that a spreadsheet would save. No formula is run."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import batched, islice
from pathlib import Path
from typing import Any

from gridids_flwr.data.reading.block import MAX_COLUMNS, check_growth, check_width
from gridids_flwr.data.reading.formats.parser import HEAD_LINES
from gridids_flwr.errors import InputError

MAX_SHEET_BYTES, MAX_OTHER_BYTES = 1 << 30, 128 << 20  # only sheets are read piece by piece
MAX_ROWS = 1 << 20  # as many as a sheet can have


@contextmanager
def largest_sheet(path: Path) -> Iterator[tuple[Iterator[bytes], tuple[str, ...]]]:
    """The text of the sheet with the largest table, and a note on any others."""
    import openpyxl  # slow to import, and most files are text

    with _damage_named():
        _check_size(path)
    with path.open("rb") as file:
        with _damage_named():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            with _damage_named():
                heads = {sheet: list(islice(_rows(sheet), HEAD_LINES)) for sheet in book.worksheets}
            sizes = {sheet: sum(map(len, head)) for sheet, head in heads.items() if any(head)}
            if not sizes:
                raise InputError("the workbook holds no rows")
            sheet = max(sizes, key=lambda sheet: (sheet.sheet_state == "visible", sizes[sheet]))
            others = ", ".join(repr(other.title) for other in sizes if other is not sheet)
            note = (
                f"read the sheet {sheet.title!r}, and skipped {others}; save each as its own file"
            )
            check_width(width := max(map(len, heads[sheet])))
            yield _as_csv(sheet, width), (note,) * bool(others)


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # the library has no error of its own for damaged XML
        raise InputError(
            "not a readable xlsx workbook; if it is another kind of zip archive, unpack it, "
            "or else save the table again"
        ) from error


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    for member in members:
        check_growth(member.compress_size, member.file_size)
    total = sum(member.file_size for member in members)
    sheets = sum(m.file_size for m in members if m.filename.startswith("xl/worksheets/"))
    check_growth(path.stat().st_size, total)
    if sheets > MAX_SHEET_BYTES or total - sheets > MAX_OTHER_BYTES:
        raise InputError(
            f"unpacks past the limit of {MAX_SHEET_BYTES >> 30} GB of sheets and "
            f"{MAX_OTHER_BYTES >> 20} MB of other parts; save the table as CSV"
        )


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        if number >= MAX_ROWS:
            raise InputError(f"more than the limit of {MAX_ROWS:,} rows; save the table as CSV")
        cells = ["" if v is None else " ".join(str(v).splitlines()) for v in row[: MAX_COLUMNS + 1]]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _as_csv(sheet: Any, width: int) -> Iterator[bytes]:
    batches = batched(_rows(sheet), 4096, strict=False)
    while True:
        with _damage_named():
            rows = next(batches, None)
        if rows is None:
            return
        # A cell beyond the table's last column is a remark in the margin.
        csv.writer(text := io.StringIO()).writerows((row + [""] * width)[:width] for row in rows)
        yield text.getvalue().encode(errors="replace")
