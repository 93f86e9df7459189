"""The site on this box, with its state and its privacy spent on disk before any reply leaves."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from flwr.app import Message

from clients import hosting
from clients.dispatch import respond
from clients.site import unpack_encoder
from clients.state import unpack_state
from gridids_flwr import wire
from gridids_flwr.detection.calibration import at_site
from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.errors import RunError
from gridids_flwr.exchange.messages import FLOWER_TRAIN, TRAIN_REQUEST
from gridids_flwr.fleet import acceptance, monitor
from gridids_flwr.fleet.held_out import Memory
from gridids_flwr.fleet.ledger import Ledger
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.keys import listed
from gridids_flwr.report import data_notes, run_folder
from gridids_flwr.report.result import Result
from gridids_flwr.transport.grid import Refusal, StreamingGrid, reply
from strategies import migrations
from strategies.conclusion import training_files

FEWEST_TO_JUDGE, MOST_TO_JUDGE = 30, 50_000  # records
REFUSED_MODEL = "refused.gridids"


class RefusedModelError(RunError):
    pass


class OwnSite(StreamingGrid):
    def __init__(self, box: Box, store: Store) -> None:
        super().__init__()
        config, index = box.config, box.member.number
        self._box, self._store = box, store
        data = str(box.folder / box.own.data) if box.own.data else None
        if self.encoder and not unpack_encoder(self.encoder).temporal:
            config = config.with_keys(split_by_time=False)  # a run keeps the split it began with
        # Bad data is refused now, and not in some round.
        as_agreed = migrations.keys_of_reading(config.as_keys(), self.encoder)
        self._holding = hosting.own_holding(config.with_keys(**as_agreed), index, data)
        own_data = replace(config.data, data=data, test_data=None)
        for note in data_notes.of_run(own_data, self._holding.corpus.rows):
            monitor.log("data-note", note=note)
        remembered = Memory(store.path.with_suffix(".held-out")).recall(
            self._holding, config.data.dataset
        )
        # A private box's split follows from each row alone, and its model may be handed on.
        if not config.private:
            self._holding = remembered
        self.training_files = [] if config.private else training_files(self._holding.corpus)
        self._site = hosting.site_for(config, index, self._holding, durable=True)
        state = unpack_state(store.state.site)
        self._ledger = Ledger(box, done=state.round, resumed=store.path.exists())
        if self._ledger.round > state.round:
            monitor.log("state-behind", state=state.round, ledger=self._ledger.round)
            store.state.site = wire.pack(replace(state, round=self._ledger.round))
        import gridids_flwr.training.learner  # noqa: F401  (so that no deadline pays for the import)

    @property
    def round(self) -> int:
        return unpack_state(self._store.state.site).round

    @property
    def encoder(self) -> bytes:
        return unpack_state(self._store.state.site).encoder

    def answer(self, message: Message) -> Message:
        began, state = time.perf_counter(), self._store.state
        message_type = message.metadata.message_type
        response = respond(self._site, state.site, message_type, message.content)
        if response.state != state.site:
            state.site = response.state
            self._store.save()
            self._ledger.spend(self.round)
            if message_type in (TRAIN_REQUEST, FLOWER_TRAIN) and not response.failure:
                monitor.log_round(self.round, time.perf_counter() - began)
        if isinstance(response.failure, RunError):  # such as columns that do not fit
            raise response.failure
        if response.failure:
            monitor.log("refused", reason=Refusal.of(response.failure).reason[:300])
        return reply(message, response.reply)

    def install(self, model: ModelFile, result: Result | None = None) -> None:
        self._holding = self._holding.with_points(model.encoder.columns)
        if model.temporal:
            allowed = self._site.config.thresholds.allowed
            model, notes = at_site(model, self._holding.history(), allowed)
            for note in notes:
                monitor.log("baseline", note=note)
        records = self._holding.test()
        records = records if len(records) >= FEWEST_TO_JUDGE else self._holding.training()
        records = records.take(
            np.arange(min(len(records), MOST_TO_JUDGE)) * max(1, len(records) // MOST_TO_JUDGE)
        )
        folder, benign = self._box.folder, listed(self._site.config.columns.normal)
        if why := acceptance.objection(model, folder / run_folder.MODEL, records, benign):
            model.save(folder / REFUSED_MODEL)
            raise RefusedModelError(
                f"the new model is not installed: {why}. It is kept as {folder / REFUSED_MODEL}"
            )
        self._store.install(model, result)

    def get_node_ids(self) -> list[int]:
        return [self._site.index]

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        return map(self.answer, messages)
