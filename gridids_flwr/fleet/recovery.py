"""A cloud that has lost its state, or has an old one, carries on from what its children hold."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from flwr.serverapp import Grid

from gridids_flwr import wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import NoAnswerError, RunError
from gridids_flwr.exchange.codecs import FLOAT32
from gridids_flwr.exchange.messages import PROGRESS, Progress
from gridids_flwr.transport.grid import call


@dataclass(frozen=True)
class Recovered:
    round: int  # which began with this model
    encoder: Encoder
    weights: Array
    children: list[int]


def recover(children: Grid, done: int, state: Path) -> Recovered | None:
    """None if the cloud, with `done` rounds or -1 for no state, is not behind. Most of the children
    must hold the very same model, so that no one of them can plant its own."""
    asked = dict.fromkeys(sorted(children.get_node_ids()), done)
    answers = {
        n: a for n, a in call(children, PROGRESS, asked, Progress) if isinstance(a, Progress)
    }
    if not answers:
        raise NoAnswerError("no child has said how far it has come")
    ahead = Counter(progress for progress in answers.values() if progress.round > done + 1)
    if 2 * ahead.total() < len(answers):
        return None
    ((held, count),) = ahead.most_common(1)
    if 2 * count <= len(answers) or not held.weights:
        raise RunError(
            f"this cloud's state is lost or old: its children are at round {held.round}, and too "
            f"few hold the same model to go on from. Restore {state}, or provision with another "
            "`run` to train afresh"
        )
    holders = [child for child, progress in answers.items() if progress == held]
    weights = FLOAT32.decode(held.weights, len(held.weights) // 4)
    return Recovered(held.round, wire.unpack(Encoder, held.encoder), weights, holders)
