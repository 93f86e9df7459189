"""The in-process Grid."""

from collections.abc import Iterator

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from gridids_flwr.transport.grid import Refusal, StreamingGrid, reply


def context_for(node: int) -> Context:
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})


class LocalGrid(StreamingGrid):
    def __init__(self, app: ClientApp, nodes: int) -> None:
        super().__init__()
        self._app = app
        self.contexts = [context_for(node) for node in range(nodes)]

    def get_node_ids(self) -> list[int]:
        return list(range(len(self.contexts)))

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        for message in messages:
            try:
                yield self._app(message, self.contexts[message.metadata.dst_node_id])
            except Exception as error:
                yield reply(message, Refusal.of(error))
