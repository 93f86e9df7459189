"""The site on this box, with its state and its privacy spent on disk before any reply leaves."""

import time
from collections.abc import Iterator
from dataclasses import replace

from flwr.app import Message

from clients import hosting
from clients.dispatch import respond
from clients.state import unpack_state
from gridids_flwr import wire
from gridids_flwr.exchange.messages import FLOWER_TRAIN, TRAIN_REQUEST
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.ledger import Ledger
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.transport.grid import Refusal, StreamingGrid, reply
from strategies.conclusion import training_files


class OwnSite(StreamingGrid):
    def __init__(self, box: Box, store: Store) -> None:
        super().__init__()
        config, index, self._store = box.config, box.member.number, store
        data = str(box.folder / box.own.data) if box.own.data else None
        holding = hosting.own_holding(
            config, index, data
        )  # bad data is refused now, not in a round
        self._site = hosting.site_for(config, index, holding, durable=True)
        if not config.private:  # a private model may be handed on, and a hash has no noise
            store.training_files = training_files(holding.corpus)
        state = unpack_state(store.state.role_state)
        self._ledger = Ledger(box, done=state.round)
        if self._ledger.round > state.round:
            monitor.log("state-behind", state=state.round, ledger=self._ledger.round)
            store.state.role_state = wire.pack(replace(state, round=self._ledger.round))
        import gridids_flwr.training.learner  # noqa: F401  (so that no deadline pays for the import)

    @property
    def round(self) -> int:
        return unpack_state(self._store.state.role_state).round

    def answer(self, message: Message) -> Message:
        began, state = time.perf_counter(), self._store.state
        message_type = message.metadata.message_type
        response = respond(self._site, state.role_state, message_type, message.content)
        if response.state != state.role_state:
            state.role_state = response.state
            self._store.save()
            self._ledger.spend(self.round)
            if message_type in (TRAIN_REQUEST, FLOWER_TRAIN) and not response.failure:
                monitor.log_round(self.round, time.perf_counter() - began)
        if response.failure:
            monitor.log("refused", reason=Refusal.of(response.failure).reason[:300])
        return reply(message, response.reply)

    def get_node_ids(self) -> list[int]:
        return [self._site.index]

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        return map(self.answer, messages)
