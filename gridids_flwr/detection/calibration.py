"""Fitting a model's thresholds, and with history its baseline, to one site's known-good period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded
from gridids_flwr.data.reading import folders
from gridids_flwr.data.reading.block import Block, naming
from gridids_flwr.data.reading.records import MAX_CELLS, Records
from gridids_flwr.data.reading.source_reader import SourceReader, Told
from gridids_flwr.data.reading.stamps import DAY
from gridids_flwr.data.reading.times import DATES_IN_DOUBT
from gridids_flwr.detection import over_time, profile
from gridids_flwr.detection.detector import Detector
from gridids_flwr.detection.litert import LiteNetwork
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import InputError
from gridids_flwr.temporal import budget, site
from gridids_flwr.temporal.budget import Budget
from gridids_flwr.temporal.observations import Observations
from gridids_flwr.temporal.period import Period

DEFAULT_RATE = 0.01
FEWEST_ROWS = 20
CLASSIFIER_SHARE = 0.25  # where a site's own traffic no longer uses up the novelty model's part


@dataclass(frozen=True)
class _Period:
    """A file's readable rows, and what the row models make of them."""

    codes: Encoded  # without their numbers
    outputs: dict[str, Array]
    columns: Array  # the counts of the normal rows' values
    history: Period
    normal: Array


def at_site(
    model: ModelFile, history: Sequence[Records], allowed: Budget
) -> tuple[ModelFile, list[str]]:
    """A model with history, with the baseline and thresholds of a site that it was trained at."""
    assert model.temporal
    predict = LiteNetwork(model.litert).predict
    fitted = over_time.fit_to_training(model.temporal, model.encoder, predict, history, allowed)
    return over_time.with_site(model, fitted.model), fitted.notes


def calibrate(
    detector: Detector,
    path: Path,
    *,
    rate: float | None,
    per_day: float | None,
    told: Told,
    warn: Callable[[str], None],
) -> tuple[ModelFile, str]:
    """The new model, and in words what its thresholds are for."""
    model, manifest, encoder = detector.model, detector.model.manifest, detector.encoder
    unfitted = Detector(replace(model, manifest=replace(manifest, profile=None)))
    period = _read(unfitted, path, told, warn, timed=bool(per_day or model.temporal))
    rows, history = int(period.normal.sum()), period.history
    if per_day and (detector.decisions.by_order or not history.elapsed[-1]):
        raise InputError(
            f"{path}: --alerts-per-day needs a column of times; use --false-alarm-rate"
        )
    if per_day and per_day * history.elapsed[-1] / DAY > rows / 2:
        raise InputError(
            f"{path}: has {rows * DAY / history.elapsed[-1]:.3g} normal rows a day, so "
            f"--alerts-per-day {per_day:g} would alert on most of them"
        )
    codes = period.codes.take(period.normal)
    outputs = {name: values[period.normal] for name, values in period.outputs.items()}
    local = [] if model.temporal else profile.local_traffic(codes, outputs, encoder)
    outputs = profile.localised(codes, outputs, local)
    normal = profile.profile_of(
        period.columns + profile.count(encoder, None, outputs, None), encoder
    )
    assert normal
    normal = replace(normal, local=local, classifier_share=CLASSIFIER_SHARE) if local else normal
    model = replace(model, manifest=replace(manifest, profile=normal))

    allowed = Budget(per_day, None if per_day else rate or manifest.false_alarm_rate)
    if model.temporal:
        if why := over_time.unfit(history):
            raise InputError(f"{path}: {why}")
        if not (rate or per_day):
            own = model.temporal.site
            allowed = (
                own.budget
                if own
                else replace(allowed, incidents_a_day=manifest.config.get("alerts-per-day"))
            )
        scores = over_time.row_scores(period.outputs, encoder)
        fitted = site.fit(model.temporal, history, allowed, scores, trained_on=False)
        for note in fitted.notes:
            warn(note)
        return over_time.with_site(
            model, fitted.model
        ), f"a baseline, and {_purpose(allowed, rows)}"
    if per_day:
        scores, elapsed = over_time.row_scores(outputs, encoder), history.elapsed[period.normal]
        allowance = allowed.allowance(rows, history.elapsed[-1])
        thresholds = over_time.row_thresholds(
            budget.for_incidents(scores, elapsed, history.gap, allowance)
        )
    else:
        allowed = Budget(None, rate := allowed.false_alarm_rate or DEFAULT_RATE)
        thresholds, allowance = profile.for_false_alarm_rate(normal, rate), rate * (rows + 1)
    if allowance < 1:
        warn(
            f"{rows:,} rows cannot show a rate as low as that, so the thresholds lie above all of "
            f"them; about {rows / allowance - rows:,.0f} more would show it"
        )
    manifest = replace(
        model.manifest, false_alarm_rate=allowed.false_alarm_rate, thresholds=thresholds
    )
    return replace(model, manifest=manifest), _purpose(allowed, rows)


