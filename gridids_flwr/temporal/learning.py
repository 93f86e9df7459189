"""What one site measures over its period, with the shared model as far as it has come."""

from collections.abc import Iterator

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.temporal import combinations, sequence
from gridids_flwr.temporal.combinations import Sightings
from gridids_flwr.temporal.models import SharedModel
from gridids_flwr.temporal.period import Period
from gridids_flwr.temporal.process import Moments, Process
from gridids_flwr.temporal.scoring import readings_in, sequence_in, signal_findings
from gridids_flwr.temporal.signals import Values
from gridids_flwr.temporal.timeline import Piece

_MOST_RESIDUALS = 20_000


def _walk(model: SharedModel, period: Period) -> Iterator[tuple[slice, Piece, Values]]:
    for span, piece in period.pieces():
        if values := readings_in(model, piece):
            yield span, piece, values


def moments(model: SharedModel, period: Period) -> Moments | None:
    """Without the end of the period, whose scores must be those of records never learned."""
    if not (model.signals and model.habits):
        return None
    early = period.normal & (np.arange(len(period)) < period.end)
    blocks = ((v, p.streams, p.streams.grouped(early[span])) for span, p, v in _walk(model, period))
    return Moments.of(model.habits, blocks)


def sequences(model: SharedModel, period: Period) -> dict[str, Sightings]:
    blocks = ((span, sequence_in(model, p, readings_in(model, p))) for span, p in period.pieces())
    return combinations.sight(period, blocks, sequence.MAX_COMBINATIONS)


def own_process(model: SharedModel, period: Period) -> Process | None:
    if not (model.process and model.habits):
        return None
    sample = np.zeros(len(period), bool)
    sample[np.flatnonzero(period.normal)[:: len(period) // _MOST_RESIDUALS + 1]] = True
    parts = []
    for span, piece, values in _walk(model, period):
        residuals, _ = model.process.residuals(model.habits, values, piece.streams)
        parts.append(
            np.where(values.absent, np.nan, residuals)[:, piece.streams.grouped(sample[span])]
        )
    return model.process.at_site(np.hstack(parts))


def continuous_scores(model: SharedModel, period: Period) -> dict[str, Array]:
    scores = {check: np.zeros(len(period), np.float32) for check in model.continuous_checks}
    for span, piece, values in _walk(model, period):
        for check, finding in signal_findings(model, piece, values).items():
            scores[check][span] = finding.scores
    return scores
