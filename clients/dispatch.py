"""A site as one function, from its state and a message to a new state and a reply."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flwr.app import RecordDict

from clients import gate, meter, region
from clients.site import Site
from clients.state import SiteState, unpack_state
from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.agreement import Proposal
from gridids_flwr.exchange import messages
from gridids_flwr.exchange.messages import GossipRequest, Summaries, TrainedModel, TrainRequest
from gridids_flwr.transport.grid import REFUSED, Refusal, body_of, content_of

type Handler = Callable[[Site, SiteState, RecordDict], RecordDict]


@dataclass(frozen=True)
class Response:
    reply: RecordDict | Refusal  # all that may leave the site
    state: bytes
    failure: Exception | None = None  # for the site's own operator


def _typed[T](kind: type[T], answer: Callable[[Site, SiteState, T], object]) -> Handler:
    return lambda site, state, content: content_of(answer(site, state, body_of(content, kind)))


_SUMMARY = {messages.SUMMARY: _typed(Proposal, lambda site, _, p: Summaries([site.summary(p)]))}
_REGION = {messages.GOSSIP_REQUEST: _typed(GossipRequest, region.step)}
_METER = _SUMMARY | {
    messages.TRAIN_REQUEST: _typed(TrainRequest, meter.train),
    messages.FLOWER_TRAIN: meter.train_for_flower,
    messages.PROGRESS: _typed(int, meter.progress),
    messages.PROFILE: _typed(TrainedModel, lambda site, _, t: Summaries([site.profile(t)])),
    messages.SCORE: _typed(TrainedModel, lambda site, _, t: Summaries([site.score(t)])),
}
_CHANGES_STATE = (messages.GOSSIP_REQUEST, messages.TRAIN_REQUEST, messages.FLOWER_TRAIN)


def _handlers(config: Config) -> dict[str, Handler]:
    if config.pattern.gossips:
        return _REGION | {messages.SCORE: _METER[messages.SCORE]}
    return _REGION | _SUMMARY if config.pattern.own_models else _METER


def respond(site: Site, packed: bytes, message_type: str, content: RecordDict) -> Response:
    """Never raises. A failure leaves the state as it was, except for any privacy that it spent."""
    state = unpack_state(packed)
    try:
        if not (handler := _handlers(site.config).get(message_type)):
            raise wire.MalformedError(f"{message_type[:40]} is not a message for this site's role")
        reply = handler(site, state, content)
        return Response(reply, wire.pack(state) if message_type in _CHANGES_STATE else packed)
    except Exception as error:
        if not site.config.private:
            return Response(Refusal.of(error), packed, error)
        spent = wire.pack(replace(unpack_state(packed), round=state.round))
        return Response(Refusal(gate.REFUSAL, REFUSED), spent, error)
