"""Choosing a strategy, and the loop over its rounds."""

import time
from collections.abc import Iterator

from flwr.serverapp import Grid

from gridids_flwr.config import Config
from gridids_flwr.errors import RunError
from gridids_flwr.report.result import Round
from strategies.base import Federation
from strategies.cloud import Cloud
from strategies.edges import EdgeGrid
from strategies.flower import FlowerStrategy
from strategies.gossip import Gossip


def federation_over(sites: Grid, config: Config) -> Federation:
    if config.pattern.own_models:
        return Gossip(config, sites)
    if config.pattern.by_flower:
        return FlowerStrategy(config, sites)
    return Cloud(config, EdgeGrid(sites, config) if config.pattern.has_edges else sites)


def rounds(federation: Federation, *, done: int = 0) -> Iterator[Round]:
    """Train the remaining rounds. What the caller does between them is not timed."""
    for number in range(done + 1, federation.config.training.rounds + 1):
        began = time.perf_counter()
        record = federation.train_round(number)
        record.train_seconds = max(0.0, record.train_seconds + time.perf_counter() - began)
        yield record


def require_progress(history: list[Round]) -> None:
    """A model that no update ever reached is no result."""
    if not any(record.sites for record in history):
        reasons = [why for record in history for why in record.rejected.values()]
        raise RunError(
            f"no site's update could be used in any round{': ' + reasons[0] if reasons else ''}"
        )
