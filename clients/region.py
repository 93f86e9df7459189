"""A SCADA region: one function from its state and its inbox to a new state and an outbox."""

from dataclasses import replace

from clients import gossip, peer_agreement
from clients.peer_messages import PeerMessage, PeerMessages
from clients.site import Site, unpack_encoder
from clients.state import SiteState
from gridids_flwr import wire
from gridids_flwr.data.encoding.agreement import AGREED, Proposal
from gridids_flwr.exchange.messages import Addressed, GossipReply, GossipRequest


def step(site: Site, state: SiteState, request: GossipRequest) -> GossipReply:
    config = site.config
    inbox, rejected = _unpack(site, request.inbox)
    if request.encoder and not state.encoder:
        peer_agreement.adopt(state, Proposal(AGREED, unpack_encoder(request.encoder)))
    outbox = peer_agreement.agree(site, state, request, inbox)
    reply = GossipReply([], waiting=not state.encoder, rejected=rejected)
    if not state.encoder or not request.round:
        return replace(reply, outbox=_pack(outbox))

    initial = site.learner(state.encoder).trainer.network.initial_weights(config.run.seed)
    state.peer.weights = initial if state.peer.weights is None else state.peer.weights
    inbox = [(sender, message) for sender, message in inbox if message.rank == state.peer.rank]
    if request.round > config.training.rounds:
        profiles, trained = peer_agreement.share_profiles(site, state, request, inbox)
        # Only the model that is exported leaves its region: region 0's, or a box's own.
        kept = trained if site.durable or site.index == 0 else None
        return replace(reply, outbox=_pack(outbox + profiles), waiting=not trained, trained=kept)

    rule = gossip.vote if config.gossip.gossip_rule == "vote" else gossip.consensus
    done = rule(site, state, request.round, inbox, initial)
    return GossipReply(
        _pack(outbox + done.outbox),
        distance=done.distance,
        distrusted=done.distrusted,
        rejected=rejected | done.rejected,
    )


def _unpack(site: Site, packed: Addressed) -> tuple[PeerMessages, dict[int, str]]:
    inbox, rejected = [], {}
    for sender, content in packed:
        try:
            message = wire.unpack(PeerMessage, content)
            if message.proposal:
                site.admit(wire.unpack(Proposal, message.proposal))
            inbox.append((sender, message))
        except wire.MalformedError as error:
            rejected[sender] = str(error)
    return inbox, rejected


def _pack(outbox: PeerMessages) -> Addressed:
    return [(target, wire.pack(message)) for target, message in outbox]
