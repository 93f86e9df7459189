"""The privacy gate: the only code that holds a private site's records.

Three things come through it: the names of the site's columns, noised gradients, and one fixed
refusal. All that the protocols make of those is post-processing. The gate trusts nothing that the
site is sent: it builds the encoder itself, and `Site` checks the weights and the round.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Never

from clients.site import Site, unpack_encoder
from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.encoding.agreement import Proposal
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.encoding.survey import Survey
from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.records import require
from gridids_flwr.data.splitting.corpus import Holding
from gridids_flwr.errors import InputError
from gridids_flwr.exchange.messages import TrainedModel

if TYPE_CHECKING:
    from gridids_flwr.training.learner import Learner

REFUSAL = "refused by a private site, whose own log has the reason"


class PrivateSite(Site):
    def __init__(self, config: Config, index: int, holding: Holding, *, durable: bool) -> None:
        super().__init__(config, index, durable=durable)
        self._records = holding.training()
        self._learner: Learner | None = None
        # Now, before any message: later, a refusal would tell the parent something of the rows.
        classes = agreement.public_encoder(
            self._records.table.column_names, config.encoding
        ).classes
        if (cells.label_codes(holding.corpus.rows.labels, classes, other=-2) == -2).any():
            raise InputError(
                f"{holding.corpus.sources[0].name}: a private run knows only the classes "
                f"{', '.join(classes)}, and there are other labels; for MSU-ORNL, set labelling"
            )

    def admit(self, proposal: Proposal) -> None:
        if proposal.agreed:
            self._own(proposal.encoder)
        elif wire.pack(proposal) != wire.pack(agreement.first_proposal(self.config.encoding)):
            _refuse("counts")

    def summary(self, proposal: Proposal) -> bytes:
        if proposal.stage != agreement.SURVEY:
            _refuse("counts")
        return wire.pack(Survey.of_names(self._records.table.column_names, self.index))

    def learner(self, encoder: bytes) -> Learner:
        from gridids_flwr.training.private_learner import PrivateLearner

        offered = unpack_encoder(encoder)
        if self._learner is None or self._learner.encoder != offered:
            own = self._own(offered)
            self._require_included(own)
            require(self._records.table, own.columns)
            self._learner = PrivateLearner(self.config.training, own, own.encode(self._records))
        return self._learner

    def profile(self, trained: TrainedModel) -> bytes:
        _refuse("counts")

    def score(self, trained: TrainedModel) -> bytes:
        _refuse("scores")

    def _own(self, offered: Encoder) -> Encoder:
        """Others have a say only in which of the public columns are used."""
        own = agreement.public_encoder(offered.columns, self.config.encoding)
        own = replace(own, sites_left_out=offered.sites_left_out)  # no input rests on it
        if own != offered:
            raise wire.MalformedError("that encoder is not the data set's public schema")
        return own


def _refuse(what: str) -> Never:
    raise wire.MalformedError(f"a private site gives no {what}")
