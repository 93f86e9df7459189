"""Edge servers, as a Grid in which each edge looks like one site.

A simulation has every edge here, and all their meters go into one exchange. A deployed edge is
the same Grid with one node, in a process of its own.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from flwr.app import Message
from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.exchange.codecs import CODECS
from gridids_flwr.exchange.messages import TRAIN_REQUEST, Summaries, TrainRequest, Update
from gridids_flwr.training.batches import longest_update
from gridids_flwr.transport.grid import (
    Refusal,
    StreamingGrid,
    body_of,
    call,
    packed_body,
    reply,
)
from strategies.aggregator import Aggregator, AggregatorState, Reply


@dataclass
class EdgeState:
    aggregator: AggregatorState = field(default_factory=AggregatorState)
    residual: Array | None = None


class EdgeGrid(StreamingGrid):
    def __init__(self, meters: Grid, config: Config, clusters: Mapping[int, list[int]]) -> None:
        """`clusters` has each edge's own meters."""
        super().__init__()
        self._meters, self._config, self._clusters = meters, config, clusters
        self.states = {edge: EdgeState() for edge in clusters}

    def get_node_ids(self) -> list[int]:
        return list(self._clusters)

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        by_edge = {message.metadata.dst_node_id: message for message in messages}
        if messages and messages[0].metadata.message_type == TRAIN_REQUEST:
            return self._train(by_edge)
        return (self._relay(by_edge[edge], own) for edge, own in self._serving(by_edge).items())

    def _serving(self, up: Collection[int]) -> dict[int, list[int]]:
        """The meters of each edge that is up. Those of any other move to the next one."""
        if len(self._clusters) == 1:  # it takes every meter that there is, newcomers too
            return dict.fromkeys(up, sorted(self._meters.get_node_ids()))
        serving: dict[int, list[int]] = {edge: [] for edge in sorted(up)}
        for edge, meters in self._clusters.items():
            following = (other for other in serving if other > edge)
            serving[edge if edge in serving else next(following, min(serving))] += meters
        return serving

    def _relay(self, message: Message, meters: list[int]) -> Message:
        question = wire.Packed(packed_body(message.content))
        answers = call(
            self._meters, message.metadata.message_type, dict.fromkeys(meters, question), Summaries
        )
        items = [item for _, a in answers if isinstance(a, Summaries) for item in a.items[:1]]
        return reply(message, Summaries(items))

    def _train(self, messages: dict[int, Message]) -> Iterator[Message]:
        aggregators: dict[int, Aggregator] = {}
        requests: dict[int, TrainRequest] = {}
        edge_of: dict[int, int] = {}
        number = 0
        for edge, meters in self._serving(messages).items():
            try:
                request = body_of(messages[edge].content, TrainRequest)
                aggregators[edge], number = self._accept(edge, request), request.round
            except wire.MalformedError as error:
                yield reply(messages[edge], Refusal.of(error))
                continue
            requests |= aggregators[edge].fan_out(request, meters)
            edge_of |= dict.fromkeys(meters, edge)
        # Each edge's updates are combined as soon as they are in, so memory never holds them all.
        replies: dict[int, list[tuple[int, Reply]]] = {edge: [] for edge in aggregators}
        due = Counter(edge_of.values())
        for meter, answer in call(self._meters, TRAIN_REQUEST, requests, Update, number):
            replies[edge_of[meter]].append((meter, answer))
            while replies and len(replies[edge := next(iter(replies))]) == due[edge]:
                yield reply(
                    messages[edge], self._update(edge, aggregators[edge], replies.pop(edge))
                )
        for edge, some in replies.items():
            yield reply(messages[edge], self._update(edge, aggregators[edge], some))

    def _accept(self, edge: int, request: TrainRequest) -> Aggregator:
        state = self.states[edge].aggregator
        state.encoder = request.encoder or state.encoder
        encoder = wire.unpack(Encoder, state.encoder)
        state.copy = request.apply(state.copy, CODECS[self._config.aggregation.codec])
        return Aggregator(self._config, state, encoder)

    def _update(
        self, edge: int, aggregator: Aggregator, replies: list[tuple[int, Reply]]
    ) -> Update:
        """Equation 6 of HFed-IDS, as one update for the cloud."""
        total, state, encoder = aggregator.aggregate(replies), self.states[edge], aggregator.encoder
        assert state.aggregator.copy
        beneath = replace(total.participation, bytes_up=total.bytes_received)
        empty = Update(state.aggregator.copy.round, encoder.hash, b"", 0, 0, beneath)
        if not (part := total.combined):
            return empty
        longest = longest_update(self._config.training, encoder, empty.round, len(part.change))
        codec = CODECS[self._config.aggregation.codec]
        payload, state.residual = codec.send(part.change, state.residual, longest)
        return replace(empty, payload=payload, rows=part.rows, labelled=part.labelled)
