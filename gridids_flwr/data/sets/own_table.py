"""A user's own table: deciding what each of its columns is for."""

import re
from pathlib import Path
from typing import cast

import numpy as np

from gridids_flwr.data.reading import cells, label_column, looks, names, time_columns, whole_file
from gridids_flwr.data.reading.block import Block, naming
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.reader import Expected
from gridids_flwr.data.reading.records import Records, Source
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Clock, DateOrder, Times
from gridids_flwr.data.sets.settings import ColumnSettings
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.keys import listed

_UNDECODED = re.compile(r"\w\ufffd|\ufffd\w")


def read(path: Path, settings: ColumnSettings) -> Records:
    expected = Expected(
        positional=listed(settings.columns),
        inputs=listed(settings.keep),
        decoding=Decoding.of(settings.protocols, settings.ports),
    )
    file = whole_file.read(path, expected, [*listed(settings.site_column), settings.label or ""])
    with naming(path):
        return records(file, settings, str(path))


def records(file: Block, settings: ColumnSettings, name: str = "") -> Records:
    table, named = file.table, file.roles
    named |= {
        n: Role.BLANK for n, role in named.items() if role is Role.ROW_NUMBER and _blank(file, n)
    }
    kept, ignored, site = (
        [name for name in table.column_names if names.find(name, listed(option))]
        for option in (settings.keep, settings.ignore, settings.site_column)
    )
    candidates = [name for name in table.column_names if name not in named and name not in site]
    label, further = label_column.find(
        table, candidates, "none" if file.frames else settings.label, [*kept, *ignored]
    )
    dates = cast(DateOrder | None, settings.dates)
    told = [names.find(name, table.column_names) or name for name in settings.time_columns]
    found = told or time_columns.find(table, named, [*kept, label or ""])
    clock = Clock(found, dates=dates, zone=settings.zone)
    times = clock.read(table)
    if told and set(told) <= set(table.column_names) and np.isnan(times.seconds).all():
        raise InputError(f"--time {settings.time}: that holds no time that can be read")

    roles = (
        named | dict.fromkeys(clock.columns, Role.TIME) | dict.fromkeys(further, Role.SECOND_LABEL)
    )
    for column in kept:
        if roles.get(column) is not Role.SERVICE_PORT:
            roles[column] = looks.type_of(table[column])
    for column in table.column_names:  # a stream's name is an address, and stays at its site
        if names.find(column, listed(settings.stream)) and column not in (*named, *kept):
            roles[column] = Role.ID
    roles |= dict.fromkeys(site, Role.SITE) | dict.fromkeys(ignored, Role.IGNORED)
    roles |= {label: Role.LABEL} if label else {}
    roles = {
        column: roles.get(column) or _by_looks(file, column, times) for column in table.column_names
    }
    for column, role in roles.items():
        if role is Role.NUMBER:
            whole_file.refuse_non_numbers(file, column)

    labels = label_column.read(label, table[label], listed(settings.normal)) if label else None
    if labels is not None and any(map(_UNDECODED.search, labels.unique().to_pylist())):
        raise InputError(f"the labels in {label!r} are not UTF-8 text; save the file as CSV UTF-8")
    notes = (*file.notes, *filter(None, [clock.doubt]))
    source = Source(name=name, roles=roles, time=clock.columns, notes=notes, capture=file.frames)
    return whole_file.records(file, source, labels, times)


def _blank(file: Block, column: str) -> bool:
    return not any(cells.counted_words(file.table[column][:1000]))


def _by_looks(file: Block, column: str, times: Times) -> Role:
    if file.frames:  # its protocol's table has said
        return file.declared[column]
    return looks.role_of(column, file.table, times.seconds, file.declared.get(column))


def check_named_columns(parts: list[Records], settings: ColumnSettings) -> None:
    """Refuse a column named by an option that no file has."""
    columns = [name for part in parts for name in part.table.column_names]
    options = settings.ignore, settings.keep, settings.site_column, settings.stream
    for name in (*settings.time_columns, *(name for option in options for name in listed(option))):
        if not names.find(name, columns):
            raise unknown("column", name, columns)
    if (
        settings.label
        and settings.label.lower() != "none"
        and not names.find(settings.label, columns)
    ):
        raise InputError(f"no row has a label: {unknown('label column', settings.label, columns)}")
