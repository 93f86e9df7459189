"""The engine: the one loop over rounds, in a simulation and on a box."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gridids_flwr.errors import NoAnswerError, RunError
from gridids_flwr.exchange.messages import TrainedModel
from gridids_flwr.report.result import Round
from strategies.base import Federation

MOST_REFUSED_ROUNDS = 3  # running, by most of the sites


@dataclass(frozen=True)
class SavedRun:
    rounds: list[Round]
    strategy: bytes


class Host:
    """Where a run takes place. By default it keeps nothing, shows nothing and waits for nobody."""

    def load(self) -> SavedRun | None:
        return None

    def save(self, run: SavedRun) -> None:
        pass

    def score(self, record: Round) -> None:
        """Add to a round's record, before it is saved."""

    def show(self, record: Round) -> None:
        pass

    def is_enough(self, record: Round) -> bool:
        return False

    def wait(self, silence: NoAnswerError) -> None:
        """Return to have the step tried again."""
        raise silence


def train(federation: Federation, host: Host) -> tuple[TrainedModel, list[Round]]:
    """Take a run from wherever it stands to its model. Only the strategy's own work is timed."""
    if saved := host.load():
        federation.restore(saved.strategy)
    else:
        patiently(host, federation.start)
        host.save(saved := SavedRun([], federation.save()))
    for number in range(len(saved.rounds) + 1, federation.config.training.rounds + 1):
        record = patiently(host, partial(_round, federation, number, saved))
        _require_not_refused([*saved.rounds[1 - MOST_REFUSED_ROUNDS :], record], federation)
        host.score(record)
        host.save(saved := SavedRun([*saved.rounds, record], federation.save()))
        host.show(record)
        if host.is_enough(record):
            break
    _require_trained(saved.rounds)
    return patiently(host, federation.finish), saved.rounds


def patiently[T](host: Host, step: Callable[[], T]) -> T:
    while True:
        try:
            return step()
        except NoAnswerError as silence:
            host.wait(silence)


def _round(federation: Federation, number: int, before: SavedRun) -> Round:
    began = time.perf_counter()
    try:
        record = federation.train_round(number)
    except NoAnswerError:
        federation.restore(before.strategy)  # a round is not spent on silence
        raise
    record.train_seconds = time.perf_counter() - began
    return record


def _require_not_refused(latest: list[Round], federation: Federation) -> None:
    """Going on would use the rounds up, and end in a model that has hardly been trained."""
    sites = federation.config.federation.learners
    refused = [record for record in latest if not record.sites and 2 * len(record.rejected) > sites]
    if len(refused) == MOST_REFUSED_ROUNDS:
        raise RunError(
            f"no site's update could be used in rounds {latest[0].round} to {latest[-1].round}"
            + _first_reason(latest)
        )


def _require_trained(history: list[Round]) -> None:
    if not any(record.sites for record in history):
        raise RunError(f"no site's update could be used in any round{_first_reason(history)}")


def _first_reason(rounds: list[Round]) -> str:
    return next((f": {why}" for record in rounds for why in record.rejected.values()), "")
