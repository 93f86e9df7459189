"""Making the sites that a process plays: any number in a simulation, or the one on a box."""

import math
from dataclasses import replace

from clients.compromised import CompromisedSite
from clients.gate import PrivateSite
from clients.open_site import OpenSite
from clients.site import Site
from gridids_flwr.config import Config
from gridids_flwr.data.splitting import corpus
from gridids_flwr.data.splitting.corpus import Holding
from gridids_flwr.errors import InputError
from gridids_flwr.exchange import topology
from gridids_flwr.training import accounting

CEILING_DELTA = 1e-5  # at which `max-epsilon` holds, whatever a run's own delta is


def site_for(config: Config, index: int, holding: Holding, *, durable: bool = False) -> Site:
    site = (PrivateSite if config.private else OpenSite)(config, index, holding, durable=durable)
    return CompromisedSite(site) if index in topology.attackers(config.attack) else site


def own_holding(config: Config, index: int, data: str | None) -> Holding:
    """A box's records: its own files, or with none its share of a synthetic set."""
    if config.private:  # so that no row decides whether another is trained on
        config = config.with_keys(split="hash")
    if data is None:
        return Holding(corpus.load(config.data, config.split), index)
    own = replace(config.data, data=data, test_data=None)
    return Holding(corpus.load_own(own, config.split, index))


def price(config: Config, index: int) -> float:
    """The epsilon that the run costs this site, at the ceiling's delta."""
    if not config.privacy.epsilon or index in topology.attackers(
        config.attack
    ):  # an attack is outside the gate
        return math.inf
    if config.privacy.delta == CEILING_DELTA:
        return config.privacy.epsilon
    return accounting.epsilon_spent([config.privacy.mechanism()[0]], CEILING_DELTA)


def require_within(ceiling: float | None, total: float, who: str) -> None:
    if ceiling and total > ceiling * (1 + 1e-9):
        raise InputError(
            f"{who} allows epsilon {ceiling:g} in all, at delta {CEILING_DELTA:g}, and this run "
            + (f"would make it {total:.4g}" if total < math.inf else "gives it no privacy")
        )
