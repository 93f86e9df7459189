"""Who is linked to whom: meters under edges, and peers among themselves."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gridids_flwr.errors import InputError
from gridids_flwr.exchange.settings import (
    AttackSettings,
    FederationSettings,
    GossipSettings,
    cluster_sizes,
)
from gridids_flwr.files import read_settings

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # and not a spreadsheet's #REF!


def clusters(settings: FederationSettings) -> list[list[int]]:
    """The meters of each edge."""
    sizes = cluster_sizes(settings.clusters)
    cuts = np.cumsum(sizes)[:-1] if sizes else settings.edges
    return [cluster.tolist() for cluster in np.array_split(np.arange(settings.sites), cuts)]


@lru_cache(maxsize=1)
def attackers(settings: AttackSettings) -> frozenset[int]:
    """The last sites, or one from each cluster in turn. Site 0, which gossip exports, is last."""
    federation, count = settings.federation, settings.attackers
    if settings.placement == "cluster":
        return frozenset(range(federation.sites - count, federation.sites))
    if not federation.pattern.has_edges:
        return frozenset(federation.sites - 1 - i * federation.sites // count for i in range(count))
    depth = {site: cluster[-1] - site for cluster in clusters(federation) for site in cluster}
    return frozenset(sorted(depth, key=lambda site: (depth[site], -site))[:count])


@lru_cache(maxsize=1)
def peer_lists(settings: GossipSettings) -> list[list[int]]:
    """For each region, the peers that it sends to: one at random, or all in `epidemic`."""
    if not settings.pattern.gossips:
        return [[] for _ in range(settings.sites)]
    import networkx  # slow to import, and only gossip needs it

    count = settings.sites
    graph = _graph(networkx, settings)
    require_connected(graph.edges, count, f"topology {settings.topology}")
    if settings.pattern.to_all_peers:
        graph = networkx.power(graph, settings.radius)
    elif settings.topology == "complete" and settings.gossip_rule == "consensus":
        # Each link costs a copy of the model, so the walk keeps to strides of 1, 2, 4 and so on.
        return [
            [(site + 2**k) % count for k in range((count - 1).bit_length())]
            for site in range(count)
        ]
    return [sorted(graph[site]) for site in range(count)]


def require_connected(links: Iterable[tuple[int, int]], sites: int, what: str) -> None:
    import networkx

    graph = networkx.empty_graph(sites)
    graph.add_edges_from(links)
    if apart := set(graph) - networkx.node_connected_component(graph, 0):
        raise InputError(f"{what}: not connected; region {min(apart)} cannot reach region 0")


def _graph(networkx: Any, settings: GossipSettings) -> Any:
    count = settings.sites
    if settings.topology == "ring":
        return networkx.cycle_graph(count)
    if settings.topology == "complete" or (
        settings.topology == "regular" and count <= settings.degree + 1
    ):
        return networkx.complete_graph(count)
    if settings.topology == "regular":
        degree = settings.degree + count * settings.degree % 2  # links have two ends
        draws = (
            networkx.random_regular_graph(degree, count, seed=settings.seed * 1000 + n)
            for n in range(1000)
        )
        return next(filter(networkx.is_connected, draws))
    graph = networkx.empty_graph(count)
    graph.add_edges_from(read_edge_list(Path(settings.topology), count))
    return graph


def read_edge_list(path: Path, sites: int) -> list[tuple[int, int]]:
    """Two region numbers a line, and perhaps a remark. Titles and a header may stand above."""
    links: list[tuple[int, int]] = []
    for number, line in enumerate(read_settings(path).splitlines(), start=1):
        cells = re.findall(r"[^\s,;|\"]+", _COMMENT.sub("", line))
        regions = [_region(cell, sites) for cell in cells]
        ends_as_a_link = None not in regions[1:][-2:] and len(cells) > 1
        if not cells or not (links or cells[0][0].isdigit() or ends_as_a_link):
            continue
        # A third number would be a weight, or an adjacency list's next peer.
        has_third = len(cells) > 2 and cells[2][0].isdigit()
        if len(cells) < 2 or has_third or regions[0] is None or regions[1] is None:
            raise InputError(
                f"{path}: line {number}: expected just two region numbers from 0 to {sites - 1}"
            )
        links.append((regions[0], regions[1]))
    if not links:
        raise InputError(f"{path}: holds no links")
    return [(a, b) for a, b in links if a != b]


def _region(cell: str, sites: int) -> int | None:
    try:
        value = float(cell)
    except ValueError:
        return None
    return int(value) if value.is_integer() and 0 <= value < sites else None