def _purpose(allowed: Budget, rows: int) -> str:
    if rate := allowed.false_alarm_rate:
        return f"thresholds for a false-alarm rate of {rate:.3g}, from {rows:,} rows"
    most = allowed.incidents_a_day or 1
    return f"thresholds for false incidents of at most {most:g} a day, from {rows:,} rows"


def _read(
    detector: Detector, path: Path, told: Told, warn: Callable[[str], None], *, timed: bool
) -> _Period:
    encoder, reader, session = (
        detector.encoder,
        detector.reader(path, told, warn),
        detector.session(),
    )
    counts, skipped, parts = np.zeros((), np.int64), 0, []
    seen: list[Observations] = []
    for _, block in folders.blocks(path, detector.expected):
        with naming(path):
            block = reader.completed(block)
            seconds = reader.times(block).seconds if timed else np.full(len(block.table), np.nan)
            if session.scorer:
                verdicts, observed = session.observe(
                    block.table, seconds, block.broken, sum(map(len, seen))
                )
            else:
                verdicts = detector.judge(block.table, block.broken)
                observed = Observations(seconds, np.zeros(len(seconds), np.int64))[
                    ~verdicts.unreadable
                ]
            readable, attacks = ~verdicts.unreadable, _attacks(detector, reader, block)
        skipped += int((attacks | ~readable).sum())
        counts = counts + profile.count(
            encoder, verdicts.rows.take(readable & ~attacks), None, None
        )
        seen.append(observed)
        kept = verdicts.outputs | {"codes": verdicts.rows.codes, "attacks": attacks}
        parts.append({name: values[readable] for name, values in kept.items()})
        if sum(map(len, seen)) * max(len(observed.numbers), 1) > MAX_CELLS:
            raise InputError(
                f"{path}: more than the limit of {MAX_CELLS:,} cells; use a shorter period"
            )
    reader.finish()
    if sum(int((~part["attacks"]).sum()) for part in parts) < FEWEST_ROWS:
        raise InputError(
            f"{path}: holds fewer than {FEWEST_ROWS} readable normal rows; give a longer period, "
            "or name its benign labels with --normal"
        )
    records = Observations.joined(seen)
    days = np.unique(records.times[~np.isnan(records.times)] // DAY)
    if reader.clock.doubt == DATES_IN_DOUBT and len(days) > 1:
        if not reader.clock.dates:
            raise InputError(f"{path}: {DATES_IN_DOUBT}")
        told = replace(told, dates=reader.clock.dates)  # a late date told which way they go
        return _read(detector, path, told, warn, timed=timed)
    if skipped:
        warn(f"left out {skipped:,} rows that are unreadable or labelled as attacks")
    outputs = over_time.joined(parts)
    codes, attacks = outputs.pop("codes"), outputs.pop("attacks")
    return _Period(
        Encoded(codes[:, :0], codes, attacks), outputs, counts, Period([records], attacks), ~attacks
    )


def _attacks(detector: Detector, reader: SourceReader, block: Block) -> Array:
    encoder = detector.encoder
    codes = encoder.label_codes(reader.labels(block), other=-2, normal=reader.normal)
    benign = encoder.is_normal if encoder.classes else [True, False]
    return ~np.array([*benign, False, True])[codes]  # the last two are for `other` and a blank
