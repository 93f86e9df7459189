"""A simulated attacker, wrapped around an honest site."""

from typing import TYPE_CHECKING

import numpy as np

from clients import attacks
from clients.site import Site, Work
from clients.state import SiteState
from gridids_flwr import plugins
from gridids_flwr.arrays import Array, seeded
from gridids_flwr.data.encoding.agreement import Proposal
from gridids_flwr.data.encoding.encoder import Encoded
from gridids_flwr.exchange.messages import TrainedModel

if TYPE_CHECKING:
    from gridids_flwr.training.learner import Learner

FALSE_COUNT_FACTOR = 1000


class CompromisedSite(Site):
    def __init__(self, honest: Site) -> None:
        super().__init__(honest.config, honest.index, durable=honest.durable)
        self._honest = honest

    def admit(self, proposal: Proposal) -> None:
        self._honest.admit(proposal)

    def summary(self, proposal: Proposal) -> bytes:
        return self._as_told(self._honest.summary(proposal))

    def learner(self, encoder: bytes) -> Learner:
        return self._honest.learner(encoder)

    def profile(self, trained: TrainedModel) -> bytes:
        return self._as_told(self._honest.profile(trained))

    def score(self, trained: TrainedModel) -> bytes:
        return self._honest.score(trained)

    def claimed_rows(self, state: SiteState) -> int:
        lies = self.config.attack.attack == "false-count" and not self.config.private
        return self._honest.claimed_rows(state) * (FALSE_COUNT_FACTOR if lies else 1)

    def _do(self, state: SiteState, work: Work) -> Array:
        config, learner = self.config, self.learner(state.encoder)

        def train(rows: Encoded) -> Array:
            return work(learner if rows is learner.rows else learner.relabelled(rows))

        attack = plugins.with_options(
            plugins.find(config.attack.attack, attacks.ATTACKS), config.run.options
        )
        random = seeded(config.run.seed, "attack", state.round, self.index)
        sent = attack(attacks.Attacker(learner.rows, learner.encoder, train, random))
        return np.asarray(sent, np.float32)

    def _as_told(self, summary: bytes) -> bytes:
        if self.config.attack.attack != "false-summary":
            return summary
        return attacks.false_summary(summary, seeded(self.config.run.seed, "attack", 0, self.index))
