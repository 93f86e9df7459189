"""What the engine needs of a strategy, and the steps shared by all that have a server."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.detection import profile
from gridids_flwr.exchange import messages
from gridids_flwr.exchange.messages import Summaries, TrainedModel
from gridids_flwr.report.result import Round
from gridids_flwr.transport.grid import call


class Federation(ABC):
    """A strategy, bound to the Grid of the nodes that it speaks to."""

    def __init__(self, config: Config, grid: Grid) -> None:
        self.config, self.grid = config, grid

    @abstractmethod
    def start(self) -> None:
        """Have the sites agree on an encoder."""

    @abstractmethod
    def train_round(self, number: int) -> Round:
        """Raises NoAnswerError if sites were asked, and not one was heard."""

    @abstractmethod
    def finish(self) -> TrainedModel:
        """The model to export."""

    @abstractmethod
    def save(self) -> bytes: ...

    @abstractmethod
    def restore(self, saved: bytes) -> None: ...


class Server(Federation):
    """A strategy with one global model."""

    encoder: Encoder
    weights: Array

    def start(self) -> None:
        encoder = agree_on_encoder(self.grid, self.config)
        from gridids_flwr.models.network import (
            network_for,  # TensorFlow, which an edge does without
        )

        self.adopt(
            encoder, network_for(self.config.model, encoder).initial_weights(self.config.run.seed)
        )

    def adopt(self, encoder: Encoder, weights: Array) -> None:
        """Go on from this model, with none of the strategy's other memory."""
        self.encoder, self.weights = encoder, weights

    def finish(self) -> TrainedModel:
        trained = TrainedModel(wire.pack(self.encoder), self.weights)
        if self.config.private:
            return trained
        summaries = ask(self.grid, self.config, messages.PROFILE, trained)
        counts = profile.merge(summaries, self.encoder, guarded=self.config.aggregation.defence)
        return replace(trained, profile=counts)


def ask(grid: Grid, config: Config, message_type: str, question: object) -> Iterator[bytes]:
    """Every site's summary. A meter speaks for itself, and an edge for all sites at most."""
    most = config.federation.sites if config.pattern.has_edges else 1
    questions = dict.fromkeys(sorted(grid.get_node_ids()), question)
    for _, answer in call(grid, message_type, questions, Summaries):
        if isinstance(answer, Summaries):
            yield from answer.items[:most]


def agree_on_encoder(grid: Grid, config: Config) -> Encoder:
    proposal = agreement.first_proposal(config.encoding)
    while not proposal.agreed:
        summaries = ask(grid, config, messages.SUMMARY, proposal)
        proposal = agreement.advance(proposal, summaries, config.encoding)
    return proposal.encoder
