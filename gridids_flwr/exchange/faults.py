"""Simulated faults. Each is drawn from (seed, round), so every node and transport sees the same."""

from functools import lru_cache

from gridids_flwr.arrays import Array, seeded
from gridids_flwr.config import Config


@lru_cache(maxsize=8)
def _draws(seed: int, purpose: str, round_number: int, count: int) -> Array:
    return seeded(seed, purpose, round_number).random(count)


def absent(config: Config, round_number: int) -> Array:
    """A mask of the sites that are not sampled, or drop out."""
    dropped = _draws(config.seed, "dropout", round_number, config.sites) < config.dropout
    ranks = _draws(config.seed, "sample", round_number, config.sites).argsort()
    return dropped | (ranks >= max(1, round(config.participation * config.sites)))


def late(config: Config, round_number: int) -> Array:
    return _draws(config.seed, "late", round_number, config.sites) < config.stragglers


def failed_edges(config: Config, round_number: int) -> Array:
    """A mask of the edges that are down. One always stays up."""
    draws = _draws(config.seed, "edges", round_number, config.edges)
    return (draws < config.edge_failure) & (draws < draws.max())


def lost(config: Config, round_number: int, sender: int, receiver: int) -> bool:
    return bool(
        config.message_loss
        and seeded(config.seed, "loss", round_number, sender, receiver).random()
        < config.message_loss
    )
