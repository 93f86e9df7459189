"""A box's privacy ledger: the runs that it has booked, and how far each has gone.

It lies outside `state/`, so that losing or restoring a run's state never spends a round twice.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from clients import hosting
from gridids_flwr import stored
from gridids_flwr.files import write_atomically
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.roster import Box
from gridids_flwr.training import accounting
from gridids_flwr.training.accounting import Mechanism

LEDGER = "privacy.json"
_TERMS = ("epsilon", "delta", "sample-rate", "rounds", "local-steps")


@dataclass
class Booking:
    run: str
    epsilon: float  # at the ceiling's delta
    terms: dict[str, float | None] = field(default_factory=dict)  # the keys that set its price
    mechanism: Mechanism | None = None  # not known for a run that version 1 booked
    round: int = 0  # the last whose noised update was made


@dataclass(kw_only=True)
class Bookings:
    format: int = 2
    runs: list[Booking] = field(default_factory=list)

    @property
    def epsilon(self) -> float:
        """The runs' sum. Their deltas add up too, so it is never less than their composition."""
        known = [booking.mechanism for booking in self.runs if booking.mechanism]
        others = sum(booking.epsilon for booking in self.runs if not booking.mechanism)
        together = accounting.epsilon_spent(known, hosting.CEILING_DELTA) if known[1:] else 0
        return max(sum(booking.epsilon for booking in self.runs), together + others)


class Ledger:
    def __init__(self, box: Box, *, done: int, resumed: bool = False) -> None:
        """Book the whole run before anything is sent. A `resumed` one is at round `done`."""
        self._path = box.folder / LEDGER
        self._bookings = _load(self._path)
        config, ceiling = box.config, box.own.max_epsilon
        price = hosting.price(config, box.member.number)
        self._booking = Booking(box.roster.run, price)
        if price == math.inf:
            hosting.require_within(ceiling, price, "this box")
            if self._bookings.runs:  # out of `state/`, if version 1 left it there
                self._save()
        else:
            self._book(box, done, resumed=resumed)
        monitor.EPSILON.set(self._bookings.epsilon)

    def _book(self, box: Box, done: int, *, resumed: bool) -> None:
        keys, runs, new = box.config.as_keys(), self._bookings.runs, self._booking
        new.terms = {key: keys[key] for key in _TERMS}
        new.mechanism, new.round = box.config.privacy.mechanism()[0], done
        same_run = [booking for booking in runs if booking.run == new.run]
        if earlier := next((b for b in same_run if b.terms == new.terms), None):
            self._booking = earlier
        elif resumed and (unpriced := [b for b in same_run if not b.terms]):
            runs[runs.index(unpriced[-1])] = new  # version 1 booked it at the run's own delta
        else:
            runs.append(new)
        hosting.require_within(box.own.max_epsilon, self._bookings.epsilon, "this box")
        self._booking.round = max(self._booking.round, done)
        self._save()

    @property
    def round(self) -> int:
        return self._booking.round

    def spend(self, number: int) -> None:
        if self._booking.terms and number > self._booking.round:
            self._booking.round = number
            self._save()

    def _save(self) -> None:
        write_atomically(self._path, msgspec.json.format(msgspec.json.encode(self._bookings)))


def _from_1(entries: dict[str, Any]) -> dict[str, Any]:
    """It lay in `state/`, and had each run's name and time with its epsilon."""
    return {"runs": [{"run": k.partition(" at ")[0], "epsilon": v} for k, v in entries.items()]}


_FORMAT = stored.Format(Bookings, "privacy ledger", {1: _from_1})


def _load(path: Path) -> Bookings:
    places = path, path.parent / "state" / LEDGER
    return next((_FORMAT.load(place) for place in places if place.exists()), Bookings())
