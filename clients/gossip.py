"""The two ways in which a region learns from its peers."""

from dataclasses import dataclass, field

import numpy as np

from clients.peer_messages import PeerMessage, PeerMessages
from clients.site import Site
from clients.state import SiteState
from gridids_flwr import wire
from gridids_flwr.arrays import Array, seeded
from gridids_flwr.exchange import rules
from gridids_flwr.exchange.codecs import CODECS, SIGN, checked
from gridids_flwr.exchange.links import Inbound, Outbound
from gridids_flwr.training.optimizer import StepRule

# Clipped gossip, in units of a region's usual distance from its peers.
CLIP_RADIUS, PEER_TOLERANCE = 1.5, 2.5


@dataclass
class Step:
    """What came of one round at one region."""

    outbox: PeerMessages = field(default_factory=list)
    distance: float | None = None
    distrusted: list[int] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)


def _targets(site: Site, number: int) -> list[int]:
    peers = site.peers
    if not site.config.pattern.to_all_peers and peers:
        return [int(seeded(site.config.run.seed, "peer", number, site.index).choice(peers))]
    return peers


def consensus(
    site: Site, state: SiteState, number: int, inbox: PeerMessages, initial: Array
) -> Step:
    """Move toward the models that peers sent, train, and send one's own."""
    peer, codec, step = state.peer, CODECS[site.config.aggregation.codec], Step()
    assert peer.weights is not None
    heard = _receive(site, state, inbox, initial, step)
    pulls = {sender: peer.inbound[sender].copy - peer.weights for sender in heard}
    lengths = {sender: float(np.linalg.norm(pull)) for sender, pull in pulls.items()}
    for sender, length in lengths.items():
        peer.inbound[sender].distance = length
    if pulls:
        step.distance = float(np.mean(list(lengths.values())) / np.linalg.norm(peer.weights))
    if pulls and site.config.aggregation.defence:
        distances = np.array([link.distance for link in peer.inbound.values() if link.received])
        usual = max(rules.lower_median(distances), peer.stride)
        step.distrusted = [sender for sender in heard if lengths[sender] > PEER_TOLERANCE * usual]
        trusted = [sender for sender in heard if sender not in step.distrusted]
        pulls = {sender: rules.clip(pulls[sender], CLIP_RADIUS * usual) for sender in trusted}
    if pulls:
        share = 1 - (1 - site.config.gossip.pull) ** len(pulls)
        peer.weights = peer.weights + share * np.mean(list(pulls.values()), axis=0)
    change = site.update(state, number, peer.weights)
    try:
        checked(change, len(initial))
        peer.weights = checked(peer.weights + change, len(initial))
        peer.stride = float(np.linalg.norm(change))
    except wire.MalformedError as error:
        step.rejected[site.index], state.moments = str(error), None
    for target in _targets(site, number):
        changes = peer.outbound.setdefault(target, Outbound()).send(peer.weights, initial, codec)
        step.outbox.append((target, PeerMessage(peer.rank, changes=changes)))
    return step


def _receive(
    site: Site, state: SiteState, inbox: PeerMessages, initial: Array, step: Step
) -> list[int]:
    """Bring the links up to date, and give the peers whose copies changed."""
    peer, heard = state.peer, set()
    for sender, message in inbox:
        if message.received is not None and sender in peer.outbound:
            peer.outbound[sender].resend_after = message.received
        if message.changes is None:
            continue
        link = peer.inbound.setdefault(sender, Inbound())
        if link.is_stale(message.changes):
            continue
        try:
            if link.receive(message.changes, initial, CODECS[site.config.aggregation.codec]):
                heard.add(sender)
            else:
                step.outbox.append((sender, PeerMessage(peer.rank, received=link.received)))
        except wire.MalformedError as error:
            step.rejected[sender] = str(error)
    return sorted(heard)


def vote(site: Site, state: SiteState, number: int, inbox: PeerMessages, initial: Array) -> Step:
    """Algorithm 1 of the gossip paper."""
    config, peer, step = site.config, state.peer, Step()
    weights = peer.weights
    assert weights is not None
    received = []
    for sender, message in inbox:
        try:
            received += [np.sign(SIGN.decode(message.votes, len(initial)))] if message.votes else []
        except wire.MalformedError as error:
            step.rejected[sender] = str(error)
    signs = majority_signs(site.gradient(state, number, weights), received)
    peer.weights = weights - np.float32(StepRule.of(config.training, number).rate) * signs
    message = PeerMessage(peer.rank, votes=SIGN.encode(signs))
    step.outbox = [(target, message) for target in _targets(site, number)]
    return step


def majority_signs(gradient: Array, received: list[Array]) -> Array:
    """Steps 2 to 4: add the peers' votes, centre, and take the signs.

    The gradient is scaled to count as one vote. In a private run it already holds dpsign's noise.
    """
    votes = np.nan_to_num(gradient / max(np.abs(gradient).mean(), 1e-30)) + sum(received)
    return np.where(votes > votes.mean(), np.float32(1), np.float32(-1))
