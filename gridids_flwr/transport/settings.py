"""Where a simulation's sites run."""

from dataclasses import dataclass

from gridids_flwr.keys import Settings, key


@dataclass(frozen=True, kw_only=True)
class HostingSettings(Settings):
    engine: str = key("ray", "Flower's Ray engine, or this process", choices=("ray", "local"))
    supernodes: int | None = key(
        None, "SuperNodes that host the sites; one for every 4 cores if unset", within="[1, 1024]"
    )
    ray_address: str | None = key(None, "An existing Ray cluster to run on, as host:port")
