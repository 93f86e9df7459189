"""Edge servers, as a Grid in which each edge looks like one site.

A simulation has every edge here, and all their meters go into one exchange. A deployed edge is
the same Grid with one node, in a process of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from flwr.app import Message
from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.exchange import faults, topology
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
from strategies.aggregator import Aggregator, AggregatorState


@dataclass
class EdgeState:
    tier: AggregatorState = field(default_factory=AggregatorState)
    residual: Array | None = None


class EdgeGrid(StreamingGrid):
    def __init__(self, meters: Grid, config: Config, *, only: int | None = None) -> None:
        """With `only`, this is that one edge, and serves whichever meters its Grid has."""
        super().__init__()
        self._meters, self._config, self._only = meters, config, only
        self.states = {edge: EdgeState() for edge in self.get_node_ids()}

    def get_node_ids(self) -> list[int]:
        return list(range(self._config.federation.edges)) if self._only is None else [self._only]

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        if messages and messages[0].metadata.message_type == TRAIN_REQUEST:
            return self._train({message.metadata.dst_node_id: message for message in messages})
        return map(self._relay, messages)

    def _clusters(self, number: int) -> dict[int, list[int]]:
        """The meters of each edge that is up. A failed edge's go to the next one."""
        clusters = topology.clusters(self._config.federation)
        down = faults.failed_edges(self._config.faults, number) & (number > 0)
        if self._only is not None:
            return {} if down[self._only] else {self._only: sorted(self._meters.get_node_ids())}
        serving: dict[int, list[int]] = {
            edge: [] for edge in range(len(clusters)) if not down[edge]
        }
        for edge, meters in enumerate(clusters):
            serving[min(serving, key=lambda other: (other - edge) % len(clusters))] += meters
        return serving

    def _relay(self, message: Message) -> Message:
        question = wire.Packed(packed_body(message.content))
        requests = dict.fromkeys(self._clusters(0)[message.metadata.dst_node_id], question)
        answers = call(self._meters, message.metadata.message_type, requests, Summaries)
        return reply(
            message,
            Summaries(
                [item for _, a in answers if isinstance(a, Summaries) for item in a.items[:1]]
            ),
        )

    def _train(self, messages: dict[int, Message]) -> Iterator[Message]:
        received = {
            edge: body_of(message.content, TrainRequest) for edge, message in messages.items()
        }
        tiers: dict[int, Aggregator] = {}
        orders: dict[int, TrainRequest] = {}
        edge_of: dict[int, int] = {}
        for edge, meters in self._clusters(next(iter(received.values())).round).items():
            try:
                tiers[edge] = self._accept(edge, received[edge])
            except wire.MalformedError as error:
                yield reply(messages[edge], Refusal.of(error))
                continue
            orders |= tiers[edge].fan_out(received[edge], meters)
            edge_of |= dict.fromkeys(meters, edge)
        replies = call(self._meters, TRAIN_REQUEST, orders, Update)
        for edge, its_replies in groupby(replies, lambda answer: edge_of[answer[0]]):
            yield reply(messages[edge], self._fold(edge, tiers.pop(edge), its_replies))
        for edge, tier in tiers.items():  # no meter of theirs answered
            yield reply(messages[edge], self._fold(edge, tier, iter(())))

    def _accept(self, edge: int, order: TrainRequest) -> Aggregator:
        state = self.states[edge].tier
        state.encoder = order.encoder or state.encoder
        encoder = wire.unpack(Encoder, state.encoder)
        state.copy = order.apply(state.copy, CODECS[self._config.aggregation.codec])
        return Aggregator(self._config, state, encoder)

    def _fold(
        self, edge: int, tier: Aggregator, replies: Iterator[tuple[int, Update | Refusal]]
    ) -> Update:
        """Equation 6 of HFed-IDS, as one update for the cloud."""
        fold, state = tier.fold(replies), self.states[edge]
        assert state.tier.copy
        beneath = replace(fold.attendance, bytes_up=fold.bytes_received)
        empty = Update(state.tier.copy.round, tier.encoder.hash, b"", 0, 0, beneath)
        if not (part := fold.combined):
            return empty
        longest = longest_update(self._config.training, tier.encoder, empty.round, len(part.change))
        codec = CODECS[self._config.aggregation.codec]
        payload, state.residual = codec.send(part.change, state.residual, longest)
        return replace(empty, payload=payload, rows=part.rows, labelled=part.labelled)
