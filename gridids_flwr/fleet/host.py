"""A box as the engine's host: it stores every round, logs it, and waits for others to come back."""

import time

from gridids_flwr.errors import NoAnswerError
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.store import Store
from gridids_flwr.report.result import Round
from strategies.engine import Host, SavedRun


class BoxHost(Host):
    def __init__(self, store: Store) -> None:
        self._store, self._waiting_for = store, ""

    def load(self) -> SavedRun | None:
        state = self._store.state
        return SavedRun(state.rounds, state.strategy) if state.strategy else None

    def save(self, run: SavedRun) -> None:
        self._store.state.rounds, self._store.state.strategy = run.rounds, run.strategy
        self._store.save()

    def skip_to(self, done: int, strategy: bytes, sites: list[int]) -> None:
        """Go on after round `done`. Of the rounds between, only that `sites` got there is known."""
        rounds = {record.round: record for record in self._store.state.rounds}
        whole = [
            rounds.get(n) or Round(round=n, sites=sites * (n == done)) for n in range(1, done + 1)
        ]
        self.save(SavedRun(whole, strategy))

    def show(self, record: Round) -> None:
        facts = {"distrusted": record.distrusted, "rejected": record.rejected}
        monitor.log_round(record.round, record.train_seconds, sites=len(record.sites), **facts)

    def wait(self, silence: NoAnswerError) -> None:
        if str(silence) != self._waiting_for:
            self._waiting_for = str(silence)
            monitor.log("waiting", reason=self._waiting_for)
        time.sleep(1)
