"""What a box knows: the fleet's public roster, and its own settings."""

import hashlib
import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gridids_flwr.config import Config
from gridids_flwr.errors import InputError
from gridids_flwr.files import read_settings, read_toml

FORMAT = 1
ROSTER, SETTINGS, LINKS = "fleet.json", "box.toml", "links.txt"
KEY, CERTIFICATE, AUTHORITY = "key.pem", "cert.pem", "authority.pem"
Role = Literal["cloud", "edge", "meter", "peer"]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86400)]
# Boxes may be added and moved in the middle of a run.
_NOT_OF_THE_RUN = ("preset", "sites", "edges", "clusters", "topology")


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
    format: int = FORMAT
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
            if key not in _NOT_OF_THE_RUN and value is not None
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
    try:
        values = msgspec.json.decode(read_settings(path), type=dict)
    except msgspec.MsgspecError as error:
        raise InputError(f"{path}: damaged: {error}") from error
    if values.get("format") != FORMAT:
        raise InputError(
            f"{path}: has format {values.get('format')}, and this GridIDS reads format {FORMAT}"
        )
    return convert(values, Roster, path)


def _read_own_roster(folder: Path, name: str) -> Roster:
    roster = read_roster(folder / ROSTER)
    if roster.only_for not in (None, name):
        raise InputError(f"{folder / ROSTER} is {roster.only_for}'s; copy the one for {name}")
    if name not in {member.name for member in roster.members}:
        raise InputError(f"{folder / ROSTER} does not list {name!r}")
    return roster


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
    _read_at: int = 0

    @classmethod
    def open(cls, folder: Path, *, in_compose: bool = False) -> Box:
        for name in (SETTINGS, ROSTER, KEY, CERTIFICATE, AUTHORITY):
            if not (folder / name).is_file():
                raise InputError(
                    f"{folder} is not a box's folder: it has no {name}; see `gridids provision`"
                )
        own = convert(read_toml(folder / SETTINGS), OwnSettings, folder / SETTINGS)
        return cls(folder, own, in_compose, _read_own_roster(folder, own.name))

    @property
    def roster(self) -> Roster:
        """Its members are read again when the file changes, so a revocation needs no restart."""
        try:
            changed = (self.folder / ROSTER).stat().st_mtime_ns
            if changed != self._read_at:
                members = _read_own_roster(self.folder, self.own.name).members
                self._roster = msgspec.structs.replace(self._roster, members=members)
                self._read_at = changed
        except OSError, InputError:
            pass  # it is being copied in
        return self._roster

    @property
    def member(self) -> Member:
        return next(member for member in self.roster.members if member.name == self.own.name)

    @property
    def config(self) -> Config:
        config = Config.from_keys(self._roster.config)
        return (
            config.with_keys(topology=str(self.folder / LINKS))
            if config.gossip.topology == LINKS
            else config
        )

    def address_of(self, member: Member) -> str:
        assert member.address
        by_name = self.in_compose and is_loopback(member.address)
        return f"{member.name}:{split_address(member.address)[1]}" if by_name else member.address

    @property
    def listen_address(self) -> str:
        address = self.own.listen or self.member.address or ""
        return f"0.0.0.0:{split_address(address)[1]}" if self.in_compose else address
