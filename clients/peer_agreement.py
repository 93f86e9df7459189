"""Agreement among peers: each passes on the summaries that are new to it, and merges them itself.

Peers that gave up waiting may merge different sets. Proposals are therefore ranked, and a peer
takes over any that outranks its own, which also brings a late starter up to date.
"""

from clients.peer_messages import PeerMessage, PeerMessages
from clients.site import Site, unpack_encoder
from clients.state import PeerState, SiteState
from gridids_flwr import wire
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.encoding.agreement import AGREED, Proposal
from gridids_flwr.detection import profile
from gridids_flwr.exchange.messages import GossipRequest, TrainedModel


def rank_of(proposal: Proposal) -> tuple[int, int, str]:
    return proposal.stage, proposal.sites, wire.digest(proposal)


def adopt(state: SiteState, proposal: Proposal) -> None:
    rank = rank_of(proposal)
    encoder = wire.pack(proposal.encoder) if proposal.agreed else b""
    if encoder and encoder == state.encoder:
        state.peer.rank = rank
        return
    # Any model so far was for another encoder. The round stays: its privacy is spent.
    state.peer, state.moments = PeerState(b"" if encoder else wire.pack(proposal), rank), None
    state.encoder = encoder


def _packed_proposal(state: SiteState) -> bytes:
    return state.peer.proposal or wire.pack(
        Proposal(AGREED, unpack_encoder(state.encoder), sites=state.peer.rank[1])
    )


def _learn(known: dict[int, bytes], heard: list[dict[int, bytes]], sites: int) -> dict[int, bytes]:
    news = {
        origin: item
        for items in heard
        for origin, item in items.items()
        if origin not in known and 0 <= origin < sites
    }
    known |= news
    return news


def agree(
    site: Site, state: SiteState, request: GossipRequest, inbox: PeerMessages
) -> PeerMessages:
    config, before = site.config, state.peer.rank
    if before[0] < 0:
        adopt(state, agreement.first_proposal(config.encoding))
    for _, message in inbox:
        settled = state.peer.rank[0] == AGREED and 2 * state.peer.rank[1] > config.federation.sites
        if message.proposal and message.rank > state.peer.rank and not settled:
            adopt(state, wire.unpack(Proposal, message.proposal))
    news: dict[int, bytes] = {}
    give_up = request.give_up and state.peer.rank == before
    while state.peer.proposal:
        peer, proposal = state.peer, wire.unpack(Proposal, state.peer.proposal)
        expected = set(range(config.federation.sites)) - proposal.encoder.sites_left_out.keys()
        owes = site.index in expected - peer.summaries.keys()  # one that is left out only passes on
        own = {site.index: site.summary(proposal)} if owes else {}
        news = _learn(
            peer.summaries,
            [own, *(m.summaries for _, m in inbox if m.rank == peer.rank)],
            config.federation.sites,
        )
        if expected - peer.summaries.keys() and not (give_up and len(peer.summaries) > 1):
            break
        adopt(
            state,
            agreement.advance(
                proposal,
                [summary for _, summary in sorted(peer.summaries.items())],
                config.encoding,
            ),
        )
        news, give_up = {}, False

    peer = state.peer
    targets = {sender for sender, message in inbox if message.rank < peer.rank and request.resend}
    if news or peer.rank != before or (request.resend and peer.proposal):
        targets |= set(site.peers)
    if not targets:
        return []
    message = PeerMessage(
        peer.rank, _packed_proposal(state), peer.summaries if request.resend else news
    )
    return [(target, message) for target in sorted(targets)]


def share_profiles(
    site: Site, state: SiteState, request: GossipRequest, inbox: PeerMessages
) -> tuple[PeerMessages, TrainedModel | None]:
    """Messages to send, and this peer's finished model once no more profiles will come."""
    config, peer = site.config, state.peer
    assert peer.weights is not None
    trained = TrainedModel(state.encoder, peer.weights)
    if config.private:
        return [], trained
    own = {} if site.index in peer.profiles else {site.index: site.profile(trained)}
    news = _learn(
        peer.profiles, [own, *(message.profiles for _, message in inbox)], config.federation.sites
    )
    targets = site.peers
    message = PeerMessage(peer.rank, profiles=peer.profiles if request.resend else news)
    outbox = [(target, message) for target in targets if message.profiles]
    expected = config.federation.sites - len(unpack_encoder(state.encoder).sites_left_out)
    if targets and len(peer.profiles) < expected and not request.give_up:
        return outbox, None
    summaries = [summary for _, summary in sorted(peer.profiles.items())]
    return outbox, TrainedModel(
        state.encoder,
        peer.weights,
        profile.merge(summaries, unpack_encoder(state.encoder), guarded=config.aggregation.defence),
    )
