"""The sites and their links, how updates travel and are combined, and what is made to go wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

from gridids_flwr.errors import InputError
from gridids_flwr.keys import Settings, key, listed
from gridids_flwr.pattern import FEDERATED, GOSSIP, LINKED, SERVERS, TIERED, Pattern

TOPOLOGIES = ("complete", "ring", "regular")
ATTACKS = (
    *("sign-flip", "label-flip", "noise", "scale", "backdoor"),
    *("alie", "inner-product", "false-count", "false-summary"),
)
MAX_REGIONS = 128  # each one holds every other's summary


@dataclass(frozen=True, kw_only=True)
class FederationSettings(Settings):
    sites: int = key(10, "Meters or regions", within="[1, 1e5]")
    edges: int = key(3, "Edge servers", within="[1, 1e4]", strategies=("hierarchical",))
    clusters: str | None = key(
        None, "Meters under each edge, such as 5,3,2; even if unset", strategies=("hierarchical",)
    )
    pattern: Pattern

    @property
    def learners(self) -> int:
        return 1 if self.pattern.pooled else self.sites

    def conflicts(self) -> Iterator[str]:
        sites, edges = f"sites={self.sites}", f"edges={self.edges}"
        sizes = cluster_sizes(self.clusters)
        if self.pattern.has_edges and self.edges > self.sites:
            yield f"{edges} is more than {sites}"
        if sizes and (len(sizes), sum(sizes)) != (self.edges, self.sites):
            yield f"clusters={self.clusters} does not give {edges} and {sites}"
        if self.pattern.gossips and not 2 <= self.sites <= MAX_REGIONS:
            yield f"strategy={self.pattern.strategy} takes 2 to {MAX_REGIONS} sites, not {sites}"


def cluster_sizes(clusters: str | None) -> list[int]:
    if not all(size.isdecimal() and int(size) > 0 for size in listed(clusters)):
        raise InputError(f"clusters={clusters!r} must be sizes with commas, such as 5,3,2")
    return list(map(int, listed(clusters)))


@dataclass(frozen=True, kw_only=True)
class AggregationSettings(Settings):
    server_momentum: float = key(0.0, "Momentum at the cloud", within="[0, 1)", strategies=TIERED)
    aggregate: str = key(
        "mean",
        "How edges and the cloud combine updates",
        choices=("mean", "median", "trimmed-mean", "krum", "norm-clip"),
        strategies=TIERED,
        plugin=True,
    )
    defence: bool = key(True, "Screens out and names outlying sites", strategies=LINKED)
    codec: str | None = key(
        None,
        "How weights travel; if unset, sign in gossip and otherwise float32",
        choices=("float32", "int8", "sign"),
        strategies=LINKED,
    )
    options: str | None


@dataclass(frozen=True, kw_only=True)
class GossipSettings(Settings):
    topology: str = key(
        "regular",
        "Links among peers: complete, ring, regular, or the path of an edge list",
        strategies=GOSSIP,
    )
    degree: int = key(3, "Links a peer in 'regular'", within="[2, 64]", strategies=GOSSIP)
    radius: int = key(1, "Hops that a region sends to", within="[1, 64]", strategies=("epidemic",))
    gossip_rule: str = key(
        "consensus",
        "Pull toward peers' models, or the paper's vote on gradient signs",
        choices=("consensus", "vote"),
        strategies=GOSSIP,
    )
    pull: float = key(0.5, "How far a region moves to a peer", within="(0, 1]", strategies=GOSSIP)
    pattern: Pattern
    codec: str | None
    sites: int
    seed: int

    def conflicts(self) -> Iterator[str]:
        if self.gossip_rule == "vote" and self.codec not in (None, "sign"):
            yield f"gossip-rule=vote sends signs, not codec={self.codec}"


@dataclass(frozen=True, kw_only=True)
class FaultSettings(Settings):
    participation: float = key(
        1.0, "The share of meters sampled each round", within="(0, 1]", strategies=SERVERS
    )
    dropout: float = key(
        0.0, "The chance that a site misses a round", within="[0, 1)", strategies=FEDERATED
    )
    stragglers: float = key(
        0.0, "The chance that a site's message comes late", within="[0, 1)", strategies=FEDERATED
    )
    edge_failure: float = key(
        0.0,
        "The chance that an edge is down for a round, and its meters move",
        within="[0, 1)",
        strategies=("hierarchical",),
    )
    message_loss: float = key(
        0.0, "The chance that a gossip message is lost", within="[0, 1)", strategies=GOSSIP
    )
    sites: int
    edges: int
    seed: int


@dataclass(frozen=True, kw_only=True)
class AttackSettings(Settings):
    attackers: int = key(0, "Sites that attack", within="[0, 1e5]", strategies=FEDERATED)
    attack: str = key(
        "sign-flip", "What attackers do", choices=ATTACKS, strategies=FEDERATED, plugin=True
    )
    placement: str = key(
        "spread", "Where attackers sit", choices=("spread", "cluster"), strategies=FEDERATED
    )
    federation: FederationSettings

    def conflicts(self) -> Iterator[str]:
        if self.attackers >= (sites := self.federation.sites):
            yield f"attackers={self.attackers} leaves no honest one of sites={sites}"
