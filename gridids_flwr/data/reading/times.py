"""Each record's time: the true one where the file tells it, or else order and gaps only."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names, stamps, zones
from gridids_flwr.data.reading.stamps import DAY, HOUR, Stamps

type DateOrder = Literal["day-first", "month-first"]
type _Count = Literal["epoch", "serial", "elapsed"]
DATES_IN_DOUBT = "the dates could be day first or month first; say which with --dates"
EPOCH_UNITS = (1.0, 1e3, 1e6, 1e9)
EARLIEST, LATEST = 7.9e8, 3e9  # 1995 to 2065: a count outside these years began somewhere else
CALENDAR = ("year", "month", "day", "hour", "minute", "second")
MILLISECONDS = ("ms", "msec", "millis", "millisecond", "milliseconds", "millitm")
_SERIAL_1970 = 25569  # spreadsheets count days from the end of 1899
_SERIAL_STEPS = np.array([5, 10, 15, 20, 30, 60, 120]) * 60 / DAY
_NAMED_UNITS = {
    "ms|msec|milliseconds": 1e-3,
    "us|μs|microseconds": 1e-6,
    "ns|nanoseconds": 1e-9,
    "min|minutes": 60.0,
    "h|hours": 3600.0,
}
_TELLING_ROWS = 100


@dataclass(frozen=True)
class Times:
    seconds: Array  # NaN where a record has no time
    dated: Array  # true: seconds since 1970, in UTC. False: only order and gaps mean anything


class Clock:
    """Reads one source's times, block after block.

    `columns` are a stamp, or a date and a time of day, with milliseconds after either; or the
    parts of the calendar. `dates` and `zone` are the user's word. `usual_dates` is the order
    that training saw, and holds until these dates show their own.
    """

    def __init__(
        self,
        columns: Sequence[str],
        *,
        dates: DateOrder | None = None,
        usual_dates: DateOrder | None = None,
        zone: str | None = None,
    ) -> None:
        self.columns, self.dates, self._usual_dates = tuple(columns), dates, usual_dates
        stated = next(filter(None, map(zones.in_name, columns)), None)
        self._zone = stated or (zones.named(zone) if zone else None)
        self.doubt: str | None = None  # why records with a written date got no true time
        self._counts: _Count | None = None
        self._last_stamps = np.full(2, np.nan)  # read day first, and month first
        self._last_clock, self._cycles = np.nan, 0.0

    def read(self, table: pa.Table) -> Times:
        found = [names.find(name, table.column_names) for name in self.columns]
        if not found or None in found or not len(table):
            return Times(np.full(len(table), np.nan), np.zeros(len(table), bool))
        parts, extra = [table[name] for name in found], np.zeros(())
        if len(parts) > 1 and names.key(self.columns[-1]) in MILLISECONDS:
            extra = np.nan_to_num(cells.as_numbers(parts.pop())[0]).clip(0, 1000) / 1000
        if len(parts) > 2:
            parts = _from_calendar(parts)
        times = self._one(parts[0]) if len(parts) == 1 else self._two(*parts)
        return Times(times.seconds + extra, times.dated)

    def _one(self, column: cells.Column) -> Times:
        self._counts = self._counts or _what_is_counted(column, self.columns[0])
        if self._counts == "elapsed":  # on its way it passes numbers that look like packed dates
            return self._counted(cells.as_numbers(column)[0])
        times = self._written(stamps.parse(column))
        if len(rest := np.flatnonzero(np.isnan(times.seconds))):
            counted = self._counted(cells.as_numbers(column.take(rest))[0])
            times.seconds[rest], times.dated[rest] = counted.seconds, counted.dated
        return times

    def _two(self, date: cells.Column, time: cells.Column) -> Times:
        colons = pc.replace_substring_regex(
            cells.as_text(time), r"^\s*(\d\d?)[.-]?(\d\d)[.-]?(\d\d)(\.\d+)?\s*$", r"\1:\2:\3\4"
        )
        days, written = stamps.parse(date), stamps.parse(colons)
        if (blank := np.isnan(days.day_first) & np.isnan(days.month_first)).any():
            serial = np.floor(cells.as_numbers(date)[0][blank])
            days.day_first[blank] = days.month_first[blank] = _plausible(_from_serial(serial))
        if (blank := np.isnan(written.clock)).any():
            share = cells.as_numbers(time)[0][blank]
            written.clock[blank] = np.where((share >= 0) & (share < 1), share * DAY, np.nan).round(
                3
            )
        # A date is of no use beside a time that lacks its hour.
        takes_date = np.isnan(written.day_first) & np.isnan(written.month_first)
        takes_date &= ~np.isnan(written.clock) & (written.cycle != HOUR)
        written.day_first[takes_date] = days.day_first[takes_date]
        written.month_first[takes_date] = days.month_first[takes_date]
        return self._written(written)

    def _written(self, written: Stamps) -> Times:
        both = np.stack([written.day_first, written.month_first]) + np.nan_to_num(written.clock)
        self.dates = self.dates or self._order_shown(both)
        self._last_stamps = both[:, -1]
        order = self.dates or self._usual_dates
        likely, other = both[::-1] if order == "month-first" else both
        local = np.where(np.isnan(likely), other, likely)
        dated = ~np.isnan(local)
        if not order and (doubted := np.abs(likely - other) > 0).any():
            dated, self.doubt = dated & ~doubted, DATES_IN_DOUBT
        east = written.east.copy()
        for name, rows in written.zones.items():
            meant = zones.meanings(name)
            if len(meant) == 1:
                east[rows] = zones.east_of_utc(meant[0], local[rows])
            elif not self._zone and dated[rows].any():
                dated[rows] = False
                cause = "is ambiguous" if meant else "is unknown"
                self.doubt = (
                    f"the time zone {name!r} {cause}; name it, as in --zone America/Chicago"
                )
        if self._zone:
            unsaid = np.isnan(east)
            east[unsaid] = zones.east_of_utc(self._zone, local[unsaid])
        seconds = local - np.nan_to_num(east)
        if (dateless := np.isnan(local) & ~np.isnan(written.clock)).any():
            seconds[dateless] = self._unwound(written.clock[dateless], written.cycle[dateless])
        return Times(seconds, dated)

    def _order_shown(self, both: Array) -> DateOrder | None:
        """A date that can be read only one way tells; so does a step across midnight."""
        day, month = np.isnan(both[::-1]).sum(axis=1)
        if day == month:
            steps = np.abs(np.diff(np.c_[self._last_stamps, both]))
            day, month = ((steps <= 2 * HOUR) & (steps[::-1] > 20 * DAY)).sum(axis=1)
        return None if day == month else "day-first" if day > month else "month-first"

    def _unwound(self, clock: Array, cycle: Array) -> Array:
        """A clock with no date, going on past midnight. A small step back is a late record."""
        steps = np.diff(clock, prepend=self._last_clock)
        turns = (steps < -cycle / 12).astype(float) - (steps > cycle * 11 / 12)
        cycles = self._cycles + np.cumsum(turns * cycle)
        self._last_clock, self._cycles = clock[-1], cycles[-1]
        return np.asarray(clock + cycles)

    def _counted(self, values: Array) -> Times:
        """Times that are plain numbers."""
        values = np.where(np.abs(values) < 1e20, values, np.nan)
        if self._counts == "elapsed":
            return Times(values * _named_unit(self.columns[0]), np.zeros(len(values), bool))
        seconds = (
            _plausible(_from_serial(values)) if self._counts == "serial" else from_epoch(values)
        )
        return Times(seconds, ~np.isnan(seconds))


def from_epoch(values: Array) -> Array:
    """Seconds since 1970, from any unit down to nanoseconds; NaN for a value that is none."""
    units = np.array(EPOCH_UNITS)
    return _plausible(values / units[np.searchsorted(LATEST * units[:-1], values)])


def _plausible(seconds: Array) -> Array:
    return np.where((seconds > EARLIEST) & (seconds < LATEST), seconds, np.nan)


def _from_serial(days: Array) -> Array:
    seconds = (days.clip(0, 1e6) - _SERIAL_1970) * DAY
    # Six decimals of a day are good to 0.04 s, so such a time is meant as its nearest second.
    coarse = (days.round(6) == days) & (np.abs(seconds - seconds.round()) < 0.044)
    return np.asarray(np.where(coarse, seconds.round(), seconds.round(3)))


def _what_is_counted(column: cells.Column, name: str) -> _Count | None:
    """What a plain number means in this column, by the first of its cells that are filled."""
    first = column.filter(pc.not_equal(cells.as_text(column), ""))[:_TELLING_ROWS]
    written, values, key = stamps.parse(first), cells.as_numbers(first)[0], names.key(name)
    if not np.isnan([written.day_first, written.month_first, written.clock]).all():
        return "epoch"  # among written stamps, nothing else is plain enough to trust
    if not len(values := values[np.abs(values) < 1e20]):
        return None
    if re.search("relative|elapsed|uptime", key):
        return "elapsed"
    unit = _named_unit(name)
    if np.isnan(from_epoch(values) if unit == 1 else _plausible(values * unit)).mean() < 0.5:
        return "epoch"
    if np.isnan(_plausible(_from_serial(values))).mean() >= 0.5:
        return "elapsed"
    # 45006.5 is a day of 2023, or a second after noon. The steps tell which.
    steps = np.diff(np.unique(values))
    if not len(steps):
        return "serial" if re.search("date|stamp", key) and values[0] % 1 else "elapsed"
    step = np.median(steps)
    in_days = step < 0.0009 or np.isclose(step, _SERIAL_STEPS, atol=2e-5, rtol=0).any()
    return "serial" if in_days or "date" in key else "elapsed"


def _named_unit(name: str) -> float:
    last = re.findall(r"[^\W_]+", name.casefold())[-1:]
    return next(
        (unit for words, unit in _NAMED_UNITS.items() if last and re.fullmatch(words, last[0])), 1.0
    )


def _from_calendar(parts: list[cells.Column]) -> list[cells.Column]:
    """A date, and the time as a share of its day."""
    date = pc.binary_join_element_wise(*map(cells.as_text, parts[:3]), "-")
    units = zip(parts[3:], (HOUR, 60, 1), strict=False)
    seconds = sum((cells.as_numbers(part)[0] * unit for part, unit in units), np.zeros(len(date)))
    return [date, pa.array(seconds / DAY)]
