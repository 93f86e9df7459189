"""`random-walk`, `epidemic` and `isolated`: step the regions, and carry their messages.

A simulation plays every region, and a box its own.
"""

import itertools
import statistics
from dataclasses import dataclass, field

from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.errors import RunError
from gridids_flwr.exchange import topology
from gridids_flwr.exchange.messages import (
    GOSSIP_REQUEST,
    Addressed,
    GossipReply,
    GossipRequest,
    TrainedModel,
)
from gridids_flwr.report.result import Round, Traffic
from gridids_flwr.transport.grid import SAT_OUT, Refusal, call
from strategies.base import Federation, agree_on_encoder
from strategies.peer_network import Delayed, PeerNetwork


@dataclass
class GossipState:
    inboxes: dict[int, Addressed] = field(default_factory=dict)
    delayed: Delayed = field(default_factory=list)


class Gossip(Federation):
    def __init__(self, config: Config, grid: Grid, network: PeerNetwork) -> None:
        super().__init__(config, grid)
        self._network = network
        self._inboxes: dict[int, Addressed] = {}

    def start(self) -> None:
        if self.config.pattern.gossips:
            self._until_settled(0)
        else:  # isolated sites share only an encoder, so that their scores can be compared
            self.step(0, encoder=wire.pack(agree_on_encoder(self.grid, self.config)))

    def train_round(self, number: int) -> Round:
        replies = self.step(number)
        while any(reply.waiting for reply in replies.values()):
            self._until_settled(0)  # the encoder was outranked by one that is not yet agreed
            replies = self.step(number)
        attackers = topology.attackers(self.config.attack)
        honest = [reply for site, reply in replies.items() if site not in attackers]
        distances = [reply.distance for reply in honest if reply.distance is not None]
        sent = sum(len(message) for reply in replies.values() for _, message in reply.outbox)
        return Round(
            round=number,
            consensus=statistics.fmean(distances) if distances else None,
            bytes=Traffic(peer_to_peer=sent),
            sites=list(replies),
            distrusted=sorted({site for reply in honest for site in reply.distrusted}),
            late=sorted(self._network.late(number)),
            rejected={s: why for reply in replies.values() for s, why in reply.rejected.items()},
        )

    def finish(self) -> TrainedModel:
        replies = self._until_settled(self.config.training.rounds + 1)
        return next(reply.trained for reply in replies.values() if reply.trained)

    def _until_settled(self, number: int) -> dict[int, GossipReply]:
        patience = self._network.patience
        for give_up in patience(not number) if patience else itertools.repeat(False):
            replies = self.step(number, give_up=give_up)
            if not any(reply.waiting for reply in replies.values()):
                break
        if not patience:
            self._inboxes = {}  # only echoes of what all regions now know
        return replies

    def step(
        self, number: int, *, give_up: bool = False, encoder: bytes | None = None
    ) -> dict[int, GossipReply]:
        """One step of each region. One that sits it out keeps its inbox for the next."""
        self._collect()
        resend = self._network.patience is not None
        requests = {
            site: GossipRequest(number, self._inboxes.get(site, []), resend, give_up, encoder)
            for site in sorted(self.grid.get_node_ids())
        }
        training = number if number <= self.config.training.rounds else 0
        replies = {}
        for site, reply in call(self.grid, GOSSIP_REQUEST, requests, GossipReply, training):
            if isinstance(reply, GossipReply):
                replies[site] = reply
                self._inboxes.pop(site, None)
            elif isinstance(reply, Refusal) and reply.code != SAT_OUT:
                raise RunError(f"region {site} failed: {reply.reason}")
        self._network.send(training, {site: reply.outbox for site, reply in replies.items()})
        self._collect()
        return replies

    def _collect(self) -> None:
        for site, inbox in self._network.receive().items():
            self._inboxes.setdefault(site, []).extend(inbox)

    def save(self) -> bytes:
        return wire.pack(GossipState(self._inboxes, self._network.delayed))

    def restore(self, saved: bytes) -> None:
        state = wire.unpack(GossipState, saved)
        self._inboxes, self._network.delayed = state.inboxes, state.delayed
