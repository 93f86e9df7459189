"""The states of strategies and sites, from version 1 of the checkpoint and of the node state.

Version 2 renamed some fields, and hashes an encoder so that new fields do not change its hash.
"""

from typing import Any

from gridids_flwr import wire
from gridids_flwr.data.encoding.agreement import AGREED, Proposal
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading import long_form

type Values = dict[str, Any]


def site_from_1(packed: bytes) -> bytes:
    state = wire.unpack(dict, packed)
    peer = state["peer"]
    peer["proposal"] = peer.pop("draft")
    if peer["proposal"] or peer["rank"][0] == AGREED:
        proposal = (
            wire.unpack(Proposal, peer["proposal"])
            if peer["proposal"]
            else Proposal(AGREED, wire.unpack(Encoder, state["encoder"]), sites=peer["rank"][1])
        )
        peer["rank"][2] = wire.digest(proposal)
    if state["last_update"]:
        state["last_update"] = rehashed(state["last_update"], state["encoder"])
    return wire.pack(state)


def keys_of_reading(config: Values, packed_encoder: bytes) -> Values:
    """The keys under which a table gives the rows and the split that this encoder was made from.

    Release 0.1.0, whose encoders hold no decisions, found fewer label columns and no long form.
    """
    if config["dataset"] != "table" or not packed_encoder:
        return {}
    encoder = wire.unpack(Encoder, packed_encoder)
    if encoder.decisions.roles:
        return {}
    values = [name for name in encoder.columns if long_form.holds_values(name)]
    pinned = {"label": None if encoder.classes else "none", "keep": ",".join(values)}
    return {key: value for key, value in pinned.items() if value and not config[key]}


def rehashed(update: Values, encoder: bytes) -> Values:
    return update | {"encoder_hash": wire.unpack(Encoder, encoder).hash}


def strategy_from_1(packed: bytes, done: int = 0, site: bytes = b"") -> bytes:
    """A cloud's, an edge's or a Flower strategy's state; or that of gossip after `done` rounds,
    with the migrated state of any one `site`, since all had agreed by then."""
    state = wire.unpack(dict, packed)
    if "in_transit" in state:
        return wire.pack(_gossip_from_1(state["in_transit"], done, wire.unpack(dict, site)))
    for part in (state, *state.get("edges", {}).values()):
        if "tier" in part:
            part["aggregator"] = part.pop("tier")
    return wire.pack(state)


def _gossip_from_1(in_transit: list[Any], done: int, site: Values) -> Values:
    state: Values = {"inboxes": {}, "delayed": []}
    for due, sender, receiver, packed in in_transit:
        message = wire.unpack(dict, packed) | {"rank": site["peer"]["rank"]}
        message["proposal"] = message.pop("draft")
        if due <= done + 1:
            state["inboxes"].setdefault(receiver, []).append((sender, wire.pack(message)))
        else:
            state["delayed"].append((due, sender, receiver, wire.pack(message)))
    return state
