"""The randomness of DP-SIGNSGD. It comes from the operating system, never from the run's seed."""

import os

import numpy as np

from gridids_flwr.arrays import Array


def _uniform(count: int) -> Array:
    """Numbers in (0, 1) from the operating system."""
    return (np.frombuffer(os.urandom(4 * count), np.uint32) + 0.5) / 2**32


def poisson_batch(rows: int, rate: float) -> Array:
    """The rows of one step: each is in with chance `rate`, whatever the others do."""
    return np.flatnonzero(_uniform(rows) < rate)


def gaussian_noise(size: int, deviation: float) -> Array:
    """By the Box-Muller transform."""
    radius, angle = _uniform(size + size % 2).reshape(2, -1)
    radius = (deviation * np.sqrt(-2 * np.log(radius))).astype(np.float32)
    angle = (2 * np.pi * angle).astype(np.float32)
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:size]
