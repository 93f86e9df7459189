"""Reading and checking FLEET.toml."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec

from clients import hosting
from gridids_flwr.config import Config
from gridids_flwr.data.sets.settings import SYNTHETIC
from gridids_flwr.errors import InputError, unknown
from gridids_flwr.exchange import topology
from gridids_flwr.exchange.settings import TOPOLOGIES
from gridids_flwr.files import read_toml
from gridids_flwr.fleet.roster import (
    LINKS,
    MAX_BOXES,
    Member,
    Record,
    Role,
    Timing,
    convert,
    require_fit,
    split_address,
)
from gridids_flwr.presets import parsing, resolution

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")
_SIMULATION_KEYS = """out resume data test-data site-column sites edges clusters stop-at engine
supernodes ray-address validation""".split()


class Node(Record, frozen=True, kw_only=True):
    role: Role
    address: str | None = None
    parent: str | None = None
    links: list[str] = []  # noqa: RUF012
    data: str | None = None
    max_epsilon: Annotated[float, msgspec.Meta(gt=0)] | None = None
    listen: str | None = None
    metrics_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0


class _Written(Timing, frozen=True, kw_only=True):
    nodes: dict[str, Any]
    preset: str = "demo"
    run: str = "run"
    valid_days: Annotated[float, msgspec.Meta(gt=0, le=3650)] = 365
    keys: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class FleetFile:
    path: Path
    run: str
    valid_days: float
    timing: Timing
    keys: dict[str, Any]
    nodes: dict[str, Node]

    def named(self, *roles: str) -> list[str]:
        return [name for name, node in self.nodes.items() if node.role in roles]

    @cached_property
    def parents(self) -> dict[Role, list[str]]:
        """The boxes that a box of each role may report to."""
        clouds = self.named("cloud")
        return {"meter": self.named("edge") or clouds, "edge": clouds, "cloud": [], "peer": []}


def read(path: Path) -> FleetFile:
    written = convert(read_toml(path), _Written, path)
    nodes = {
        name: convert(node, Node, Path(f"{path}: node {name}"))
        for name, node in written.nodes.items()
    }
    timing = Timing(**{name: getattr(written, name) for name in Timing.__struct_fields__})
    is_file = written.preset.endswith(".toml")
    preset = str(path.parent / written.preset) if is_file else written.preset
    try:
        given = parsing.parse({**written.keys, "preset": preset}, path.parent)
        fleet = FleetFile(path, written.run, written.valid_days, timing, given, nodes)
        _check(fleet)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return fleet


def _check(fleet: FleetFile) -> None:
    for name in (fleet.run, *fleet.nodes):
        if not _NAME.fullmatch(name) or name == "authority":
            raise InputError(
                f"{name!r} cannot be a name: use up to 40 of a-z, 0-9 and -, and not 'authority'"
            )
    for key in set(_SIMULATION_KEYS) & fleet.keys.keys():
        raise InputError(
            f"{key} has no meaning in a fleet, whose nodes say where its data and boxes are"
        )
    peers, clouds, meters = (fleet.named(role) for role in ("peer", "cloud", "meter"))
    if len(fleet.nodes) > MAX_BOXES:
        raise InputError(f"{len(fleet.nodes):,} nodes; the limit is {MAX_BOXES:,}")
    if not (len(peers) == len(fleet.nodes) > 1 or (not peers and len(clouds) == 1 and meters)):
        raise InputError(
            "a fleet is either two or more peers, or one cloud with meters and perhaps edges"
        )
    addresses = Counter(node.address for node in fleet.nodes.values())
    for name, node in fleet.nodes.items():
        if node.role == "meter" and node.address is not None:
            raise InputError(f"node {name}: a meter only dials out, and has no address")
        if node.role != "meter" and node.address is None:
            raise InputError(f"node {name}: needs an address")
        if node.address and split_address(node.address) and addresses[node.address] > 1:
            raise InputError(f"node {name}: another node has the address {node.address}")
        if node.listen:
            split_address(node.listen)
        if node.role in ("cloud", "edge") and (node.data or node.max_epsilon):
            raise InputError(
                f"node {name}: a {node.role} holds no rows, so it has no data or max-epsilon"
            )
        parents = fleet.parents[node.role]
        if node.parent not in parents and (node.parent or len(parents) > 1):
            raise unknown(f"parent of {name}:", node.parent or "", parents)
        for link in set(node.links) - set(peers):
            raise unknown(f"link of {name}:", link, peers)


def config_and_links(fleet: FleetFile, members: list[Member]) -> tuple[Config, str | None]:
    """The run's config, and the edge list that goes with it, if any."""
    config = _config(fleet, members)
    links = _links(fleet, members, config)
    config = config.with_keys(
        data=None, test_data=None, topology=LINKS if links else config.gossip.topology
    )
    return config, "".join(f"{a} {b}\n" for a, b in links) or None


def _config(fleet: FleetFile, members: list[Member]) -> Config:
    roles = Counter(member.role for member in members)
    given = {**fleet.keys, "sites": roles["meter"] + roles["peer"]}
    if fleet.named("peer"):
        strategy = (
            None if resolution.resolve(given, strict=False).pattern.gossips else "random-walk"
        )
        config = resolution.resolve({"strategy": strategy} | given)
    elif roles["edge"]:
        config = resolution.resolve({"strategy": "hierarchical"} | given | {"edges": roles["edge"]})
    else:
        config = resolution.resolve({"strategy": "fedavg"} | given)
    require_fit(config, roles.keys())
    number = {member.name: member.number for member in members}
    for name in fleet.named("meter", "peer"):
        node = fleet.nodes[name]
        if not node.data and config.data.dataset not in SYNTHETIC:
            raise InputError(f"node {name}: needs data, the path of its own rows on that box")
        if node.max_epsilon:
            price = hosting.price(config, number[name])
            hosting.require_within(node.max_epsilon, price, f"node {name}")
    return config


def _links(fleet: FleetFile, members: list[Member], config: Config) -> list[tuple[int, int]]:
    number = {member.name: member.number for member in members}
    links = [
        (number[name], number[link]) for name, node in fleet.nodes.items() for link in node.links
    ]
    if config.gossip.topology not in TOPOLOGIES and not links:
        links = topology.read_edge_list(Path(config.gossip.topology), config.federation.sites)
    # A box that has left keeps its number, so that the others keep theirs.
    gone = [m.number for m in members if m.role == "peer" and m.name not in fleet.nodes]
    links += [(site, links[0][0]) for site in gone if links]
    if links:
        topology.require_connected(links, config.federation.sites, "the peers' links")
    return links
