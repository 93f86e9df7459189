"""What a box knows: the fleet's public roster, and its own settings."""

import hashlib
import ipaddress
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gridids_flwr import stored
from gridids_flwr.config import DEFAULTS, Config
from gridids_flwr.errors import InputError
from gridids_flwr.files import read_settings, read_toml

MAX_BOXES = 5000
ROSTER, SETTINGS, LINKS = "fleet.json", "box.toml", "links.txt"
KEY, CERTIFICATE, AUTHORITY = "key.pem", "cert.pem", "authority.pem"
Role = Literal["cloud", "edge", "meter", "peer"]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86400)]
# A run's name has always held these keys. Any other enters it only where it differs from its
# default, so that a release with a new key does not start a fleet afresh, and charge it again.
_NAMING_KEYS = """aggregate alpha anomaly-share attack attackers balance batch-size
clip-norm codec dataset defence degree delta dropout edge-failure encoder engine epsilon
false-alarm-rate gossip-rule ignore jitter keep keep-moments label labelling
learning-rate local-epochs local-steps message-loss model normal optimizer options
participation partition placement pull radius resume rounds sample-rate schedule seed
server-momentum site-rows skew-correction split stragglers strategy test-share
validation weight-decay""".split()
# Boxes may be added and moved in the middle of a run.
_NOT_OF_THE_RUN: tuple[str, ...] = ("preset", "sites", "edges", "clusters", "topology")
_NOT_OF_THE_RUN += ("budget", "split-by-time")  # they follow from which of the others were set


