"""What a user should know of how their files were read, in sentences."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import survey
from gridids_flwr.data.reading import cells, folders, names
from gridids_flwr.data.reading.cells import Kind
from gridids_flwr.data.reading.records import Records, by_key
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.sets.settings import DataSettings

_MOST_NAMED = 8
_PAUSE = 10  # times the usual step


def of_run(settings: DataSettings, rows: Records) -> list[str]:
    roles = (item for source in rows.sources for item in source.roles.items())
    numbers = {names.key(name) for name, role in roles if role is Role.NUMBER}
    present = [name for name in rows.table.column_names if names.key(name) in numbers]
    return [*on_files(settings, rows), *on_gaps(rows, present, only_words=True)]


def on_files(settings: DataSettings, rows: Records) -> Iterator[str]:
    for folder in filter(None, (settings.data, settings.test_data)):
        if settings.dataset == "table":
            for file, why in folders.listing(Path(folder)).skipped.items():
                yield f"Skipped {file.name}: {why}"
    files: dict[str, list[str]] = {}
    for source in rows.sources:
        for note in source.notes:
            files.setdefault(note, []).append(Path(source.name).name)
    yield from (f"{_some(named)}: {note}" for note, named in files.items())


def on_time(rows: Records) -> Iterator[str]:
    times, columns = rows.times, " and ".join(rows.sources[0].time)
    timed = ~np.isnan(times.seconds)
    if not timed.any():
        yield (
            f"Time: none, since {columns} holds no time that can be read"
            if columns
            else "Time: none"
        )
    else:
        by_file = [
            np.sort(times.seconds[timed & (rows.origins == n)]) for n in range(len(rows.sources))
        ]
        period = (
            f"order and gaps only, over {span(max(np.ptp(own) for own in by_file if len(own)))}"
        )
        if times.dated[timed].all():
            first, last = times.seconds[timed].min(), times.seconds[timed].max()
            period = f"{_stamp(first)} to {_stamp(last)} UTC, {span(last - first)}"
        yield f"Time, from {columns}: {period}"
        if facts := list(_pace(by_file, int((~timed).sum()))):
            yield f"  {'; '.join(facts)}"
    if len(streams := rows.streams.dictionary) > 1:
        yield f"Streams, one for each sender and receiver: {len(streams):,}"


def _pace(by_file: list[Array], timeless: int) -> Iterator[str]:
    steps = np.concatenate(list(map(np.diff, by_file)))
    if steps.any():
        mean, usual = steps.mean(), np.median(steps[steps > 0])
        regular = np.isclose(steps, usual, rtol=0.1).mean() > 0.8
        step = usual if regular else mean
        rate = (
            f"{1 / step:,.4g} records a second" if step < 0.95 else f"a record every {span(step)}"
        )
        yield rate + " on average" * (not regular) + " in each file" * (len(by_file) > 1)
        pauses = int((steps > (1.5 * usual if regular else _PAUSE * max(usual, mean))).sum())
        yield (
            f"gaps in time: {pauses:,}, the longest {span(steps.max())}"
            if pauses
            else "no gap in time"
        )
    if timeless:
        yield f"rows with no time that can be read: {timeless:,}"


def on_gaps(rows: Records, numbers: Sequence[str], *, only_words: bool = False) -> Iterator[str]:
    columns, gaps = by_key(rows.table), {}
    for name in numbers:
        column = columns[names.key(name)]
        written = survey.gap_words(column, Kind.QUALITY, Kind.WORD)
        if only_words and not written:
            continue
        if count := int(np.isnan(cells.as_numbers(column)[0]).sum()):
            said = ", ".join(f"{word[:40]} {n:,}" for word, n in written.most_common(4))
            gaps[f"{name} {count:,}" + f" ({said})" * bool(said)] = (bool(said), count)
    if gaps:
        worst = sorted(gaps, key=gaps.__getitem__, reverse=True)
        yield f"Gaps, read as missing values: {_some(worst)}"


def span(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length * (2 if unit == "days" else 1):
            return (
                f"{seconds / length:,.3g} {unit}"
                if seconds < 999 * length
                else f"{seconds / length:,.0f} {unit}"
            )
    return f"{seconds:.3g} s"


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


def _some(items: Sequence[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
