"""Time zones, by their names in the tz database or by their abbreviations."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.errors import unknown

_QUARTER_HOUR = 900  # no zone changes its offset in between


@cache
def _known() -> frozenset[str]:
    return frozenset(available_timezones())


def named(name: str) -> tzinfo:
    """The zone that an option names."""
    if name not in _known():
        raise unknown("time zone", name, _known())
    return ZoneInfo(name)


@cache
def _abbreviations() -> dict[str, set[timedelta]]:
    offsets = defaultdict(set)
    for name in _known():
        for month in (1, 7):
            moment = datetime(2025, month, 15, tzinfo=ZoneInfo(name))
            offsets[moment.tzname() or ""].add(moment.utcoffset() or timedelta())
    return dict(offsets)


@lru_cache(maxsize=256)
def meanings(written: str) -> tuple[tzinfo, ...]:
    """The zones that a stamp could mean by this. CST, for one, is used in three."""
    if written.upper() in ("Z", "UTC", "GMT"):
        return (UTC,)
    if "/" in written:
        return (ZoneInfo(written),) if written in _known() else ()
    return tuple(map(timezone, sorted(_abbreviations().get(written.upper(), ()))))


def in_name(column: str) -> tzinfo | None:
    """The zone of a header such as "Time (UTC+1)" or "Timestamp [EST]"."""
    if found := re.search(r"(?:UTC|GMT) ?([-+])([01]?\d)(?::?([0-5]\d))?\b", column):
        east = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(east if found[1] == "+" else -east)
    found = re.search(r"[(\[ _](UTC|[A-Z]{2,3}T|\w+/\w+(?=[)\]]))[)\]]?$", column)
    return meant[0] if found and len(meant := meanings(found[1])) == 1 else None


def east_of_utc(zone: tzinfo, local: Array) -> Array:
    """The zone's offset at each local time. Of an hour that comes twice, the first is meant."""
    if isinstance(zone, timezone):
        return np.full(len(local), zone.utcoffset(None).total_seconds())
    quarters, which = np.unique(np.nan_to_num(local) // _QUARTER_HOUR, return_inverse=True)
    moments = (datetime.fromtimestamp(quarter * _QUARTER_HOUR, UTC) for quarter in quarters)
    offsets = (moment.replace(tzinfo=zone).utcoffset() or timedelta() for moment in moments)
    return np.array([offset.total_seconds() for offset in offsets])[which]
