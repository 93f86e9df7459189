"""The data sets by name: how each is read or generated, and what is publicly known of it."""

import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pyarrow import csv

from gridids_flwr.arrays import Random, seeded
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading.folders import table_files
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.sets import demo_meters, demo_pmu, msu_ornl, nsl_kdd, own_table
from gridids_flwr.data.sets.settings import DataSettings
from gridids_flwr.data.splitting.settings import SplitSettings
from gridids_flwr.errors import InputError

ROWS_A_PART = 100_000


@dataclass(frozen=True)
class Dataset:
    read: Callable[[Path, DataSettings], Records]
    schema: Encoder | None = None  # None: sites first tell each other their columns
    generate: Callable[[int, Random], Records] | None = None


DATASETS = {
    "nsl-kdd": Dataset(lambda path, _: nsl_kdd.read(path), nsl_kdd.SCHEMA),
    "demo-meters": Dataset(
        lambda path, _: nsl_kdd.read(path), nsl_kdd.SCHEMA, demo_meters.generate
    ),
    "msu-ornl": Dataset(lambda path, settings: msu_ornl.read(path, settings.labelling)),
    "demo-pmu": Dataset(
        lambda path, _: msu_ornl.read(path),
        msu_ornl.schema(msu_ornl.FEATURES, [], "three-class"),
        demo_pmu.generate,
    ),
    "table": Dataset(lambda path, settings: own_table.read(path, settings.columns)),
}


def generate_in_parts(dataset: str, count: int, random: Random) -> Iterator[Records]:
    """A generator needs many times the memory of the rows that it gives."""
    generate = DATASETS[dataset].generate
    assert generate
    for start in range(0, count, ROWS_A_PART):
        yield generate(min(ROWS_A_PART, count - start), random)


def generate_csv(dataset: str, count: int, seed: int) -> Iterator[bytes]:
    for part, rows in enumerate(generate_in_parts(dataset, count, seeded(seed, "file"))):
        table = rows.table.append_column(
            "marker" if dataset == "demo-pmu" else "label", rows.labels
        )
        plain = csv.WriteOptions(
            include_header=not part, quoting_style="none", quoting_header="none"
        )
        csv.write_csv(table, text := io.BytesIO(), plain)
        yield text.getvalue()


def default_folder(dataset: str) -> Path:
    return Path(os.environ.get("GRIDIDS_DATA") or platformdirs.user_cache_dir("gridids")) / dataset


def locate(settings: DataSettings, split: SplitSettings) -> tuple[list[Path], list[Path]]:
    """The files that hold training rows, and those that hold only test rows."""
    tests = table_files(Path(settings.test_data)) if settings.test_data else []
    path = Path(settings.data) if settings.data else default_folder(settings.dataset)
    if settings.dataset == "nsl-kdd" and not path.is_file() and split.partition != "files":
        path /= nsl_kdd.TRAIN
    elif settings.dataset == "msu-ornl" and (path / settings.labelling).is_dir():
        path /= settings.labelling
    if split.split == "official" and not tests:
        tests = [path.with_name(nsl_kdd.TEST)]
    for needed in (path, *tests):
        if not needed.exists() and settings.dataset != "table":
            raise InputError(
                f"{needed}: not found; run `gridids data fetch {settings.dataset}`, or set --data"
            )
    files = table_files(path, subfolders=settings.dataset == "table")
    return [file for file in files if file not in tests] or files, tests
