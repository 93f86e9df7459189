"""Agreement among peers: each passes on the summaries that are new to it, and merges them itself.

Peers that gave up waiting may merge different sets. Drafts are therefore ranked, and a peer
takes over any that outranks its own, which also brings a late starter up to date.
"""

import hashlib

from clients import work
from clients.peer_messages import PeerMessage, PeerMessages
from clients.site import Site, unpack_encoder
from clients.state import PeerState, SiteState
from gridids_flwr import wire
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.encoding.agreement import AGREED, Proposal
from gridids_flwr.detection import profile
from gridids_flwr.exchange.messages import GossipRequest, TrainedModel


def adopt(state: SiteState, proposal: Proposal) -> None:
    packed = wire.pack(proposal)
    rank = proposal.stage, proposal.sites, hashlib.sha256(packed).hexdigest()[:12]
    # Any model so far was for another encoder. The round stays: its privacy is spent.
    state.peer, state.moments = PeerState(b"" if proposal.agreed else packed, rank), None
    state.encoder = wire.pack(proposal.encoder) if proposal.agreed else b""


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


def agree(site: Site, state: SiteState, turn: GossipRequest, mail: PeerMessages) -> PeerMessages:
    config, before = site.config, state.peer.rank
    if before[0] < 0:
        adopt(state, agreement.first_proposal(config))
    for _, letter in mail:
        settled = state.peer.rank[0] == AGREED and 2 * state.peer.rank[1] > config.sites
        if letter.proposal and letter.rank > state.peer.rank and not settled:
            adopt(state, wire.unpack(Proposal, letter.proposal))
    news: dict[int, bytes] = {}
    give_up = turn.give_up and state.peer.rank == before
    while state.peer.proposal:
        peer, proposal = state.peer, wire.unpack(Proposal, state.peer.proposal)
        own = {} if site.index in peer.summaries else {site.index: work.summarise(site, proposal)}
        news = _learn(
            peer.summaries,
            [own, *(m.summaries for _, m in mail if m.rank == peer.rank)],
            config.sites,
        )
        if len(peer.summaries) < config.sites and not (give_up and len(peer.summaries) > 1):
            break
        adopt(
            state,
            agreement.advance(
                proposal, [summary for _, summary in sorted(peer.summaries.items())], config
            ),
        )
        news, give_up = {}, False

    peer = state.peer
    targets = {sender for sender, letter in mail if letter.rank < peer.rank and turn.resend}
    if news or peer.rank != before or (turn.resend and peer.proposal):
        targets |= set(site.host.peer_lists[site.index])
    if not targets:
        return []
    letter = PeerMessage(
        peer.rank, _packed_proposal(state), peer.summaries if turn.resend else news
    )
    return [(target, letter) for target in sorted(targets)]


def share_profiles(
    site: Site, state: SiteState, turn: GossipRequest, mail: PeerMessages
) -> tuple[PeerMessages, TrainedModel | None]:
    """Letters to send, and this peer's finished model once no more profiles will come."""
    config, peer = site.config, state.peer
    assert peer.weights is not None
    trained = TrainedModel(state.encoder, peer.weights)
    if config.private:
        return [], trained
    own = (
        {}
        if site.index in peer.profiles
        else {site.index: work.describe_normal_rows(site, trained)}
    )
    news = _learn(peer.profiles, [own, *(letter.profiles for _, letter in mail)], config.sites)
    targets = site.host.peer_lists[site.index]
    letter = PeerMessage(peer.rank, profiles=peer.profiles if turn.resend else news)
    outbox = [(target, letter) for target in targets if letter.profiles]
    if targets and len(peer.profiles) < config.sites and not turn.give_up:
        return outbox, None
    summaries = [summary for _, summary in sorted(peer.profiles.items())]
    return outbox, TrainedModel(
        state.encoder,
        peer.weights,
        profile.merge(summaries, unpack_encoder(state.encoder), guarded=config.defence),
    )
