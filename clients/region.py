"""A SCADA region: one function from its state and its inbox to a new state and an outbox."""

import time
from dataclasses import replace

import numpy as np

from clients import gossip, peer_agreement, work
from clients.peer_messages import PeerMessage, PeerMessages
from clients.site import Site, unpack_encoder
from clients.state import SiteState
from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.agreement import AGREED, Proposal
from gridids_flwr.data.splitting import corpus
from gridids_flwr.exchange import faults
from gridids_flwr.exchange.messages import GossipReply, GossipRequest, Predictions


def take_turn(site: Site, state: SiteState, turn: GossipRequest) -> GossipReply:
    config = site.config
    mail, rejected = _open(turn.inbox)
    if turn.encoder and not state.encoder:
        peer_agreement.adopt(state, Proposal(AGREED, unpack_encoder(turn.encoder)))
    outbox = peer_agreement.agree(site, state, turn, mail)
    outcome = GossipReply([], waiting=not state.encoder, round=state.round, rejected=rejected)
    if not state.encoder or not turn.round:
        return replace(outcome, outbox=_seal(outbox))

    initial = site.prepared(state.encoder).learner.trainer.network.initial_weights(config.seed)
    state.peer.weights = initial if state.peer.weights is None else state.peer.weights
    mail = [(sender, letter) for sender, letter in mail if letter.rank == state.peer.rank]
    if turn.round > config.rounds:
        profiles, trained = peer_agreement.share_profiles(site, state, turn, mail)
        # Only the model that is exported leaves its region: region 0's, or a box's own.
        kept = trained if site.durable or site.index == 0 else None
        return replace(
            outcome, outbox=_seal(outbox + profiles), waiting=trained is None, trained=kept
        )

    work.start_round(site, state, turn.round)
    active = not faults.absent(config, turn.round)[site.index]
    rule = gossip.vote if config.gossips and config.gossip_rule == "vote" else gossip.consensus
    step = rule(site, state, mail, initial, active=active)
    began = time.perf_counter()
    accuracy = _accuracy(site, state, turn.score_rows) if turn.score_rows else None
    return GossipReply(
        _seal(outbox + step.outbox),
        round=state.round,
        took_part=active,
        distance=step.distance,
        distrusted=step.distrusted,
        rejected=rejected | step.rejected,
        accuracy=accuracy,
        scoring_seconds=time.perf_counter() - began,
    )


def _open(inbox: list[tuple[int, bytes]]) -> tuple[PeerMessages, dict[int, str]]:
    mail, rejected = [], {}
    for sender, packed in inbox:
        try:
            letter = wire.unpack(PeerMessage, packed)
            if letter.proposal:
                wire.unpack(Proposal, letter.proposal)
            mail.append((sender, letter))
        except wire.MalformedError as error:
            rejected[sender] = str(error)
    return mail, rejected


def _seal(outbox: PeerMessages) -> list[tuple[int, bytes]]:
    return [(target, wire.pack(letter)) for target, letter in outbox]


def _classify(site: Site, state: SiteState, use: int, most: int) -> tuple[Array, Array]:
    """True and predicted classes of up to `most` evenly spaced held-out rows. Each region starts
    at another row, so that their mean rests on many more."""
    prepared = site.prepared(state.encoder)
    rows = site.host.rows_for(use, prepared.encoder)
    if not len(rows) or not prepared.encoder.classes or state.peer.weights is None:
        return rows.labels[:0], rows.labels[:0]
    if (stride := -(-len(rows) // most)) > 1:
        rows = rows.take(slice(site.index % stride, None, stride))
    logits = prepared.learner.trainer.predict(state.peer.weights, rows)["logits"]
    return rows.labels, logits.argmax(axis=1).astype(np.uint8)


def _accuracy(site: Site, state: SiteState, most: int) -> float | None:
    truth, predicted = _classify(site, state, corpus.TEST, most)
    return float((truth == predicted)[truth >= 0].mean()) if (truth >= 0).any() else None


def predict(site: Site, state: SiteState) -> Predictions:
    """This region's own model on all of a simulation's held-out rows."""
    return Predictions(
        *(_classify(site, state, use, 2**62)[1] for use in (corpus.TEST, corpus.VALIDATION))
    )
