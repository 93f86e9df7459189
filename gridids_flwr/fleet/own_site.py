"""The site on this box: the unchanged ClientApp, with its state on disk before any reply leaves."""

import time
from collections.abc import Iterator

from flwr.app import Message

from clients import state
from clients.site import site_of
from clients.site_app import site_app
from gridids_flwr.exchange.messages import PREDICT, TRAIN_REQUEST
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.transport.grid import StreamingGrid, error_reply
from gridids_flwr.transport.local import answer, context_for
from gridids_flwr.wire import MalformedError
from simulations.outcome import training_files


class OwnSite(StreamingGrid):
    def __init__(self, box: Box, store: Store) -> None:
        super().__init__()
        own: dict[str, str | int | float] = {"partition-id": box.member.number, "box": box.own.name}
        own |= {"data": str(box.folder / box.own.data)} if box.own.data else {}
        own |= {"max-epsilon": box.own.max_epsilon} if box.own.max_epsilon else {}
        self._store, self._context = store, context_for(box.member.number, own)
        self._context.run_config = box.config.as_run_config()
        state.set_packed_state(self._context, store.state.role_state)
        source = site_of(self._context).host.corpus  # bad data is refused now, not in some round
        if not box.config.private:  # a private model may be handed on, and a hash has no noise
            store.training_files = training_files(source)
        store.charge_privacy()
        import gridids_flwr.training.learner  # noqa: F401  (so that no deadline pays for the import)

    @property
    def round(self) -> int:
        return state.load(self._context).round

    def answer(self, message: Message) -> Message:
        if message.metadata.message_type == PREDICT:
            return error_reply(message, MalformedError("a box gives no answers for single rows"))
        began = time.perf_counter()
        reply = answer(site_app, message, self._context)
        if (changed := state.packed_state(self._context)) != self._store.state.role_state:
            self._store.state.role_state = changed
            self._store.save()
            if message.metadata.message_type in (TRAIN_REQUEST, "train"):
                monitor.log_round(self.round, time.perf_counter() - began)
        return reply

    def get_node_ids(self) -> list[int]:
        return [self._context.node_id]

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        return map(self.answer, messages)