class Record(msgspec.Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    pass


class Timing(Record, frozen=True, kw_only=True):
    deadline: Annotated[float, msgspec.Meta(ge=1, le=86400)] = 120  # for a round's replies
    join: Seconds = 600  # for boxes that have not been seen yet
    quorum: Annotated[float, msgspec.Meta(gt=0, le=1)] = (
        1  # the share of replies that closes a round
    )
    round_seconds: Seconds = 0.25  # a peer's shortest round, which keeps peers roughly in step


class Member(Record, frozen=True, kw_only=True):
    name: str
    role: Role
    number: int  # the site's, or the edge's
    generation: int = 1  # rises when a certificate is revoked
    revoked: bool = False
    address: str | None = None
    parent: str | None = None

    @property
    def identity(self) -> str:
        """The one name in its certificate."""
        return f"{self.name}.{self.role}.g{self.generation}.gridids"


class Roster(Record, frozen=True, kw_only=True):
    format: int = 1
    name: str  # of the run
    config: dict[str, Any]
    timing: Timing
    members: list[Member]
    only_for: str | None = None  # the meter whose copy this is

    @property
    def run(self) -> str:
        keys = {
            key: value
            for key, value in self.config.items()
            if key not in _NOT_OF_THE_RUN
            and value is not None
            and (key in _NAMING_KEYS or value != DEFAULTS.get(key))
        }
        digest = hashlib.sha256(msgspec.json.encode(keys, order="sorted")).hexdigest()
        return f"{self.name}-{digest[:10]}"

    def copy_for(self, member: Member, servers: list[Member]) -> Roster:
        """A meter is told of no other meter, or a fleet's folder would grow as its square."""
        if member.role != "meter":
            return self
        return msgspec.structs.replace(self, members=[*servers, member], only_for=member.name)

    def active(self, *roles: str) -> list[Member]:
        return [member for member in self.members if member.role in roles and not member.revoked]

    def names(self, role: Role) -> dict[int, str]:
        return {member.number: member.name for member in self.members if member.role == role}

    @property
    def clusters(self) -> dict[int, list[int]]:
        """Each edge's own meters."""
        meters: dict[str | None, list[int]] = {}
        for meter in self.active("meter"):
            meters.setdefault(meter.parent, []).append(meter.number)
        return {edge.number: meters.get(edge.name, []) for edge in self.active("edge")}


_FORMAT = stored.Format(Roster, "roster")


class OwnSettings(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What no message and no roster can change."""

    name: str
    data: str | None = None
    max_epsilon: Annotated[float, msgspec.Meta(gt=0)] | None = None
    listen: str | None = None  # in place of the roster's address, behind NAT
    metrics_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0


def convert[T](values: Any, kind: type[T], source: Path) -> T:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {str(error).replace('$.', '')}") from error


def read_roster(path: Path) -> Roster:
    return _FORMAT.read(read_settings(path).encode(), path)


def _read_own_roster(folder: Path, name: str) -> Roster:
    roster = read_roster(folder / ROSTER)
    if roster.only_for not in (None, name):
        raise InputError(f"{folder / ROSTER} is {roster.only_for}'s; copy the one for {name}")
    if name not in {member.name for member in roster.members}:
        raise InputError(f"{folder / ROSTER} does not list {name!r}")
    return roster


def require_fit(config: Config, roles: Set[str]) -> None:
    pattern = config.pattern
    fits = (
        pattern.gossips
        if "peer" in roles
        else pattern.averaged and pattern.has_edges == ("edge" in roles)
    )
    if not fits or config.model.classical:
        raise InputError(f"strategy={pattern.strategy} does not fit these nodes' roles")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f"address {address!r} should read host:port")
    return host, int(port)


def is_loopback(address: str) -> bool:
    host = split_address(address)[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass
class Box:
    folder: Path
    own: OwnSettings
    in_compose: bool
    _roster: Roster
    _read_at: tuple[int, int] = (0, 0)
    roster_fault: str | None = None  # why the file that is there now is not in force

    @classmethod
    def open(cls, folder: Path, *, in_compose: bool = False) -> Box:
        for name in (SETTINGS, ROSTER, KEY, CERTIFICATE, AUTHORITY):
            if not (folder / name).is_file():
                raise InputError(
                    f"{folder} is not a box's folder: it has no {name}; see `gridids provision`"
                )
        own = convert(read_toml(folder / SETTINGS), OwnSettings, folder / SETTINGS)
        box = cls(folder, own, in_compose, _read_own_roster(folder, own.name))
        _ = box.config  # checked now, as `provision` checks it
        return box

    @property
    def roster(self) -> Roster:
        """Its members are read again when the file changes, so a revocation needs no restart."""
        path = self.folder / ROSTER
        try:
            status = path.stat()
            if (changed := (status.st_mtime_ns, status.st_size)) != self._read_at:
                members = _read_own_roster(self.folder, self.own.name).members
                self._roster = msgspec.structs.replace(self._roster, members=members)
                self._read_at = changed
            self.roster_fault = None
        except OSError as error:
            self.roster_fault = f"{path}: {error.strerror}"
        except InputError as error:
            self.roster_fault = str(error)
        return self._roster

    @property
    def member(self) -> Member:
        return next(member for member in self.roster.members if member.name == self.own.name)

    @cached_property
    def config(self) -> Config:
        keys = self._roster.config
        links = {"topology": str(self.folder / LINKS)} if keys.get("topology") == LINKS else {}
        try:
            config = Config.from_keys(keys | links)
            require_fit(config, {member.role for member in self._roster.members})
        except InputError as error:
            raise InputError(f"{self.folder / ROSTER}: {error}") from error
        return config

    def address_of(self, member: Member) -> str:
        assert member.address
        by_name = self.in_compose and is_loopback(member.address)
        return f"{member.name}:{split_address(member.address)[1]}" if by_name else member.address

    @property
    def listen_addresses(self) -> list[str]:
        """A container is reached at `address` from beside it, and at `listen` from outside."""
        given = [address for address in (self.own.listen, self.member.address) if address]
        if not self.in_compose:
            return given[:1]
        return sorted({f"0.0.0.0:{split_address(address)[1]}" for address in given})
