"""Which columns give a record's time, and which others are clocks too."""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names, stamps
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.stamps import DAY
from gridids_flwr.data.reading.times import CALENDAR, MILLISECONDS, Clock, from_epoch

FEWEST_ROWS = 30  # in fewer, a measurement may rise like a clock by chance
_TRIED_ROWS = 100
_NOT_THE_START = re.compile("end|last|stop|^l(time|ts)|^t[er]$|uptime|fracsec|millitm")
_PERHAPS_A_CLOCK = re.compile(
    r".*(time|elapsed|clock|offset|zeit).*|t(s|ms)?|sec(ond)?s?|start|end"
)
_TICKS_A_SECOND = (1.0, 1e3, 1e6, 1e9, 1 / 60, 1 / 3600, 1 / DAY)


def find(
    table: pa.Table, roles: Mapping[str, Role], inputs: Collection[str] = ()
) -> tuple[str, ...]:
    """The columns for a `Clock`: the first that give dates, or else the first that give times."""
    head = table[:_TRIED_ROWS]
    undated: list[tuple[str, ...]] = []
    for columns in _candidates(table, roles, inputs):
        clock = Clock(columns, usual_dates="day-first")
        times = clock.read(head)
        if times.dated.any() or clock.doubt:
            # A bare date is second best to a running clock.
            if (times.seconds % DAY > 0).any() or not undated:
                return _in_utc(head, times.seconds, inputs) or _with_milliseconds(
                    columns, table, times.seconds
                )
        elif not np.isnan(times.seconds).all():
            undated.append(_with_milliseconds(columns, table, times.seconds))
    named = [(name,) for name, role in roles.items() if role is Role.TIME]
    return next(iter(undated or named), ())


def _in_utc(head: pa.Table, local: Array, inputs: Collection[str]) -> tuple[str, ...]:
    """A count since 1970 that is a zone's offset away from the stamps, which are then local."""
    for name in head.column_names:
        offsets = local - from_epoch(cells.as_numbers(head[name])[0])
        zone = np.round(offsets[:1].sum() / 900) * 900
        if name not in inputs and 0 < abs(zone) <= 14 * 3600 and (np.abs(offsets - zone) < 1).all():
            return (name,)
    return ()


def _candidates(
    table: pa.Table, roles: Mapping[str, Role], inputs: Collection[str]
) -> Iterator[tuple[str, ...]]:
    head = table[:_TRIED_ROWS]
    spelt = {names.key(name): name for name in head.column_names}
    if all(part in spelt for part in CALENDAR[:3]):
        yield tuple(spelt[part] for part in CALENDAR if part in spelt)
    unnamed = [name for name in head.column_names if name not in inputs]
    unnamed = [name for name in unnamed if roles.get(name) in (None, Role.ROW_NUMBER)]
    clocks = [name for name, role in roles.items() if role is Role.TIME]
    clocks += [name for name in unnamed if _holds_stamps(head[name])]
    clocks.sort(key=lambda name: bool(_NOT_THE_START.search(names.key(name))))
    dates = [name for name in clocks if _holds_bare_dates(name, head[name])]
    for name in clocks:
        if name not in dates:
            yield from ((date, name) for date in dates[:1] if not _is_elapsed(table[name][:5000]))
            yield (name,)
    yield from ((date,) for date in dates)
    if not clocks:
        yield from ((name,) for name in unnamed if name not in roles and is_clock(name, head[name]))


def _with_milliseconds(
    columns: tuple[str, ...], table: pa.Table, seconds: Array
) -> tuple[str, ...]:
    after = table.column_names[table.column_names.index(columns[-1]) + 1 :][:1]
    whole = not (seconds % 1 > 0).any()
    return (*columns, *(name for name in after if whole and names.key(name) in MILLISECONDS))


def _is_elapsed(column: cells.Column) -> bool:
    """Whether these are numbers, and neither shares of a day nor packed like 140545."""
    values = cells.as_numbers(column)[0]
    values = values[np.isfinite(values)]
    packed = (values % 100 < 60) & (values % 10000 < 6000) & (values < 240000)
    return not (values < 1).all() and not (packed.all() and values.max() >= 10000)


def _holds_stamps(column: cells.Column) -> bool:
    if cells.is_numeric(column):
        return False
    filled = [text for text in cells.as_text(column).to_pylist() if text.strip()][:20]
    return sum(map(stamps.is_stamp, filled)) > 0.8 * len(filled)


def _holds_bare_dates(name: str, column: cells.Column) -> bool:
    written = stamps.parse(column)
    if np.isnan([written.day_first, written.month_first]).all():
        return names.key(name) == "date" and not (cells.as_numbers(column)[0] % 1 > 0).any()
    return not (written.clock > 0).any() and "time" not in names.key(name)


def is_clock(name: str, column: cells.Column, seconds: Array | None = None) -> bool:
    """Whether the values are times, or keep step with the records' own `seconds`."""
    step = len(column) // 2000 + 1
    sample = column.take(np.arange(0, len(column), step))
    if _holds_stamps(sample):
        return True
    values, words = cells.as_numbers(sample)
    known = np.isfinite(values)
    if words is not None or known.sum() < FEWEST_ROWS or not np.ptp(values[known]):
        return False
    values = values[known]
    rises = (np.diff(values) >= 0).mean() > 0.9 and (np.diff(values) > 0).mean() > 0.3
    if rises and _PERHAPS_A_CLOCK.fullmatch(names.key(name)):
        return True
    own = np.full(len(values), np.nan) if seconds is None else seconds[::step][known]
    if (timed := ~np.isnan(own)).sum() >= FEWEST_ROWS and _keeps_step(values[timed], own[timed]):
        return True
    if np.isnan(epoch := from_epoch(values)).mean() > 0.1:
        return False
    if not np.isnan(from_epoch(own)).all():  # then a count as large as this may be a meter's
        return bool((np.abs(epoch - own) < 30 * DAY).mean() > 0.5)
    return bool((np.diff(values) >= 0).mean() > 0.9)


def _keeps_step(values: Array, seconds: Array) -> bool:
    span, own = np.ptp(seconds), np.ptp(values)
    likely = [ticks for ticks in _TICKS_A_SECOND if span / 2 < own / ticks < 2 * span]
    leads = (np.quantile(values / ticks - seconds, [0.05, 0.95]) for ticks in likely)
    return any(np.ptp(lead) < 0.01 * span for lead in leads)
