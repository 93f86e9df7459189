"""Which records a run uses, and what it is told of their columns."""

from dataclasses import dataclass

from gridids_flwr.keys import Settings, key, listed

SYNTHETIC = ("demo-meters", "demo-pmu")


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Settings):
    label: str | None = key(None, "A table's label column, or 'none'; found by name if unset")
    normal: str | None = key(None, "A table's benign labels, with commas; takes * and (blank)")
    ignore: str | None = key(None, "A table's columns to leave out, with commas")
    keep: str | None = key(None, "A table's columns to use although they look like identifiers")
    site_column: str | None = key(None, "The column of a table that names each row's site")
    columns: str | None = key(None, "The names of a table's columns, if it has no header")
    dates: str | None = key(
        None, "How to read 03/04/2026, if no date shows it", choices=("day-first", "month-first")
    )
    zone: str | None = key(None, "The time zone of stamps that name none, such as Europe/Berlin")
    time: str | None = key(
        None, "A table's time column; 'rows' to go by their order; 'none' to judge each alone"
    )
    stream: str | None = key(None, "The columns that name a record's stream; addresses if unset")
    ports: str | None = key(None, "Protocols on other ports in a capture, such as modbus=5020")
    protocols: str | None = key(None, "A TOML file, or a folder of them, with more protocols")

    @property
    def time_columns(self) -> list[str]:
        return [] if self.time in ("rows", "none") else listed(self.time)


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    dataset: str = key(
        "demo-meters", "The data set", choices=(*SYNTHETIC, "nsl-kdd", "msu-ornl", "table")
    )
    data: str | None = key(None, "A file or folder; named sets default to $GRIDIDS_DATA/<name>")
    test_data: str | None = key(None, "A file or folder of test rows, in place of a split")
    labelling: str = key(
        "binary", "Which MSU-ORNL files to read", choices=("binary", "three-class", "scenario")
    )
    site_rows: int = key(400, "Training rows a site in the synthetic sets", within="[10, 1e6]")
    columns: ColumnSettings

    @property
    def synthetic(self) -> bool:
        return self.dataset in SYNTHETIC
