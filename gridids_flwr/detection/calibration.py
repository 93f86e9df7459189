"""Fitting a model's thresholds to one site's known-good period."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading.block import Block
from gridids_flwr.data.reading.reader import naming, read_blocks
from gridids_flwr.data.reading.source_reader import SourceReader, Told
from gridids_flwr.data.reading.stamps import DAY
from gridids_flwr.data.reading.times import DATES_IN_DOUBT
from gridids_flwr.detection import profile
from gridids_flwr.detection.detector import Detector
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError

DEFAULT_RATE = 0.01
FEWEST_ROWS = 20


def calibrate(
    detector: Detector,
    path: Path,
    *,
    rate: float | None,
    per_day: float | None,
    told: Told,
    warn: Callable[[str], None],
) -> ModelFile:
    encoder, reader = detector.encoder, detector.reader(path, told, warn)
    days = _days_spanned(detector, path, told) if per_day else 0
    counts, skipped = np.zeros((), np.int64), 0
    for block in read_blocks(path, detector.expected):
        with naming(path):
            block = reader.completed(block)
            verdicts = detector.judge(block.table, block.broken)
            good = ~verdicts.unreadable & ~_attacks(detector, reader, block)
        skipped += int((~good).sum())
        outputs = {name: values[good] for name, values in verdicts.outputs.items()}
        counts = counts + profile.count(encoder, verdicts.rows.take(good), outputs, None)
    reader.finish()
    normal = profile.profile_of(counts, encoder) if counts.shape else None
    if normal is None or normal.held_out_rows < FEWEST_ROWS:
        raise InputError(
            f"{path}: holds fewer than {FEWEST_ROWS} readable normal rows; give a longer period, "
            "or name its benign labels with --normal"
        )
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


def _days_spanned(detector: Detector, path: Path, told: Told) -> float:
    reader, first, last = detector.reader(path, told, lambda _: None), np.inf, -np.inf
    for block in read_blocks(path, detector.expected):
        with naming(path):
            seconds = reader.times(block).seconds[~_attacks(detector, reader, block)]
        first, last = np.fmin.reduce(seconds, initial=first), np.fmax.reduce(seconds, initial=last)
    if not first < last:
        raise InputError(
            f"{path}: --alerts-per-day needs a column of times; use --false-alarm-rate"
        )
    if reader.clock.doubt == DATES_IN_DOUBT and first // DAY != last // DAY:
        if not reader.clock.dates:
            raise InputError(f"{path}: {DATES_IN_DOUBT}")
        return _days_spanned(detector, path, replace(told, dates=reader.clock.dates))  # told late
    return float(last - first) / DAY


def _attacks(detector: Detector, reader: SourceReader, block: Block) -> Array:
    encoder = detector.encoder
    codes = encoder.label_codes(reader.labels(block), other=-2, normal=reader.normal)
    benign = encoder.is_normal if encoder.classes else [True, False]
    return ~np.array([*benign, False, True])[codes]  # the last two are for `other` and a blank
