"""The compose file that runs a fleet's boxes as containers."""

import os
from typing import Any

import yaml

from gridids_flwr import __version__
from gridids_flwr.fleet.roster import Member, OwnSettings, is_loopback, split_address

IMAGE_USER = 10001


def box_owner() -> tuple[int, int]:
    """Containers run as whoever owns the keys, and never as root."""
    return (os.getuid(), os.getgid()) if os.getuid() else (IMAGE_USER, IMAGE_USER)


def compose_file(boxes: list[tuple[Member, OwnSettings]]) -> str:
    services = {member.name: _service(member, own) for member, own in boxes}
    return str(yaml.dump({"services": services}, Dumper=_Quoting, sort_keys=False))


class _Quoting(yaml.SafeDumper):
    """Compose would take a name such as 0089 or 1e3 for a number."""

    def represent_str(self, text: str) -> Any:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, '"' * text[:1].isdigit() or None
        )


_Quoting.add_representer(str, _Quoting.represent_str)


def _service(member: Member, own: OwnSettings) -> dict[str, Any]:
    volumes: list[dict[str, Any]] = [
        {"type": "bind", "source": f"./{member.name}", "target": "/box"}
    ]
    if own.data:
        path = own.data.replace("$", "$$")
        volumes.append({"type": "bind", "source": path, "target": path, "read_only": True})
    service = {
        "image": f"gridids-node:{__version__}",
        "pull_policy": "never",
        "command": ["node", "/box", "--in-compose", "--stay"],
        "user": ":".join(map(str, box_owner())),
        "read_only": True,
        "tmpfs": ["/tmp"],
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "restart": "unless-stopped",
        "volumes": volumes,
        "healthcheck": {
            "test": ["CMD", "gridids", "node", "/box", "--check"],
            "interval": "30s",
            "start_period": "60s",
        },
    }
    if member.address and not is_loopback(member.address):
        host, bound = split_address(member.address)[0], own.listen or member.address
        port = split_address(bound)[1]
        service["ports"] = [f"{'127.0.0.1:' * is_loopback(bound)}{port}:{port}"]
        if any(map(str.isalpha, host)) and ":" not in host:  # for the containers beside it
            service["networks"] = {"default": {"aliases": [host]}}
    return service
