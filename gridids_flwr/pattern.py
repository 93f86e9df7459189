"""Who talks to whom. Other modules ask for a trait of the strategy, and never for its name."""

from dataclasses import dataclass

from gridids_flwr.keys import Settings, key

FLOWER_STRATEGIES = (
    *("FedAvg", "FedAvgM", "FedProx", "FedAdam", "FedAdagrad", "FedYogi", "QFedAvg"),
    *("FedMedian", "FedTrimmedAvg", "Krum", "MultiKrum", "Bulyan"),
)
GOSSIP = ("random-walk", "epidemic")
TIERED = ("hierarchical", "fedavg")
STRATEGIES = (*TIERED, *GOSSIP, "central", "isolated")
# "flower" stands for Flower's strategies and the user's own.
SERVERS = (*TIERED, "flower")
LINKED = (*TIERED, *GOSSIP)
FEDERATED = (*SERVERS, *GOSSIP)


@dataclass(frozen=True, kw_only=True)
class Pattern(Settings):
    strategy: str = key(
        "hierarchical", "Who talks to whom", choices=(*STRATEGIES, *FLOWER_STRATEGIES), plugin=True
    )

    @property
    def family(self) -> str:
        return self.strategy if self.strategy in STRATEGIES else "flower"

    @property
    def by_flower(self) -> bool:
        """Whether it is written to Flower's Strategy class."""
        return self.family == "flower"

    @property
    def averaged(self) -> bool:
        """Whether a server combines the sites' updates."""
        return self.family in SERVERS

    @property
    def screened(self) -> bool:
        """Whether that server is ours, which can screen them."""
        return self.strategy in TIERED

    @property
    def has_edges(self) -> bool:
        return self.strategy == "hierarchical"

    @property
    def pooled(self) -> bool:
        """Whether all records are at one site."""
        return self.strategy == "central"

    @property
    def own_models(self) -> bool:
        """Whether each site has a model of its own."""
        return self.gossips or self.strategy == "isolated"

    @property
    def gossips(self) -> bool:
        return self.strategy in GOSSIP

    @property
    def to_all_peers(self) -> bool:
        return self.strategy == "epidemic"

    @property
    def needs_loss(self) -> bool:
        """Whether the server asks each site for its loss."""
        return self.strategy == "QFedAvg"
