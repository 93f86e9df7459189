"""Simulated faults. Each is drawn from (seed, round), so every node and transport sees the same."""

from functools import lru_cache

from gridids_flwr.arrays import Array, seeded
from gridids_flwr.exchange.settings import FaultSettings


@lru_cache(maxsize=8)
def _draws(seed: int, purpose: str, round_number: int, count: int) -> Array:
    return seeded(seed, purpose, round_number).random(count)


def _struck(mask: Array) -> set[int]:
    return set(mask.nonzero()[0].tolist())


def absent(settings: FaultSettings, round_number: int) -> set[int]:
    """The sites that are not sampled, or drop out."""
    dropped = _draws(settings.seed, "dropout", round_number, settings.sites) < settings.dropout
    ranks = _draws(settings.seed, "sample", round_number, settings.sites).argsort()
    return _struck(dropped | (ranks >= max(1, round(settings.participation * settings.sites))))


def late(settings: FaultSettings, round_number: int) -> set[int]:
    return _struck(
        _draws(settings.seed, "late", round_number, settings.sites) < settings.stragglers
    )


def failed_edges(settings: FaultSettings, round_number: int) -> set[int]:
    """One always stays up."""
    draws = _draws(settings.seed, "edges", round_number, settings.edges)
    return _struck((draws < settings.edge_failure) & (draws < draws.max()))


def lost(settings: FaultSettings, round_number: int, sender: int, receiver: int) -> bool:
    return bool(
        settings.message_loss
        and seeded(settings.seed, "loss", round_number, sender, receiver).random()
        < settings.message_loss
    )
