"""Working out from a text file's first lines how its rows are laid out."""

import csv
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gridids_flwr.data.reading import names
from gridids_flwr.errors import InputError

MAX_COLUMNS = 2000
_LINES_SNIFFED = 200
_NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)


class NoHeaderError(InputError):
    pass


@dataclass(frozen=True)
class Layout:
    columns: list[str]
    first_row: int  # lines before the first row
    separator: str
    quote: str = '"'
    comment: bytes = b""
    header: bytes = b""  # the line that names the columns, which may come again
    gaps: tuple[str, ...] = ()  # the format's own marks for a cell that is not set
    spaced_labels: bool = False


def sniff(
    lines: Sequence[bytes], positional: Sequence[str], earlier: Layout | None
) -> Layout | None:
    """The layout, or None if these lines are not yet enough to tell.

    `positional` names the columns of a file with no header; its last two may be absent.
    """
    head = [line.decode() for line in lines[: MAX_COLUMNS + _LINES_SNIFFED]]
    first = next((line.strip() for line in head if line.strip() and line[0] != "%"), "")
    if (
        earlier
        and first
        and first[0] not in "#@"
        and not _is_header(_split(first, earlier.separator))
    ):
        return replace(earlier, first_row=0)
    if first.startswith("PK\x03\x04"):
        raise InputError("this is a zip archive or a workbook; save the table as CSV")
    if "\0" in first:
        raise InputError("not UTF-8 text (it may be UTF-16, or binary); save it as CSV in UTF-8")
    if first.startswith("{"):
        raise InputError("JSON lines are not read; have Zeek write its tab-separated logs")
    if first.startswith(("#separator", "#fields")):
        layout = _zeek(head)
    elif first.lower().startswith("@relation"):
        layout = _arff(head)
    else:
        layout = _delimited(head[:_LINES_SNIFFED], positional)
    if layout and len(layout.columns) > MAX_COLUMNS:
        raise InputError(f"{len(layout.columns)} columns; the limit is {MAX_COLUMNS}")
    return layout


def _zeek(head: list[str]) -> Layout | None:
    separator, gaps = "\t", []
    for number, line in enumerate(head):
        if line.startswith("#separator "):
            separator = re.sub(r"\\x(\w\w)", lambda match: chr(int(match[1], 16)), line[11:])
        elif line.startswith(("#unset_field", "#empty_field")):
            gaps += [gap for gap in line.split(separator)[1:] if gap not in ("-", "(empty)")]
        elif line.startswith("#fields"):
            if len(separator) != 1 or not separator.isascii():
                raise InputError(f"the separator {separator!r} is not one ASCII character")
            *fields, last = line.split(separator)[1:] or [""]
            columns = names.distinct([*fields, *last.split()])
            spaced = len(last.split()) > 1
            return Layout(
                columns, number + 1, separator, "", b"#", line.encode(), tuple(gaps), spaced
            )
    return None


def _arff(head: list[str]) -> Layout | None:
    columns = []
    for number, line in enumerate(head):
        if line.lower().lstrip().startswith("@attribute"):
            try:
                columns.append(shlex.split(line.partition("{")[0])[1])
            except (ValueError, IndexError) as error:
                raise InputError(f"line {number + 1}: an @attribute without a name") from error
        elif line.lower().strip() == "@data" and columns:
            quote = '"' if '"' in "".join(head[number:]) else "'"
            return Layout(names.distinct(columns), number + 1, ",", quote, b"%", gaps=("?",))
    return None


def _delimited(head: list[str], positional: Sequence[str]) -> Layout | None:
    separator = max(",;\t|", key=lambda candidate: _fit(head, candidate))
    width = _usual_width(head, separator)
    if width < 2:
        return None
    rows = [[cell.strip() for cell in _split(line, separator)] for line in head]
    filled = [number for number, row in enumerate(rows) if sum(map(bool, row)) > max(1, width / 2)]
    if not filled:
        return None
    first = rows[filled[0]]
    numbered = first == [str(position) for position in range(width)]
    if not numbered and _is_header(first):
        start, below = filled[0] + 1, rows[filled[0] + 1 : filled[0] + 3]
        has_units = (
            len(below) == 2
            and len(below[0]) == width
            and not _has_digits(below[0])
            and not _is_header(below[1])
        )
        return Layout(
            names.distinct(first), start + has_units, separator, header=head[filled[0]].encode()
        )
    while width > len(positional) > 0 and not any(any(row[width - 1 : width]) for row in rows):
        width -= 1  # a separator at the end of each line
    if not positional:
        raise NoHeaderError(
            f"no header: line {filled[0] + 1} holds numbers where the column names should be"
        )
    if not len(positional) - 2 <= width <= len(positional):
        raise InputError(
            f"no header, and {width} columns where {len(positional) - 2} to {len(positional)} "
            "are read by position"
        )
    padding = [""] * (_usual_width(head, separator) - width)
    return Layout(names.distinct([*positional[:width], *padding]), filled[0] + numbered, separator)


def _is_header(cells: list[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells) < len(cells) / 4


def _has_digits(cells: list[str]) -> bool:
    return any(character.isdigit() for cell in cells for character in cell)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:
        return []


def _usual_width(head: list[str], separator: str) -> int:
    widths = Counter(len(_split(line, separator)) for line in head if separator in line)
    return max(widths, key=lambda width: widths[width] * width, default=0)


def _fit(head: list[str], separator: str) -> tuple[int, float]:
    """Lines of the usual width, then that width. Commas count for less: they also mark decimals."""
    width = _usual_width(head, separator)
    lines = sum(len(_split(line, separator)) == width > 1 for line in head)
    return lines, width * (0.6 if separator == "," else 1)
