"""`fedavg`, `hierarchical` and `central`: a cloud over sites, over edges, or over one pool."""

from dataclasses import dataclass, field

import numpy as np
from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import NoAnswerError
from gridids_flwr.exchange.codecs import CODECS, FLOAT32
from gridids_flwr.exchange.messages import TRAIN_REQUEST, TrainRequest, Update
from gridids_flwr.report.result import Round, Traffic
from gridids_flwr.transport.grid import call
from strategies.aggregator import Aggregator, AggregatorState
from strategies.base import Server
from strategies.edges import EdgeGrid, EdgeState


@dataclass
class CloudState:
    aggregator: AggregatorState
    weights: Array
    velocity: Array
    edges: dict[int, EdgeState] = field(default_factory=dict)  # those simulated beside it


class Cloud(Server):
    def __init__(
        self,
        config: Config,
        grid: Grid,
        clusters: dict[int, list[int]],
        played: EdgeGrid | None = None,
    ) -> None:
        """`clusters` has each edge's meters, if there are edges; `played`, those simulated here."""
        super().__init__(config, grid)
        self._clusters, self._played = clusters, played

    def adopt(self, encoder: Encoder, weights: Array) -> None:
        super().adopt(encoder, weights)
        self._state, self._velocity = AggregatorState(wire.pack(encoder)), np.zeros_like(weights)

    def train_round(self, number: int) -> Round:
        aggregator = Aggregator(self.config, self._state, self.encoder, self._clusters)
        requests = aggregator.fan_out(self._request(number), sorted(self.grid.get_node_ids()))
        total = aggregator.aggregate(call(self.grid, TRAIN_REQUEST, requests, Update, number))
        seen = total.participation
        if seen.silent:
            raise NoAnswerError(f"no site answered in round {number}")
        if total.combined:
            momentum = np.float32(self.config.aggregation.server_momentum)
            self._velocity = momentum * self._velocity + total.combined.change
            self.weights = self.weights + self._velocity
        traffic = Traffic(
            to_edge=seen.bytes_up, to_cloud=total.bytes_received, down=seen.bytes_down
        )
        return Round(
            round=number,
            bytes=Traffic() if self.config.pattern.pooled else traffic,
            sites=sorted(seen.sites),
            distrusted=sorted(seen.distrusted),
            late=sorted(seen.late),
            rejected=seen.rejected,
        )

    def _request(self, number: int) -> TrainRequest:
        """Coding the gap between the model and its copy below carries earlier errors forward."""
        codec, copy = CODECS[self.config.aggregation.codec], self._state.copy
        if copy and codec.lossy:
            payload, whole = codec.encode(self.weights - copy.weights), False
        else:
            payload, whole = FLOAT32.encode(self.weights), True
        request = TrainRequest(number, self.encoder.hash, payload, whole)
        self._state.copy = request.apply(copy, codec)
        return request

    def save(self) -> bytes:
        edges = self._played.states if self._played else {}
        return wire.pack(CloudState(self._state, self.weights, self._velocity, edges))

    def restore(self, saved: bytes) -> None:
        state = wire.unpack(CloudState, saved)
        self._state, self.weights, self._velocity = state.aggregator, state.weights, state.velocity
        self.encoder = wire.unpack(Encoder, state.aggregator.encoder)
        if self._played:
            self._played.states = state.edges
