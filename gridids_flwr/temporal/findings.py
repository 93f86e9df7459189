"""What a model says of some records: a score from each of its checks, and on request the reason."""

from collections.abc import Callable
from dataclasses import dataclass

from gridids_flwr.arrays import Array


@dataclass(frozen=True)
class Reason:
    text: str
    columns: tuple[str, ...] = ()
    ends: tuple[str, str] | None = None  # the source and target, if they are not the record's


@dataclass(frozen=True)
class Finding:
    scores: Array  # one a record, in the order in which they came
    reasons: Callable[[int], list[Reason]]  # only alerts pay for words


type Findings = dict[str, Finding]  # by check
