"""A row's own time, as seconds since 1970. A time without a zone is taken as UTC."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import pyarrow.compute as pc
from dateutil import parser

from gridids_flwr.data.reading import cells

_NUMERIC_DATE = re.compile(
    r"\s*(\d\d?)[-/.](\d\d?)[-/.](\d{4})[ T]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([AP]M)?\s*",
    re.IGNORECASE,
)
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d\d")
_NO_MONTH = r"(1[3-9]|2\d|3[01])"
_DAY_FIRST, _MONTH_FIRST = rf"^\s*{_NO_MONTH}[-/.]\d\d?[-/.]", rf"^\s*\d\d?[-/.]{_NO_MONTH}[-/.]"
_LATEST = 4e9
IN_DOUBT = "the dates could be day first or month first; say which with --dates"


@dataclass
class Clock:
    day_first: bool | None = None

    def learn(self, column: cells.Column) -> None:
        """Settle the order of day and month, if some of these dates can be read only one way."""
        if self.day_first is None:
            texts = cells.as_text(column)
            day, month = (
                pc.sum(pc.match_substring_regex(texts, order), min_count=0).as_py()
                for order in (_DAY_FIRST, _MONTH_FIRST)
            )
            self.day_first = day >= month if day or month else None

    def doubts(self, text: str) -> bool:
        match = _DAY_AND_MONTH.match(text) if self.day_first is None else None
        return bool(match and int(match[1]) != int(match[2]))

    def read(self, texts: Sequence[str]) -> list[float | None]:
        return [_seconds(text[:64], self.day_first is not False) for text in texts]


@lru_cache(maxsize=4096)
def _seconds(text: str, day_first: bool) -> float | None:
    try:
        seconds = _parse(text, day_first)
    except ValueError, OverflowError:
        return None
    return seconds if 0 <= seconds < _LATEST else None


def _parse(text: str, day_first: bool) -> float:
    if text.strip().replace(".", "", 1).isdecimal():
        seconds = float(text)
        while seconds > _LATEST:  # milli-, micro- or nanoseconds
            seconds /= 1000
        return seconds
    if match := _NUMERIC_DATE.fullmatch(text):  # the library below takes 20 times as long
        day, month = map(int, match.group(1, 2) if day_first else match.group(2, 1))
        hour = int(match[4]) % 12 + 12 * (match[7].upper() == "PM") if match[7] else int(match[4])
        minute = datetime(int(match[3]), month, day, hour, int(match[5]), tzinfo=UTC)
        return minute.timestamp() + float(match[6] or 0)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = parser.parse(text, dayfirst=day_first and not text.strip()[:4].isdecimal())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
