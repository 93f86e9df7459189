"""Written dates and times, taken apart.

A column holds many stamps but few shapes, a shape being a stamp with 0 for each digit. So each
shape is matched once, and the digits of all its stamps are then picked out together.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells

HOUR, DAY = 3600, 86400
_LONGEST = 80
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _YEAR = "(?P<day>00?)(?:st|nd|rd|th)?", "(?P<year>0000|00)"
_HALF = r"(?: *(?P<half>[ap])\.?m\.?(?![a-z]))?"
_CLOCK = (
    rf"(?P<hour>00?)(?:[:.-](?P<minute>00)(?:[:.-](?P<second>00)(?:[.,:](?P<part>0+))?)?)??{_HALF}"
)
_FULL_CLOCK = rf"(?P<hour>0{{1,4}}):(?P<minute>00)(?::(?P<second>00)(?:[.,:](?P<part>0+))?)?{_HALF}"
_PACKED_CLOCK = (
    r"(?P<hour>00):?(?P<minute>00)(?::?(?P<second>00)(?:(?:[.,]|(?=000(?!0)))(?P<part>0+))?)?"
)
_ZONE = (
    r" *(?:\(?(?:utc|gmt)? ?(?P<sign>[-+])(?P<east>00?)(?::?(?P<east_minutes>00))?\)?"
    r"(?: ?[(\[a-z].*)?"
    r"|[(\[]?(?P<zone>[a-z][a-z_/. -]*)[)\]]?)?"
)
_DATES = (
    "(?P<year>0000)[-/.](?P<month>00?)[-/.](?P<day>00?)",
    rf"(?P<first>00?)[-/.] ?(?P<next>00?)[-/.] ?{_YEAR}",
    rf"{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}",
    rf"{_MONTH}[-/ ]+{_DAY}[-/, ]+{_YEAR}",
    rf"(?P<year>0000)[-/ ]{_MONTH}[-/ ]{_DAY}",
)
_FORMS = [
    rf"\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?{form}\s*"
    for form in (
        rf"{_MONTH} +{_DAY} +{_FULL_CLOCK}{_ZONE} +(?P<year>0000)",
        rf"(?:{_MONTH} +00? +|00/00-)?{_FULL_CLOCK}{_ZONE}",  # with no year there is no date
        *(
            rf"{date}(?:[t ,_:-]+{clock}{_ZONE})?"
            for clock in (_FULL_CLOCK, _CLOCK)
            for date in _DATES
        ),
        rf"(?P<year>0000)-?(?P<month>00)-?(?P<day>00)(?:[t _-]?{_PACKED_CLOCK}{_ZONE})?",
        r"(?P<minute>00?):(?P<second>00)[.,](?P<part>0+)",  # as a spreadsheet shortens a time
    )
]


@dataclass
class Stamps:
    """For each stamp; NaN where it does not say."""

    day_first: Array  # the date's midnight in seconds since 1970, reading 03/04 as 3 April
    month_first: Array  # the same, reading it as 4 March
    clock: Array  # seconds since midnight
    cycle: Array  # the seconds after which its clock starts again
    east: Array  # seconds ahead of UTC
    zones: dict[str, Array] = field(default_factory=dict)  # the rows that name each zone


@lru_cache(maxsize=4096)
def _match(shape: str) -> re.Match[str] | None:
    if "00" not in shape or len(shape) > _LONGEST:
        return None
    return next(filter(None, (re.fullmatch(form, shape, re.I | re.A) for form in _FORMS)), None)


def is_stamp(text: str) -> bool:
    """Whether this is written as a date or a time of day, and not as a bare number."""
    shape = text.encode().translate(_ZEROS).decode()
    return bool(shape.strip("0. ") or shape.count(".") > 1) and _match(shape) is not None


def parse(column: cells.Column) -> Stamps:
    stamps = Stamps(*np.full((5, len(column)), np.nan))
    for match, rows, digits, starts in _by_shape(column):
        said = match.groupdict()
        number = {
            name: _number(digits, starts, *match.span(name))
            for name, text in said.items()
            if text and text[0] == "0"
        }
        if "year" in number:
            year = number["year"]
            if len(said["year"]) == 2:
                year += np.where(year < 70, 2000, 1900)
            named = _MONTHS.index(said["name"].lower()) + 1 if said.get("name") else 0
            month = number.get("month", number.get("next", np.full(len(rows), named)))
            day = number["first" if "first" in number else "day"]
            stamps.day_first[rows] = dates = _midnight(year, month, day)
            stamps.month_first[rows] = _midnight(year, day, month) if "first" in number else dates
        if "hour" in number or "minute" in number:
            stamps.clock[rows] = _clock(number, said)
            stamps.cycle[rows] = DAY if "hour" in number else HOUR
        if "year" in number:  # an impossible date or hour spoils the whole stamp
            timeless = np.isnan(stamps.clock[rows]) & ("hour" in number)
            dateless = np.isnan(stamps.day_first[rows]) & np.isnan(stamps.month_first[rows])
            spoilt = rows[timeless | dateless | (stamps.clock[rows] > DAY)]
            stamps.day_first[spoilt] = stamps.month_first[spoilt] = stamps.clock[spoilt] = np.nan
        if said.get("sign"):
            east = number["east"] * HOUR + number.get("east_minutes", 0) * 60
            stamps.east[rows] = east if said["sign"] == "+" else -east
        elif zone := (said.get("zone") or "").strip():
            stamps.zones[zone] = np.concatenate([stamps.zones.get(zone, rows[:0]), rows])
    return stamps


def _by_shape(column: cells.Column) -> Iterator[tuple[re.Match[str], Array, Array, Array]]:
    """Each shape that is a stamp's, its rows, the column's bytes, and where those rows start."""
    text = cells.whole(cells.as_text(column))
    _, offsets, content = text.buffers()
    if not len(text) or content is None:
        return
    zeroed = pa.py_buffer(content.to_pybytes().translate(_ZEROS))
    shapes = pc.dictionary_encode(
        pa.Array.from_buffers(text.type, len(text), [None, offsets, zeroed], offset=text.offset)
    )
    which, starts = cells.to_numpy(shapes.indices), np.frombuffer(offsets, np.int32)[text.offset :]
    groups = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    for shape, rows in zip(shapes.dictionary.to_pylist(), groups, strict=True):
        # A no-break space becomes as many plain ones as it has bytes, so that places hold.
        plain = shape.replace("\u202f", "   ").replace("\xa0", "  ")
        if plain.isascii() and (match := _match(plain)):
            yield match, rows, np.frombuffer(content, np.uint8), starts[rows].astype(np.intp)


def _number(digits: Array, starts: Array, first: int, end: int) -> Array:
    value = np.zeros(len(starts), np.int64)
    for place in range(first, min(end, first + 9)):
        value *= 10
        value += digits[place:][starts] & 15
    return value


def _clock(number: dict[str, Array], said: dict[str, str]) -> Array:
    hour, minute, second = (number.get(name, np.zeros(1)) for name in ("hour", "minute", "second"))
    if said.get("half"):
        hour = hour % 12 + 12 * (said["half"].lower() == "p")
    part = number["part"] / 10 ** min(len(said["part"]), 9) if "part" in number else 0
    seconds = hour * HOUR + minute * 60 + second + part
    return np.where((minute < 60) & (second <= 60), seconds, np.nan)


_MONTH_STARTS = np.arange("1970-01", "2100-02", dtype="M8[M]").astype("M8[s]").astype(float)


def _midnight(year: Array, month: Array, day: Array) -> Array:
    real = (year >= 1970) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(real, (year - 1970) * 12 + month - 1, 0)
    midnight = _MONTH_STARTS[months] + (day - 1) * DAY
    return np.where(real & (midnight < _MONTH_STARTS[months + 1]), midnight, np.nan)
