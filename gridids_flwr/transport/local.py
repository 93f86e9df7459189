"""The in-process Grid."""

from collections.abc import Iterator, Mapping

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from gridids_flwr.transport.grid import StreamingGrid, error_reply


def context_for(node: int, node_config: Mapping[str, str | int | float] | None = None) -> Context:
    return Context(
        run_id=1,
        node_id=node,
        node_config=dict(node_config or {}),
        state=RecordDict(),
        run_config={},
    )


def answer(app: ClientApp, message: Message, context: Context) -> Message:
    """The app's reply, or its failure as an error reply."""
    try:
        return app(message, context)
    except Exception as error:
        return error_reply(message, error)


class LocalGrid(StreamingGrid):
    def __init__(self, app: ClientApp, nodes: int) -> None:
        super().__init__()
        self._app = app
        self.contexts = [context_for(node) for node in range(nodes)]

    def get_node_ids(self) -> list[int]:
        return list(range(len(self.contexts)))

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        for message in messages:
            yield answer(self._app, message, self.contexts[message.metadata.dst_node_id])
