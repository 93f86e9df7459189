"""`fedavg`, `hierarchical` and `central`: a cloud over sites, over edges, or over one pool."""

from dataclasses import dataclass, field

import numpy as np

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.exchange.codecs import CODECS, FLOAT32
from gridids_flwr.exchange.messages import TRAIN_REQUEST, TrainedModel, TrainRequest, Update
from gridids_flwr.report.result import Round, Traffic
from gridids_flwr.transport.grid import call
from strategies.aggregator import Aggregator, AggregatorState
from strategies.base import Federation, agree_on_encoder, initial_weights, with_profile
from strategies.edges import EdgeGrid, EdgeState


@dataclass
class CloudState:
    tier: AggregatorState
    weights: Array
    velocity: Array
    edges: dict[int, EdgeState] = field(default_factory=dict)  # those simulated beside it


class Cloud(Federation):
    state: CloudState
    encoder: Encoder

    def start(self) -> None:
        self.encoder = agree_on_encoder(self.grid, self.config)
        weights = initial_weights(self.config, self.encoder)
        edges = self.grid.states if isinstance(self.grid, EdgeGrid) else {}
        self.state = CloudState(
            AggregatorState(wire.pack(self.encoder)), weights, np.zeros_like(weights), edges
        )

    def train_round(self, number: int) -> Round:
        state, over_edges = self.state, self.config.pattern.has_edges
        tier = Aggregator(self.config, state.tier, self.encoder, over_edges)
        orders = tier.fan_out(self._order(number), sorted(self.grid.get_node_ids()))
        fold = tier.fold(call(self.grid, TRAIN_REQUEST, orders, Update))
        if fold.combined:
            state.velocity = (
                np.float32(self.config.aggregation.server_momentum) * state.velocity
                + fold.combined.change
            )
            state.weights = state.weights + state.velocity
        seen = fold.attendance
        traffic = Traffic(to_edge=seen.bytes_up, to_cloud=fold.bytes_received, down=seen.bytes_down)
        return Round(
            round=number,
            bytes=Traffic() if self.config.pattern.pooled else traffic,
            sites=sorted(seen.sites),
            distrusted=sorted(seen.distrusted),
            late=sorted(seen.late),
            rejected=seen.rejected,
        )

    def _order(self, number: int) -> TrainRequest:
        """Coding the gap between the model and its copy below carries earlier errors forward."""
        codec, tier = CODECS[self.config.aggregation.codec], self.state.tier
        if tier.copy and codec.lossy:
            order = TrainRequest(
                number,
                self.encoder.hash,
                codec.encode(self.state.weights - tier.copy.weights),
                whole=False,
            )
        else:
            order = TrainRequest(
                number, self.encoder.hash, FLOAT32.encode(self.state.weights), whole=True
            )
        tier.copy = order.apply(tier.copy, codec)
        return order

    def global_model(self) -> tuple[Encoder, Array]:
        return self.encoder, self.state.weights

    def finish(self) -> TrainedModel:
        return with_profile(self.grid, self.config, self.encoder, self.state.weights)

    def save(self) -> bytes:
        return wire.pack(self.state)

    def restore(self, saved: bytes) -> None:
        self.state = wire.unpack(CloudState, saved)
        self.encoder = wire.unpack(Encoder, self.state.tier.encoder)
        if isinstance(self.grid, EdgeGrid):
            self.grid.states = self.state.edges
