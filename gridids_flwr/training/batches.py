"""A site's rows as chunks of equal-sized batches, so that one compiled loop fits every site."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridids_flwr.arrays import Array, Random
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.training.optimizer import StepRule
from gridids_flwr.training.settings import TrainingSettings
from gridids_flwr.training.weighting import Weighting

CHUNK_ROWS = 8192
SHUFFLED_AT_ONCE = 1 << 22  # rows, or one epoch if that is more


class Chunk(NamedTuple):
    """Batches along the first axis. Only the first `steps` are filled."""

    numbers: Array
    distinct: Array
    which: Array
    labels: Array
    weights: Array
    steps: Array


def steps_in_a_round(settings: TrainingSettings, rows: int, encoder: Encoder) -> int:
    if (
        settings.local_steps or settings.privacy.epsilon
    ):  # a private step count must not depend on the rows
        return settings.local_steps or 1
    if settings.local_epochs:
        return settings.local_epochs * math.ceil(rows / settings.batch_size)
    return int(np.clip(encoder.site_rows**0.5 * 90 / settings.batch_size, 10, 1500))


def longest_update(
    settings: TrainingSettings, encoder: Encoder, number: int, weights: int
) -> float:
    """The length of a random walk of a mean site's steps in round `number`.

    Honest meters keep within it, so however odd their rows, the screen never leaves them out.
    """
    if not (settings.defence and settings.pattern.screened):
        return math.inf
    steps = steps_in_a_round(settings, math.ceil(encoder.site_rows), encoder)
    return StepRule.of(settings, number).rate * math.sqrt(steps * weights)


def shuffled(rows: int, steps: int, batch_size: int, random: Random) -> Iterator[Array]:
    """Tables of (steps, batch) row numbers, epoch after epoch; -1 pads an epoch's last batch."""
    per_epoch = math.ceil(rows / batch_size)
    at_once = per_epoch * max(1, SHUFFLED_AT_ONCE // (per_epoch * batch_size))
    for start in range(0, steps, at_once):
        count = min(at_once, steps - start)
        order = np.full((math.ceil(count / per_epoch), per_epoch * batch_size), -1)
        in_order = np.broadcast_to(np.arange(rows), (len(order), rows))
        order[:, :rows] = random.permuted(in_order, axis=1)
        yield order.reshape(-1, batch_size)[:count]


def chunks(weighting: Weighting, order: Array, *, per_row: bool = False) -> Iterator[Chunk]:
    """The batches in `order`. A batch's loss is its rows' mean, or with `per_row` their sum."""
    batch_size = order.shape[1]
    capacity = max(1, CHUNK_ROWS // batch_size)
    for start in range(0, len(order), capacity):
        part = order[start : start + capacity]
        real = part >= 0
        part = np.where(real, part, part[:, :1])
        shares = real if per_row else real / real.sum(axis=1, keepdims=True)
        distinct, which = (_own_codes if per_row else _distinct_codes)(weighting.rows, part)
        weights = weighting.weights.take(part, axis=0) * shares[..., None].astype(np.float32)
        filled = [
            weighting.rows.numbers.take(part, axis=0),
            distinct,
            which,
            weighting.rows.labels[part],
            weights,
        ]
        padded = [_padded(values, capacity) for values in filled]
        yield Chunk._make([*padded, np.array(len(part), np.int32)])


def _distinct_codes(rows: Encoded, batches: Array) -> tuple[Array, Array]:
    """Rows with the same categories share their codes, if that halves a batch's."""
    steps, batch_size = batches.shape
    table, ids = rows.distinct
    present = np.zeros((steps, len(table)), bool)
    step = np.arange(steps)[:, None]
    present[step, ids[batches]] = True
    slots = present.cumsum(axis=1, dtype=np.int32) - 1
    if slots[:, -1].max() < batch_size // 2:
        distinct = np.zeros((steps, batch_size // 2, table.shape[1]), np.int32)
        at_step, at_id = present.nonzero()
        distinct[at_step, slots[at_step, at_id]] = table[at_id]
        return distinct, slots[step, ids[batches]]
    return _own_codes(rows, batches)


def _own_codes(rows: Encoded, batches: Array) -> tuple[Array, Array]:
    steps, batch_size = batches.shape
    return rows.codes[batches], np.tile(np.arange(batch_size, dtype=np.int32), (steps, 1))


def _padded(values: Array, capacity: int) -> Array:
    if len(values) == capacity:
        return values
    padded = np.empty((capacity, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded
