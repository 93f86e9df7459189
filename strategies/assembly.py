"""Putting a run's strategy together over its sites, with any simulated faults wrapped around."""

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.exchange import topology
from strategies import faults
from strategies.base import Federation, Server
from strategies.cloud import Cloud
from strategies.edges import EdgeGrid
from strategies.flower import FlowerStrategy
from strategies.gossip import Gossip
from strategies.peer_network import InProcessNetwork, PeerNetwork

type Clusters = dict[int, list[int]]  # each edge's meters


def simulated(sites: Grid, config: Config) -> Federation:
    """Edges, and the links between peers, are played here."""
    if config.pattern.own_models:
        return peers(sites, config, InProcessNetwork())
    if not config.pattern.has_edges:
        return server(sites, config, {})
    clusters = dict(enumerate(topology.clusters(config.federation)))
    played = edges(sites, config, clusters)
    return Cloud(config, faults.of_edges(played, config.faults), clusters, played)


def server(children: Grid, config: Config, clusters: Clusters) -> Server:
    """The cloud alone. Its children are edges if there are `clusters`, and otherwise meters."""
    if config.pattern.by_flower:
        return FlowerStrategy(config, faults.of_meters(children, config.faults))
    wrap = faults.of_edges if clusters else faults.of_meters
    return Cloud(config, wrap(children, config.faults), clusters)


def edges(meters: Grid, config: Config, clusters: Clusters) -> EdgeGrid:
    return EdgeGrid(faults.of_meters(meters, config.faults), config, clusters)


def peers(regions: Grid, config: Config, network: PeerNetwork) -> Gossip:
    grid = faults.of_regions(regions, config.faults)
    return Gossip(config, grid, faults.of_network(network, config.faults))
