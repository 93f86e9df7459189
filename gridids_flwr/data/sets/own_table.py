"""A user's own table: finding its label column."""

from pathlib import Path

import pyarrow as pa

from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.records import Records, read_table
from gridids_flwr.data.sets.settings import ColumnSettings
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.keys import listed


def read(path: Path, settings: ColumnSettings) -> Records:
    as_text = [*listed(settings.ignore), settings.label or "", settings.site_column or ""]
    table, _ = read_table(
        path,
        is_text=lambda name: (
            (names.role(name) is not None and names.role(name) != "possible label")
            or names.find(name, as_text) is not None
        ),
    )
    label = _label_column(path, table.column_names, settings)
    if label is None:
        return Records(table, pa.repeat("", len(table)))
    return Records(table.drop_columns([label]), cells.as_text(table[label]).combine_chunks())


def _label_column(path: Path, columns: list[str], settings: ColumnSettings) -> str | None:
    if settings.label:
        return names.find(settings.label, columns)
    candidates = [name for name in columns if names.role(name) == "label"]
    if len(candidates) > 1 and not names.find("label", candidates):
        raise InputError(
            f"{path}: {' and '.join(map(repr, candidates))} could each be the label; "
            "choose with --label"
        )
    return names.find("label", candidates) or next(iter(candidates), None)


def check_named_columns(parts: list[Records], settings: ColumnSettings) -> None:
    """Refuse a column named by an option that no file has."""
    columns = [name for part in parts for name in part.table.column_names]
    for name in (*listed(settings.ignore), *listed(settings.keep), *listed(settings.site_column)):
        if not names.find(name, columns):
            raise unknown("column", name, columns)
    labelled = any(word.strip() for part in parts for word in part.labels.unique().to_pylist())
    if settings.label and settings.label.lower() != "none" and not labelled:
        raise InputError(f"no row has a label: {unknown('label column', settings.label, columns)}")
