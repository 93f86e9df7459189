"""All that a site keeps between rounds, as one typed record."""

from dataclasses import dataclass, field

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.exchange.links import Inbound, Outbound
from gridids_flwr.exchange.messages import ModelCopy, Update
from gridids_flwr.training.optimizer import Moments


@dataclass
class PeerState:
    proposal: bytes = b""  # of the encoder; empty once it is agreed
    rank: tuple[int, int, str] = (-1, 0, "")  # stage, sites heard, digest: the highest prevails
    summaries: dict[int, bytes] = field(default_factory=dict)  # of the proposal, by region
    profiles: dict[int, bytes] = field(default_factory=dict)
    weights: Array | None = None
    outbound: dict[int, Outbound] = field(default_factory=dict)
    inbound: dict[int, Inbound] = field(default_factory=dict)
    stride: float = 0.0  # the usual length of this region's own move in a round


@dataclass
class SiteState:
    encoder: bytes = b""
    round: int = 0  # the last one trained; in a private run, the privacy spent
    moments: Moments | None = None
    residual: Array | None = None
    copy: ModelCopy | None = None
    last_update: Update | None = None  # a retry gets the same bytes, never fresh noise
    peer: PeerState = field(default_factory=PeerState)


def unpack_state(packed: bytes) -> SiteState:
    return wire.unpack(SiteState, packed) if packed else SiteState()
