"""Fitting a model's thresholds to one site's known-good period."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.survey import BENIGN
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.reader import naming, read_blocks
from gridids_flwr.data.reading.times import IN_DOUBT, Clock
from gridids_flwr.detection import profile
from gridids_flwr.detection.alerts import column_with_role
from gridids_flwr.detection.detector import Detector
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError

DEFAULT_RATE = 0.01
FEWEST_ROWS = 20
DAY = 86400


def calibrate(
    detector: Detector,
    path: Path,
    *,
    rate: float | None,
    per_day: float | None,
    day_first: bool | None,
    warn: Callable[[str], None],
) -> ModelFile:
    encoder = detector.encoder
    days = _days_spanned(detector, path, Clock(day_first)) if per_day else 0
    counts, skipped = np.zeros((), np.int64), 0
    for block in read_blocks(path, encoder.positional):
        with naming(path):
            verdicts = detector.judge(block.table, block.broken)
        good = ~verdicts.unreadable & ~_labelled_as_attacks(block.table, detector)
        skipped += int((~good).sum())
        outputs = {name: values[good] for name, values in verdicts.outputs.items()}
        counts = counts + profile.count(encoder, verdicts.rows.take(good), outputs, None)
    normal = profile.profile_of(counts, encoder) if counts.shape else None
    if normal is None or normal.held_out_rows < FEWEST_ROWS:
        raise InputError(f"{path}: holds fewer than {FEWEST_ROWS} readable normal rows")
    if skipped:
        warn(f"left out {skipped:,} rows that are unreadable or labelled as attacks")
    if per_day:
        rate = per_day * days / normal.held_out_rows
        if rate > 0.5:
            raise InputError(
                f"{path}: has {per_day / rate:.3g} normal rows a day, so --alerts-per-day "
                f"{per_day:g} would alert on most of them"
            )
    rate = rate or detector.model.manifest.false_alarm_rate or DEFAULT_RATE
    if rate * (normal.held_out_rows + 1) < 1:
        warn(
            f"{normal.held_out_rows:,} rows cannot show a rate as low as {rate:.3g}; "
            "the thresholds lie above all of them"
        )
    manifest = replace(
        detector.model.manifest,
        profile=normal,
        false_alarm_rate=rate,
        thresholds=profile.for_false_alarm_rate(normal, rate),
    )
    return replace(detector.model, manifest=manifest)


def _days_spanned(detector: Detector, path: Path, clock: Clock) -> float:
    def columns() -> Iterator[cells.Column]:
        for block in read_blocks(path, detector.encoder.positional):
            if (column := column_with_role(block.table, "time")) is not None:
                yield column.filter(~_labelled_as_attacks(block.table, detector))

    for column in columns():  # the date that tells day from month may come late
        clock.learn(column)
        if clock.day_first is not None:
            break
    ends: list[float] = []
    doubted = False
    for column in columns():
        texts = cells.as_words(column)[0].to_pylist()
        doubted = doubted or any(map(clock.doubts, texts))
        moments = ends + [moment for moment in clock.read(texts) if moment is not None]
        ends = [min(moments), max(moments)] if moments else []
    if not ends or ends[0] == ends[1]:
        raise InputError(
            f"{path}: --alerts-per-day needs a column of times; use --false-alarm-rate"
        )
    if doubted and ends[0] // DAY != ends[1] // DAY:
        raise InputError(f"{path}: {IN_DOUBT}")
    return (ends[1] - ends[0]) / DAY


def _labelled_as_attacks(table: pa.Table, detector: Detector) -> Array:
    name = names.find(
        str(detector.model.manifest.config.get("label") or "label"), table.column_names
    )
    labels = table[name] if name else column_with_role(table, "label")
    if labels is None:
        return np.zeros(len(table), bool)
    return cells.label_codes(labels, (*detector.encoder.normal, *BENIGN), other=-2) == -2
