"""Simulated faults, wrapped around a real Grid or peer network. They strike only in training."""

from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial

from flwr.app import Message
from flwr.serverapp import Grid

from gridids_flwr.exchange import faults
from gridids_flwr.exchange.messages import Addressed
from gridids_flwr.exchange.settings import FaultSettings
from gridids_flwr.transport.grid import (
    SAT_OUT,
    Refusal,
    StreamingGrid,
    as_late,
    in_order,
    reply,
    round_of,
)
from strategies.peer_network import Delayed, PeerNetwork

LATE_BY = 3  # rounds, for a region's messages
type Struck = Callable[[int], Set[int]]  # the nodes that a fault strikes in a round


def of_meters(meters: Grid, settings: FaultSettings) -> Grid:
    if not (settings.dropout or settings.stragglers or settings.participation < 1):
        return meters
    return FaultyGrid(meters, partial(faults.absent, settings), partial(faults.late, settings))


def of_edges(edges: Grid, settings: FaultSettings) -> Grid:
    return (
        FaultyGrid(edges, partial(faults.failed_edges, settings))
        if settings.edge_failure
        else edges
    )


def of_regions(regions: Grid, settings: FaultSettings) -> Grid:
    return FaultyGrid(regions, partial(faults.absent, settings)) if settings.dropout else regions


def of_network(network: PeerNetwork, settings: FaultSettings) -> PeerNetwork:
    faulty = settings.stragglers or settings.message_loss
    return FaultyNetwork(network, settings) if faulty else network


class FaultyGrid(StreamingGrid):
    def __init__(self, real: Grid, absent: Struck, late: Struck = lambda _: set()) -> None:
        super().__init__()
        self._real, self._absent, self._late = real, absent, late

    def get_node_ids(self) -> list[int]:
        return list(self._real.get_node_ids())

    def exchange(self, messages: list[Message]) -> Iterator[Message]:
        number = round_of(messages[0]) if messages else 0
        absent, late = (self._absent(number), self._late(number)) if number else (set(), set())
        # First, so that the real replies keep their order and are never all held at once.
        for message in messages:
            if message.metadata.dst_node_id in absent:
                yield reply(message, Refusal("sits this round out", SAT_OUT))
        present = [message for message in messages if message.metadata.dst_node_id not in absent]
        for answer in in_order(self._real, present):
            yield as_late(answer) if answer.metadata.src_node_id in late else answer


class FaultyNetwork(PeerNetwork):
    def __init__(self, real: PeerNetwork, settings: FaultSettings) -> None:
        super().__init__(real.patience)
        self._real, self._settings = real, settings

    def send(self, number: int, outboxes: Mapping[int, Addressed]) -> None:
        passing: dict[int, Addressed] = {}
        for due, sender, receiver, message in self.delayed:
            if number and due <= number + 1:
                passing.setdefault(sender, []).append((receiver, message))
        self.delayed: Delayed = [entry for entry in self.delayed if entry[0] > number + 1]
        late = self.late(number)
        for sender, outbox in outboxes.items():
            for receiver, message in outbox:
                if number and faults.lost(self._settings, number, sender, receiver):
                    continue
                if sender in late:
                    self.delayed.append((number + LATE_BY, sender, receiver, message))
                else:
                    passing.setdefault(sender, []).append((receiver, message))
        self._real.send(number, passing)

    def receive(self) -> dict[int, Addressed]:
        return self._real.receive()

    def late(self, number: int) -> Set[int]:
        return faults.late(self._settings, number) if number else set()
