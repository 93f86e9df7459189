"""Joining the temporal models to the row models: one budget, and a model of its own for a site."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import observing
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.splitting.corpus import TEST, Holding
from gridids_flwr.detection import profile
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.detection.profile import Thresholds
from gridids_flwr.temporal import budget, site
from gridids_flwr.temporal.budget import MARGIN, NOVELTY, Budget
from gridids_flwr.temporal.models import SharedModel, TemporalModel
from gridids_flwr.temporal.period import FEWEST_RECORDS, Period
from gridids_flwr.temporal.scoring import Scorer

type Predict = Callable[[Encoded], dict[str, Array]]


def row_scores(outputs: dict[str, Array], encoder: Encoder) -> dict[str, Array]:
    scores = {MARGIN: profile.margins(outputs, encoder)} if "logits" in outputs else {}
    if outputs.keys() & {"novelty", "error"}:
        scores[NOVELTY] = profile.novelties(outputs)
    return scores


def row_thresholds(thresholds: budget.Thresholds) -> Thresholds:
    return Thresholds(thresholds.levels.get(MARGIN, 0.0), thresholds.levels.get(NOVELTY))


def shared_by_all(encoder: Encoder, by_row: Thresholds) -> TemporalModel | None:
    """What the sites agreed on with the encoder, and the row models' thresholds beside its own."""
    if not encoder.temporal:
        return None
    shared = wire.unpack(SharedModel, encoder.temporal)
    levels = {MARGIN: by_row.margin} | ({NOVELTY: by_row.novelty} if by_row.novelty else {})
    thresholds = replace(shared.thresholds, levels=shared.thresholds.levels | levels)
    return TemporalModel(replace(shared, thresholds=thresholds))


def fit_to_training(
    model: TemporalModel,
    encoder: Encoder,
    predict: Predict,
    stretches: Sequence[Records],
    allowed: Budget,
) -> site.Fitted:
    """With too few records, the model stays as it is."""
    period = observing.period_of(stretches, encoder)
    if why := unfit(period):
        return site.Fitted(model, [f"it has no baseline: {why}"])
    parts = [row_scores(predict(encoder.encode(records)), encoder) for records in stretches]
    return site.fit(model, period, allowed, joined(parts), trained_on=True)


def held_out_alerts(model: TemporalModel, encoder: Encoder, holding: Holding) -> Array:
    """The temporal models' alerts on a site's test rows, each with its true history."""
    source, alerts = holding.corpus, []
    own = np.broadcast_to(holding.site is None or source.owners == holding.site, len(source.use))
    for origin in range(len(source.sources)):
        rows = np.flatnonzero((source.origins == origin) & (own | source.dealt))
        records = source.rows.take(rows)
        seen = observing.observe(records.table, records.times.seconds, encoder.decisions)
        fired = Scorer(model).judge(seen).fired if (source.use[rows] == TEST).any() else rows * 0
        alerts.append(fired[(source.use[rows] == TEST) & own[rows]] > 0)
    return np.concatenate(alerts)


def joined(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def with_site(model: ModelFile, fitted: TemporalModel) -> ModelFile:
    if not (own := fitted.site):
        return model
    manifest = replace(
        model.manifest,
        thresholds=row_thresholds(own.thresholds),
        false_alarm_rate=own.budget.false_alarm_rate,
    )
    return replace(model, manifest=manifest, temporal=fitted)


def unfit(period: Period) -> str | None:
    """Why no history can be learned from this period."""
    if period.lacking:
        return (
            f"learning how records follow each other takes {FEWEST_RECORDS} normal ones at a site, "
            f"so at least {period.lacking} more"
        )
    return "the records are shuffled; export them in time order" if period.shuffled else None
