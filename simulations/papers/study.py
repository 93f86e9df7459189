"""What both reproductions share: finding runs by their keys, cells of three figures, verdicts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridids_flwr.presets import resolution
from gridids_flwr.report.result import Result, Scores
from simulations.batch import Batch
from simulations.grid import Cell

RECIPES = ("paper", "default")
THREE_FIGURES = (
    "Each cell: the paper's figure / ours by the paper's recipe / ours by the default recipe, "
    "in percent."
)
UNTESTED = "could not be tested here"
Claim = tuple[str, str, str]
Reader = Callable[[Scores], float | None]


def cell(names: dict[str, str], keys: Mapping[str, Any]) -> Cell:
    return Cell(names, [resolution.resolve(keys, strict=False)])


@dataclass(frozen=True)
class Study:
    batch: Batch

    def results(self, **names: str) -> list[Result]:
        return [
            run.result
            for run in self.batch.runs
            if run.result and names.items() <= run.cell.values.items()
        ]

    def mean(self, read: Reader, **names: str) -> float:
        """NaN where no such run finished."""
        values = [
            value for r in self.results(**names) if r.test and (value := read(r.test)) is not None
        ]
        return float(np.mean(values)) if values else np.nan

    def three_figures(self, published: str, read: Reader, **names: str) -> str:
        ours = [self.mean(read, recipe=recipe, **names) for recipe in RECIPES]
        return " / ".join(
            [published, *("-" if np.isnan(value) else f"{100 * value:.2f}" for value in ours)]
        )


def accuracy(scores: Scores) -> float | None:
    return scores.accuracy


def weighted(rate: str) -> Reader:
    return lambda scores: getattr(scores.weighted, rate, None)


def judge(
    claim: str,
    margin: float,
    evidence: str,
    *,
    untested: str = "A run that it needs did not finish.",
) -> Claim:
    """The claim holds if `margin` is above 0, so a tie is no lead. NaN: not measured."""
    if np.isnan(margin):
        return claim, UNTESTED, untested
    return claim, "holds" if margin > 0 else "does not hold", evidence
