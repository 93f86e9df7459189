"""MSU-ORNL power system attacks: PMU columns, the three labellings, and the files."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridids_flwr.data.encoding.encoder import Encoder, Number
from gridids_flwr.data.reading import cells, names, whole_file
from gridids_flwr.data.reading.block import naming
from gridids_flwr.data.reading.cells import Kind
from gridids_flwr.data.reading.reader import Expected
from gridids_flwr.data.reading.records import Records, require
from gridids_flwr.errors import InputError

LABEL = "marker"
_SCENARIOS = tuple(str(number) for number in range(1, 42) if not 31 <= number <= 34)
CLASSES = {
    "binary": ("natural", "attack"),
    "three-class": ("natural", "attack", "no-events"),
    "scenario": _SCENARIOS,
}
_BENIGN = ("natural", "no-events", "1", "2", "3", "4", "5", "6", "13", "14", "41")


def _relay_columns(relay: int) -> list[str]:
    phasors = [
        name
        for phase in range(1, 13)
        for unit in ["V" if (phase - 1) // 3 % 2 == 0 else "I"]
        for name in (f"R{relay}-PA{phase}:{unit}H", f"R{relay}-PM{phase}:{unit}")
    ]
    return [*phasors, *(f"R{relay}{end}" for end in (":F", ":DF", "-PA:Z", "-PA:ZH", ":S"))]


_LOGS = ("control_panel_log{}", "relay{}_log", "snort_log{}")
FEATURES = [name for relay in range(1, 5) for name in _relay_columns(relay)] + [
    log.format(relay) for log in _LOGS for relay in range(1, 5)
]


def _number(name: str, angle_from: str | None = None) -> Number:
    """The column with fixed knots from the test bed's ratings, which private runs keep."""
    if re.search(r"PA\d+:", name):
        # Fine bins for the three phases; the sequence components repeat them, or are noise.
        knots = np.linspace(-180, 180, 33 if re.search("PA[1-6]:", name) and not angle_from else 5)
    elif re.search(r"PM[1237]:V", name):
        knots = np.linspace(124e3, 136e3, 9)
    elif re.search(r"PM([456]|10):I", name):
        knots = np.linspace(0, 800, 9)
    elif name.endswith(":Z"):
        knots = np.linspace(0, 16, 9)
    elif name.endswith(":F"):
        knots = np.linspace(59.9, 60.1, 5)
    elif "log" in name:
        knots = np.array([0.0, 1.0])
    else:
        knots = np.expm1(np.linspace(0, 8, 5))
    return Number(
        name, len(knots) - 1, tuple(knots.round(4).tolist()), False, name.endswith(":Z"), angle_from
    )


def schema(columns: Iterable[str], labels: Iterable[str], labelling: str) -> Encoder:
    """The encoder's outline for those of the 128 columns that are there."""
    present, seen = set(map(names.key, columns)), set(labels)
    features = [name for name in FEATURES if names.key(name) in present]
    classes = next((c for c in (CLASSES[labelling], *CLASSES.values()) if seen <= set(c)), None)
    if classes is None:
        raise InputError("the files mix MSU-ORNL's labellings; keep each in a folder of its own")
    # All phasors turn with the grid's frequency; power flow shows in the angles between them.
    reference, *angles = [name for name in features if re.search(r"PA(\d|10):", name)] or [""]
    turning = [name for name in angles if not re.search("PA[89]", name)]
    return Encoder(
        numbers=(
            *(_number(name) for name in features),
            *(_number(name, reference) for name in turning),
        ),
        classes=classes,
        normal=tuple(name for name in classes if name in _BENIGN),
    )


def read(path: Path, labelling: str = "binary") -> Records:
    file = whole_file.read(path, Expected(rows_alone=True))
    features = [name for name in file.table.column_names if names.find(name, FEATURES)]
    classes = {name: name for known in CLASSES.values() for name in known}
    with naming(path):
        require(file.table, [LABEL, *([] if features else FEATURES)])
        for name in features:
            whole_file.refuse_non_numbers(file, name, Kind.QUALITY)
        marker = names.find(LABEL, file.table.column_names) or LABEL
        # No row's reading hangs on this in a private run, which refuses any other labelling.
        written = set(map(cells.label_word, cells.counted_words(file.table[marker])))
        scenarios = labelling == "scenario" or path.suffix.lower() == ".arff"
        if not scenarios and written.isdisjoint(_SCENARIOS[1:]):
            classes |= {"0": "natural", "1": "attack"}  # a recoding that circulates
        labels = whole_file.relabel(file, marker, classes)
    records = whole_file.of_named_set(path, file, labels)
    return replace(records, table=records.table.select(features))
