"""A box's memory of which records it has held out, so that a change of its files mixes nothing."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gridids_flwr import stored, wire
from gridids_flwr.arrays import Array
from gridids_flwr.data.splitting import corpus, digests
from gridids_flwr.data.splitting.corpus import Holding
from gridids_flwr.files import write_atomically
from gridids_flwr.fleet import monitor


@dataclass(frozen=True)
class Draw:
    rows: Array  # their identities, in order
    held: Array


@dataclass
class Draws:
    format: int = 1
    files: list[str] = field(default_factory=list)  # their hashes
    by_purpose: dict[str, Draw] = field(default_factory=dict)


_FORMAT = stored.Format(Draws, "record of held-out rows", binary=True)


class Memory:
    def __init__(self, path: Path) -> None:
        self._path, self._draws = path, _FORMAT.load(path) if path.exists() else Draws()

    def recall(self, holding: Holding, dataset: str) -> Holding:
        """The same records, with each that was ever held out, or trained on, still so."""
        source = holding.corpus
        own = np.flatnonzero(
            np.broadcast_to(holding.site is None or source.owners == holding.site, len(source.use))
        )
        rows = _identities(corpus.row_digests(source.rows, dataset)[own])
        files, known = [file.sha256 for file in source.sources], self._draws.by_purpose.get("test")
        new = int(np.isin(rows, known.rows, invert=True).sum()) if known else 0
        if new or (known and files != self._draws.files):
            monitor.log("data-changed", rows=len(rows), new_rows=new)
        self._draws.files = files
        held = self.settle("test", rows, source.use[own] == corpus.TEST)
        use = source.use.copy()
        use[own] = np.where(held, corpus.TEST, corpus.TRAIN)
        return _Remembered(replace(source, use=use), holding.site, memory=self, rows=rows[~held])

    def settle(self, purpose: str, rows: Array, drawn: Array) -> Array:
        """The earlier draw for rows that had one, and `drawn` for the others."""
        earlier = self._draws.by_purpose.get(purpose, Draw(rows[:0], drawn[:0]))
        every, first = np.unique(np.r_[earlier.rows, rows], return_index=True)
        held = np.r_[earlier.held, drawn][first].astype(np.uint8)
        self._draws.by_purpose[purpose] = Draw(every, held)
        write_atomically(self._path, wire.pack(self._draws), secret=True)
        return np.asarray(held[np.searchsorted(every, rows)].astype(bool))


@dataclass(frozen=True, kw_only=True)
class _Remembered(Holding):
    memory: Memory
    rows: Array  # of its training records

    def kept_for_thresholds(self, drawn: Array) -> Array:
        return self.memory.settle("threshold", self.rows, drawn)


def _identities(of_cells: Array) -> Array:
    """Equal records are told apart by their order."""
    order = np.argsort(of_cells, kind="stable")
    repeats = np.empty(len(order), np.uint64)
    repeats[order] = np.arange(len(order)) - np.searchsorted(of_cells[order], of_cells[order])
    return digests.mixed(of_cells + repeats).view(np.int64)
