"""`gridids provision`: a folder for each box. Run again, it changes only what has to change."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import tomli_w
from msgspec.structs import replace

from gridids_flwr.errors import InputError, unknown
from gridids_flwr.files import write_atomically
from gridids_flwr.fleet import compose, fleet_file
from gridids_flwr.fleet.certificates import Authority
from gridids_flwr.fleet.fleet_file import FleetFile
from gridids_flwr.fleet.roster import (
    LINKS,
    ROSTER,
    SETTINGS,
    Member,
    OwnSettings,
    Roster,
    read_roster,
)

AUTHORITY_FOLDER = "authority"


def provision(
    path: Path, out: Path, *, renew: Sequence[str] = (), revoke: Sequence[str] = ()
) -> list[str]:
    """Write the fleet's folder, and say what changed."""
    fleet, home = fleet_file.read(path), out / AUTHORITY_FOLDER
    known = (home / ROSTER).exists()
    if not known and not home.exists() and out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(
            f"{out} is not empty and has no {AUTHORITY_FOLDER} folder; put that back, "
            "or choose another --out"
        )
    before = {member.name: member for member in read_roster(home / ROSTER).members} if known else {}
    for name in {*renew, *revoke} - before.keys():
        raise unknown("box", name, before)
    members = _members(fleet, before, renew, revoke)
    try:
        config, links = fleet_file.config_and_links(fleet, members)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    roster = Roster(name=fleet.run, config=config.as_keys(), timing=fleet.timing, members=members)
    servers = [member for member in members if member.role != "meter"]

    authority = Authority.load(home) if known else Authority.create(home)
    home.chmod(0o700)
    changes, boxes = [], []
    for member in members:
        folder = out / member.name
        if member.revoked:
            changes += [f"{member.name}: revoked"] * (member != before[member.name])
            continue
        if member.name not in before or member.name in renew:
            authority.issue(member, folder, fleet.valid_days)
            changes.append(f"{member.name}: {member.role}, with a new key and certificate")
        own = _own_settings(fleet, member.name)
        boxes.append((member, own))
        # What an operator has edited on a box stays, unless the fleet file has changed for it.
        text = tomli_w.dumps(msgspec.to_builtins(own))
        if (
            _update(home / "boxes" / f"{member.name}.toml", text.encode())
            or not (folder / SETTINGS).exists()
        ):
            write_atomically(folder / SETTINGS, text)
        _update(folder / ROSTER, _as_json(roster.copy_for(member, servers)))
        if links:
            _update(folder / LINKS, links.encode())
        _hand_over(folder)
    _update(out / "compose.yaml", compose.compose_file(boxes).encode())
    if _update(home / ROSTER, _as_json(roster)) and known:
        changes.append(
            f"The roster has changed: give each box its {ROSTER}{f' and {LINKS}' * bool(links)}."
        )
    return [*changes, f"Wrote {out}. Keep {home} off the boxes: its key can admit any of them."]


def _members(
    fleet: FleetFile, before: dict[str, Member], renew: Sequence[str], revoke: Sequence[str]
) -> list[Member]:
    members = dict(before)
    numbered = Counter(member.role for member in before.values())
    for name, node in fleet.nodes.items():
        parents = fleet.parents[node.role]
        member = members.get(name) or Member(name=name, role=node.role, number=numbered[node.role])
        numbered[node.role] += name not in members
        if member.role != node.role:
            raise InputError(
                f"{fleet.path}: node {name} was provisioned as a {member.role}; "
                f"give the {node.role} a new name"
            )
        members[name] = replace(
            member, address=node.address, parent=node.parent or (parents[0] if parents else None)
        )
    for name, member in members.items():
        if not member.revoked and (name in revoke or name not in fleet.nodes):
            member = members[name] = replace(member, revoked=True, generation=member.generation + 1)
        if name in renew and name in fleet.nodes:
            members[name] = replace(member, revoked=False)
    return list(members.values())


def _own_settings(fleet: FleetFile, name: str) -> OwnSettings:
    node = fleet.nodes[name]
    data = os.path.abspath(fleet.path.parent / node.data) if node.data else None
    return OwnSettings(
        name=name,
        data=data,
        max_epsilon=node.max_epsilon,
        listen=node.listen,
        metrics_port=node.metrics_port,
    )


def _as_json(roster: Roster) -> bytes:
    return msgspec.json.format(msgspec.json.encode(roster))


def _update(path: Path, content: bytes) -> bool:
    if path.exists() and path.read_bytes() == content:
        return False
    write_atomically(path, content)
    return True


def _hand_over(folder: Path) -> None:
    folder.chmod(0o700)
    with suppress(OSError):  # only root can, and only root needs to
        for path in (folder, *folder.iterdir()):
            os.chown(path, *compose.box_owner())
