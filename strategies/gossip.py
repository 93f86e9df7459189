"""`random-walk`, `epidemic` and `isolated`, simulated: give regions their turns, carry mail."""

import statistics

from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.errors import RunError
from gridids_flwr.exchange import faults, topology
from gridids_flwr.exchange.messages import (
    GOSSIP_REQUEST,
    GossipReply,
    GossipRequest,
    TrainedModel,
)
from gridids_flwr.report.result import Round, Traffic
from gridids_flwr.transport.grid import Refusal, call
from strategies.base import Federation, agree_on_encoder
from strategies.shim import SimulatedNetwork


class Gossip(Federation):
    def __init__(self, config: Config, grid: Grid) -> None:
        super().__init__(config, grid)
        self.post = SimulatedNetwork()
        self.honest = sorted(
            set(range(config.federation.sites)) - topology.attackers(config.attack)
        )

    def start(self) -> None:
        if self.config.pattern.gossips:
            self._until_settled(0)
        else:  # isolated sites share only an encoder, so that their scores can be compared
            self._turn(0, encoder=wire.pack(agree_on_encoder(self.grid, self.config)))

    def train_round(self, number: int) -> Round:
        outcomes = self._turn(number)
        honest = [outcomes[site] for site in self.honest]
        distances = [outcome.distance for outcome in honest if outcome.distance is not None]
        return Round(
            round=number,
            consensus=statistics.fmean(distances) if distances else None,
            bytes=Traffic(
                peer_to_peer=sum(len(letter) for o in outcomes.values() for _, letter in o.outbox)
            ),
            sites=[site for site, outcome in outcomes.items() if outcome.took_part],
            distrusted=sorted({site for outcome in honest for site in outcome.distrusted}),
            late=faults.late(self.config.faults, number).nonzero()[0].tolist(),
            rejected={
                site: why for outcome in outcomes.values() for site, why in outcome.rejected.items()
            },
        )

    def finish(self) -> TrainedModel:
        trained = self._until_settled(self.config.training.rounds + 1)[0].trained
        assert trained
        return trained

    def _until_settled(self, number: int) -> dict[int, GossipReply]:
        while True:
            outcomes = self._turn(number)
            if not any(outcome.waiting for outcome in outcomes.values()):
                self.post = SimulatedNetwork()
                return outcomes

    def _turn(self, number: int, *, encoder: bytes | None = None) -> dict[int, GossipReply]:
        inboxes = self.post.deliver(number)
        turns = {
            site: GossipRequest(number, inboxes.get(site, []), encoder=encoder)
            for site in range(self.config.federation.sites)
        }
        outcomes = {}
        for site, outcome in call(self.grid, GOSSIP_REQUEST, turns, GossipReply):
            if isinstance(outcome, Refusal):
                raise RunError(f"region {site} failed: {outcome.reason}")
            self.post.accept(self.config, number, site, outcome.outbox)
            outcomes[site] = outcome
        return outcomes

    def save(self) -> bytes:
        return wire.pack(self.post)

    def restore(self, saved: bytes) -> None:
        self.post = wire.unpack(SimulatedNetwork, saved)
