"""What the round loop needs of a strategy, and the steps shared by all that have a server."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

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
    def train_round(self, number: int) -> Round: ...

    @abstractmethod
    def finish(self) -> TrainedModel:
        """The model to export."""

    @abstractmethod
    def save(self) -> bytes: ...

    @abstractmethod
    def restore(self, saved: bytes) -> None: ...

    def global_model(self) -> tuple[Encoder, Array] | None:
        """None where each site has a model of its own."""
        return None


def ask(grid: Grid, message_type: str, question: object, *, each: int = 1) -> Iterator[bytes]:
    """Every site's summary. A node may speak for `each` sites at most."""
    for _, answer in call(
        grid, message_type, dict.fromkeys(sorted(grid.get_node_ids()), question), Summaries
    ):
        if isinstance(answer, Summaries):
            yield from answer.items[:each]


def sites_a_node(config: Config) -> int:
    return config.federation.sites if config.pattern.has_edges else 1


def agree_on_encoder(grid: Grid, config: Config) -> Encoder:
    proposal = agreement.first_proposal(config.encoding)
    while not proposal.agreed:
        proposal = agreement.advance(
            proposal,
            ask(grid, messages.SUMMARY, proposal, each=sites_a_node(config)),
            config.encoding,
        )
    return proposal.encoder


def initial_weights(config: Config, encoder: Encoder) -> Array:
    from gridids_flwr.models.network import network_for  # TensorFlow, which an edge does without

    return network_for(config.model, encoder).initial_weights(config.run.seed)


def with_profile(grid: Grid, config: Config, encoder: Encoder, weights: Array) -> TrainedModel:
    trained = TrainedModel(wire.pack(encoder), weights)
    if config.private:
        return trained
    summaries = ask(grid, messages.PROFILE, trained, each=sites_a_node(config))
    return TrainedModel(
        trained.encoder,
        weights,
        profile.merge(summaries, encoder, guarded=config.aggregation.defence),
    )
