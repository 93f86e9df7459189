"""What a run prints: a live bar on a terminal, and otherwise a line now and then."""

import sys
import time
from types import TracebackType

from gridids_flwr.config import Config
from gridids_flwr.errors import printable
from gridids_flwr.report import words
from gridids_flwr.report.result import Result, Round

_SECONDS_BETWEEN_LINES = 2


class Progress:
    def __init__(self, config: Config, *, quiet: bool = False) -> None:
        self._config, self._quiet = config, quiet
        self._live = sys.stdout.isatty()
        self._first: tuple[int, float] | None = None
        self._printed = 0.0

    def __enter__(self) -> Progress:
        config = self._config
        data = config.data.dataset + (" (synthetic)" if config.data.synthetic else "")
        self._say(
            f"{config.model.model} by {config.pattern.strategy} "
            f"on {config.federation.sites} sites of {data}, into {config.run.out}"
        )
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._live and self._first:
            self._say("")

    def show(self, record: Round) -> None:
        now, total = time.monotonic(), self._config.training.rounds
        first_round, began = self._first = self._first or (record.round, now)
        for site, why in list(record.rejected.items())[:5]:
            self._say(f"round {record.round}: left out the update of site {site}: {why}")
        if not self._live and now - self._printed < _SECONDS_BETWEEN_LINES and record.round < total:
            return
        self._printed = now
        # The first round compiles, so it says little about the others.
        pace = (now - began) / (record.round - first_round) if record.round > first_round else None
        left = (
            "estimating time left"
            if pace is None
            else f"{pace * (total - record.round):.0f} s left"
        )
        line = f"round {record.round}/{total}  accuracy {words.percent(record.accuracy)}  {left}"
        filled = 24 * record.round // total
        self._say(
            f"\r[{'#' * filled:<24}] {line}\x1b[K" if self._live else line,
            end="" if self._live else "\n",
        )

    def conclude(self, result: Result) -> None:
        for line in (
            *words.verdict(result),
            *words.left_out(result.left_out),
            f"Wrote {self._config.run.out}",
        ):
            self._say(printable(line))

    def _say(self, line: str, end: str = "\n") -> None:
        if not self._quiet:
            print(line, end=end, flush=True)
