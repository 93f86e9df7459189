"""Array types, and the seeded randomness that makes a run repeatable."""

import zlib
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Random = np.random.Generator


def seeded(seed: int, purpose: str, *where: int) -> Random:
    """Randomness that depends only on the seed, its purpose and, say, the round and the site."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *where])
