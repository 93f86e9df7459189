"""What the round protocols may ask of a site. They never see its records."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from clients.state import SiteState
from gridids_flwr import wire
from gridids_flwr.arrays import Array, seeded
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.agreement import Proposal
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import InputError
from gridids_flwr.exchange import rules, topology
from gridids_flwr.exchange.codecs import checked
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.training.batches import longest_update
from gridids_flwr.training.optimizer import StepRule

if TYPE_CHECKING:  # TensorFlow, which summaries do without
    from gridids_flwr.training.learner import Learner

type Work = Callable[[Learner], Array]


class Site(ABC):
    def __init__(self, config: Config, index: int, *, durable: bool) -> None:
        self.config, self.index = config, index
        self.durable = durable  # on a box of its own, where a request may come twice

    @property
    def peers(self) -> list[int]:
        return topology.peer_lists(self.config.gossip)[self.index]

    @abstractmethod
    def admit(self, proposal: Proposal) -> None:
        """Refuse an encoder, or a step toward one, that this site must not work under."""

    @abstractmethod
    def summary(self, proposal: Proposal) -> bytes: ...

    @abstractmethod
    def learner(self, encoder: bytes) -> Learner: ...

    @abstractmethod
    def profile(self, trained: TrainedModel) -> bytes:
        """This site's part of the profile that thresholds and drift warnings rest on."""

    @abstractmethod
    def score(self, trained: TrainedModel) -> bytes:
        """Counts of right and wrong answers, for a server that holds no test rows."""

    def claimed_rows(self, state: SiteState) -> int:
        return self.learner(state.encoder).counts_as

    def update(self, state: SiteState, number: int, weights: Array, proximal: float = 0) -> Array:
        """The change of `weights` in round `number`."""
        config, before = self.config, state.moments
        self._start_round(state, number, weights)
        random = seeded(config.run.seed, "train", number, self.index)
        rule = StepRule.of(config.training, number, proximal)
        keeps_moments = config.training.keep_moments or not config.pattern.averaged

        def train(learner: Learner) -> Array:
            trained, moments = learner.train(weights, before, rule, random)
            state.moments = moments if keeps_moments or learner.weighting.skewed else None
            longest = longest_update(config.training, learner.encoder, number, len(weights))
            return rules.clip(trained - weights, longest)

        return self._do(state, train)

    def gradient(self, state: SiteState, number: int, weights: Array) -> Array:
        """One batch's gradient, as the whole of round `number`."""
        self._start_round(state, number, weights)
        random = seeded(self.config.run.seed, "train", number, self.index)
        return self._do(state, lambda learner: learner.gradient(weights, random))

    def _require_included(self, encoder: Encoder) -> None:
        if why := encoder.sites_left_out.get(self.index):
            raise InputError(f"this site is left out of the run: {why[:300]}")

    def _do(self, state: SiteState, work: Work) -> Array:
        return work(self.learner(state.encoder))

    def _start_round(self, state: SiteState, number: int, weights: Array) -> None:
        """Rounds only go forward and end with the run, so no message can overspend on privacy."""
        checked(weights, self.learner(state.encoder).trainer.network.size)
        if not state.round < number <= self.config.training.rounds:
            raise wire.MalformedError(
                f"round {number} is stale or past the end; this site is at {state.round}"
            )
        state.round = number


@lru_cache(maxsize=2)
def unpack_encoder(packed: bytes) -> Encoder:
    if not packed:
        raise wire.MalformedError("has no encoder yet")
    return wire.unpack(Encoder, packed)
