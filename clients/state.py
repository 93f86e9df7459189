"""All that a site keeps between rounds, as one typed record in its Flower context."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from flwr.app import ConfigRecord, Context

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


def packed_state(context: Context) -> bytes:
    packed = context.state.config_records.get("site", ConfigRecord()).get("state", b"")
    assert isinstance(packed, bytes)
    return packed


def set_packed_state(context: Context, packed: bytes) -> None:
    context.state["site"] = ConfigRecord({"state": packed})


def load(context: Context) -> SiteState:
    packed = packed_state(context)
    return wire.unpack(SiteState, packed) if packed else SiteState()


@contextmanager
def changing(context: Context) -> Iterator[SiteState]:
    """The state, stored again only if the block ends well."""
    state = load(context)
    yield state
    set_packed_state(context, wire.pack(state))
