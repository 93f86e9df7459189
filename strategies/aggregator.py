"""A parent and its children: fan out, then aggregate. The cloud and every edge are one of these."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gridids_flwr import plugins, wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import RunError
from gridids_flwr.exchange import rules
from gridids_flwr.exchange.codecs import CODECS, FLOAT32, checked
from gridids_flwr.exchange.messages import ModelCopy, Participation, TrainRequest, Update
from gridids_flwr.training.batches import longest_update
from gridids_flwr.transport.grid import SAT_OUT, Late, Refusal

MAX_WEIGHT = 6  # times the mean site's rows, whatever a site claims
MAX_NEWCOMERS = 5000  # meters that joined an edge, and that the cloud's roster does not have yet
type Reply = Update | Late[Update] | Refusal


@dataclass
class AggregatorState:
    encoder: bytes = b""
    copy: ModelCopy | None = None
    answered: dict[int, int] = field(default_factory=dict)  # child: the last round that it answered


@dataclass(frozen=True)
class Contribution:
    """A checked update, from one meter or from several."""

    change: Array
    rows: float
    labelled: float
    sites: list[int]


@dataclass(frozen=True)
class Aggregate:
    combined: Contribution | None  # None if no update could be used
    participation: Participation
    bytes_received: int


@dataclass
class Aggregator:
    config: Config
    state: AggregatorState
    encoder: Encoder
    clusters: Mapping[int, list[int]] = field(default_factory=dict)  # if its children are edges
    _sent: dict[int, int] = field(default_factory=dict)  # bytes, to each child

    def fan_out(self, request: TrainRequest, children: Iterable[int]) -> dict[int, TrainRequest]:
        """The request for each child; the whole model for one that missed the round before."""
        assert self.state.copy
        plain = replace(request, encoder=None)
        whole = replace(plain, payload=FLOAT32.encode(self.state.copy.weights), whole=True)
        first = replace(whole, encoder=self.state.encoder)
        answered = self.state.answered

        def request_for(child: int) -> TrainRequest:
            if child not in answered:
                return first
            return plain if answered[child] == request.round - 1 else whole

        requests = {child: request_for(child) for child in children}
        self._sent = {child: len(sent.payload) for child, sent in requests.items()}
        return requests

    def aggregate(self, replies: Iterable[tuple[int, Reply]]) -> Aggregate:
        """Check, screen and combine the children's updates, in the children's order."""
        assert self.state.copy
        number, received = self.state.copy.round, 0
        seen = Participation(unanswered=len(self._sent), bytes_down=sum(self._sent.values()))
        parts, counted = [], set[int]()
        for child, reply in replies:
            seen.unanswered -= 1
            sites = self.clusters.get(child, []) if self.clusters else [child]
            if isinstance(reply, Refusal) and reply.code == SAT_OUT:
                seen.bytes_down -= self._sent[child]
                continue
            self.state.answered.pop(child, None)
            try:
                if isinstance(reply, Refusal):
                    raise wire.MalformedError(reply.reason[:200])
                self.state.answered[child] = number
                if isinstance(reply, Late):
                    received += len(reply.answer.payload)
                    seen.late += sites
                    continue
                received += len(reply.payload)
                if self.clusters:
                    sites = _absorb(seen, reply.beneath, self.config.federation.sites)
                if counted.intersection(sites):
                    raise wire.MalformedError("holds a meter that another edge has counted")
                if sites:
                    parts.append(self._open(reply, sites))
                    counted.update(sites)
            except wire.MalformedError as error:
                seen.rejected |= dict.fromkeys(set(sites) - counted, str(error))
        kept = self._screen(parts, number)
        combined = self._combine(kept) if kept else None
        seen.sites = combined.sites if combined else []
        seen.distrusted += sorted(counted - set(seen.sites))
        return Aggregate(combined, seen, received)

    def _open(self, update: Update, sites: list[int]) -> Contribution:
        copy, config = self.state.copy, self.config
        assert copy
        if (update.round, update.encoder_hash) != (copy.round, self.encoder.hash):
            raise wire.MalformedError("for another round or encoder")
        if not (1 <= update.rows < 1e15 and 0 <= update.labelled <= 1):
            raise wire.MalformedError("an impossible row count")
        change = CODECS[config.aggregation.codec].decode(update.payload, len(copy.weights))
        most = MAX_WEIGHT * self.encoder.site_rows if config.aggregation.defence else math.inf
        rows = min(
            update.rows, min(len(sites), config.federation.sites) * (1 if config.private else most)
        )
        return Contribution(
            change, rows, update.labelled if self.clusters else float(update.labelled > 0), sites
        )

    def _screen(self, parts: list[Contribution], number: int) -> list[Contribution]:
        """Shorten an update that is far longer than the others. Leave it out only if it is also
        longer than an honest meter ever sends."""
        if not self.config.aggregation.defence or len(parts) < 2:
            return parts
        lengths = np.array([np.linalg.norm(part.change) for part in parts])
        rows, labelled = np.array([(part.rows, part.labelled) for part in parts]).T
        longest = longest_update(self.config.training, self.encoder, number, len(parts[0].change))
        kept = []
        for part, length, allowed in zip(
            parts, lengths, rules.allowed_lengths(lengths, rows, labelled), strict=True
        ):
            allowed = max(allowed, longest / 2)
            if length <= allowed:
                kept.append(part)
            elif length <= longest * 1.01:  # for the codecs' rounding
                kept.append(replace(part, change=rules.clip(part.change, float(allowed))))
        return kept

    def _combine(self, parts: list[Contribution]) -> Contribution:
        rule = plugins.with_options(
            plugins.find(self.config.aggregation.aggregate, rules.RULES), self.config.run.options
        )
        rows, labelled = np.array([(part.rows, part.labelled) for part in parts]).T
        change = np.asarray(rule(np.stack([part.change for part in parts]), rows), np.float32)
        try:
            checked(change, len(parts[0].change))
        except wire.MalformedError as error:
            raise RunError(
                f"the result of aggregate={self.config.aggregation.aggregate} is unusable: {error}"
            ) from error
        sites = [site for part in parts for site in part.sites]
        return Contribution(
            change, float(rows.sum()), float(np.average(labelled, weights=rows)), sites
        )


def _absorb(seen: Participation, beneath: Participation | None, sites: int) -> list[int]:
    """Add an edge's account of its round, and give the meters in its update."""
    named = (
        [*beneath.sites, *beneath.distrusted, *beneath.late, *beneath.rejected] if beneath else []
    )
    if beneath is None or not all(0 <= site < sites + MAX_NEWCOMERS for site in named):
        raise wire.MalformedError("an edge's update without a true account")
    seen.unanswered += beneath.unanswered
    seen.distrusted += beneath.distrusted
    seen.late += beneath.late
    seen.rejected |= beneath.rejected
    seen.bytes_up += beneath.bytes_up
    seen.bytes_down += beneath.bytes_down
    return beneath.sites
