"""Which files of a folder are read. Each of the others is named, with the reason."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gridids_flwr.data.reading import names
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.captures import capture
from gridids_flwr.data.reading.reader import Expected, read_blocks
from gridids_flwr.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".arff", ".log", ".labeled", ".gz")


@dataclass(frozen=True)
class Listing:
    files: list[Path]  # in natural order: data2 before data10
    skipped: dict[Path, str]


def table_files(
    path: Path, warn: Callable[[str], None] = lambda _: None, *, subfolders: bool = True
) -> list[Path]:
    found = listing(path, subfolders=subfolders)
    for file, why in found.skipped.items():
        warn(f"skipped {file}: {why}")
    return found.files


def listing(path: Path, *, subfolders: bool = True) -> Listing:
    """A file with a table's suffix must be read. Any other, and any subfolder, is read if it
    has the same columns."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return Listing([path], {})
    entries = sorted(path.iterdir(), key=lambda entry: names.natural_order(entry.name))
    if captures := capture.files_of(path):  # they are one source
        others = (entry for entry in entries if entry not in captures)
        return Listing([path], dict.fromkeys(others, "no capture, in a folder of captures"))
    tables = any(entry.suffix.lower() in TABLE_SUFFIXES for entry in entries)
    sites = [
        entry for entry in entries if subfolders and entry.is_dir() and capture.files_of(entry)
    ]
    if sites and not tables:
        return Listing(
            sites, {entry: "no folder of captures" for entry in entries if entry not in sites}
        )
    skipped = {entry: "not a file" for entry in entries if not (entry.is_file() or entry.is_dir())}
    skipped |= {entry: "a folder" for entry in entries if entry.is_dir() and not subfolders}
    skipped |= {entry: "hidden or temporary" for entry in entries if entry.name[0] in ".~"}
    files = [entry for entry in entries if entry not in skipped]
    sure = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES and file.is_file()]
    headers = {}
    for file in files:
        try:
            if file not in sure:
                headers[file] = _header(file)
        except InputError as error:
            skipped[file] = str(error).removeprefix(f"{file}: ")
    if headers:
        usual = set() if sure else headers[max(headers, key=lambda file: file.stat().st_size)]
        with suppress(InputError):  # it will be refused when it is read
            usual = _header(sure[0]) if sure else usual
        for file, header in headers.items():
            if 2 * len(header & usual) <= min(len(header), len(usual)):
                skipped[file] = "other columns than the rest"
    if not (files := [file for file in files if file not in skipped]):
        causes = "".join(f"; {entry.name}: {why}" for entry, why in list(skipped.items())[:3])
        raise InputError(f"{path}: holds no table{causes}")
    return Listing(files, skipped)


def blocks(path: Path, expected: Expected) -> Iterator[tuple[Path, Block]]:
    """One source: a file, or a folder's files one after the other."""
    notes: list[str] = []
    for file in table_files(path, notes.append, subfolders=False):
        for block in read_blocks(file, expected):
            yield file, replace(block, notes=(*notes, *block.notes)) if notes else block
            notes = []


def _header(file: Path) -> set[str]:
    if capture.files_of(file):
        raise InputError("captures, beside tables")
    for _, block in blocks(file, Expected()):
        return set(map(names.key, block.table.column_names))
    raise InputError("holds no rows")
