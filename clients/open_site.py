"""A site in a run without privacy: its summaries, updates and scores leave as they are."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from clients.site import Site, unpack_encoder
from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement, observing, pca
from gridids_flwr.data.encoding.agreement import Proposal
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.encoding.histograms import packed_counts
from gridids_flwr.data.splitting import corpus
from gridids_flwr.data.splitting.corpus import Holding
from gridids_flwr.detection import over_time, profile, suspects
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.keys import listed
from gridids_flwr.report import scores
from gridids_flwr.temporal.period import Period

if TYPE_CHECKING:
    from gridids_flwr.training.learner import Learner

HELD_OUT_SHARE = 0.15  # of a site's normal rows, to set thresholds on
MAX_HELD_OUT = 20_000


@dataclass(frozen=True)
class _Prepared:
    """A site's rows under one encoder. All of it can be rebuilt; none of it is state."""

    learner: Learner
    held_out: Encoded


class OpenSite(Site):
    def __init__(self, config: Config, index: int, holding: Holding, *, durable: bool) -> None:
        super().__init__(config, index, durable=durable)
        self._holding = holding
        self._last: _Prepared | None = None

    def admit(self, proposal: Proposal) -> None:
        """Any will do."""

    def summary(self, proposal: Proposal) -> bytes:
        self._work_under(proposal.encoder)
        history = self._history(proposal.encoder) if proposal.temporal else agreement.NO_HISTORY
        rows = self._holding.training()
        return agreement.summarise(proposal, rows, self.config.encoding, self.index, history)

    def _history(self, encoder: Encoder) -> Period:
        return observing.period_of(self._holding.history(), encoder)

    def learner(self, encoder: bytes) -> Learner:
        return self._prepared(encoder).learner

    def profile(self, trained: TrainedModel) -> bytes:
        prepared = self._prepared(trained.encoder)
        learner, weights = prepared.learner, trained.weights
        encoder, rows, trainer = learner.encoder, learner.rows, learner.trainer
        held_out = trainer.predict(weights, prepared.held_out) if len(prepared.held_out) else None
        reconstructs = "error" in trainer.network.outputs
        errors = trainer.predict(weights, rows)["error"] if reconstructs else None
        normal = rows.take(encoder.presumed_normal(rows.labels))
        return packed_counts(profile.count(encoder, normal, held_out, errors))

    def score(self, trained: TrainedModel) -> bytes:
        learner, records = self.learner(trained.encoder), self._holding.test()
        encoder, rows = learner.encoder, learner.encoder.encode(records)
        outputs = learner.trainer.predict(trained.weights, rows)
        normal, settings = profile.profile_of(trained.profile, encoder), self.config.thresholds
        thresholds = profile.thresholds_for(normal, settings, over_time=bool(encoder.temporal))
        alerts = np.zeros(len(rows), bool)
        if temporal := over_time.shared_by_all(encoder, thresholds):
            predict = partial(learner.trainer.predict, trained.weights)
            own = over_time.fit_to_training(
                temporal, encoder, predict, self._holding.history(), settings.allowed
            ).model
            thresholds = over_time.row_thresholds((own.site or own.shared).thresholds)
            alerts = over_time.held_out_alerts(own, encoder, self._holding)
        alerts |= thresholds.alerts(profile.margins(outputs, encoder), profile.novelties(outputs))
        classes = outputs["logits"].argmax(axis=1) if encoder.classes else alerts.astype(int)
        truth = scores.Truth.of(records.labels, encoder, listed(self.config.columns.normal))
        return wire.pack(scores.Confusion.of(truth, [classes], alerts))

    def _work_under(self, encoder: Encoder) -> None:
        self._require_included(encoder)
        self._holding = self._holding.with_points(encoder.columns)

    def _prepared(self, packed_encoder: bytes) -> _Prepared:
        encoder = unpack_encoder(packed_encoder)
        if self._last is None or self._last.learner.encoder.hash != encoder.hash:
            self._last = self._prepare(encoder)
        return self._last

    def _prepare(self, encoder: Encoder) -> _Prepared:
        from gridids_flwr.training.learner import Learner

        self._work_under(encoder)
        records = self._holding.training()
        rows = encoder.encode(records)
        if encoder.projection:
            imputed = pca.impute(encoder.read_numbers(records.table)[0])
            rows = replace(rows, numbers=encoder.scale(imputed))
        doubted = presumed = np.zeros(len(rows), bool)
        if not encoder.classes:
            doubted, presumed = suspects.find(rows, encoder, records.labels)
        held = self._held_for_thresholds(rows.labels, encoder)
        learner = Learner(self.config.training, encoder, rows.take(~held & ~doubted))
        return _Prepared(learner, rows.take(held & ~presumed))

    def _held_for_thresholds(self, labels: Array, encoder: Encoder) -> Array:
        held, normal = np.zeros(len(labels), bool), np.flatnonzero(encoder.presumed_normal(labels))
        if encoder.temporal:
            held = self._holding.at_the_end(partial(observing.not_normal, encoder=encoder))
        elif self.config.thresholds.false_alarm_rate and len(normal) > 1:
            share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(normal))
            held[normal] = corpus.hold_out(
                labels[normal], share, self.config.split, "threshold", self.index
            )
        return self._holding.kept_for_thresholds(held) & encoder.presumed_normal(labels)
