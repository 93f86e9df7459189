"""How records are held out and dealt to sites."""

from collections.abc import Iterator
from dataclasses import dataclass

from gridids_flwr.keys import Settings, key


@dataclass(frozen=True, kw_only=True)
class SplitSettings(Settings):
    split: str = key(
        "rows",
        "How test rows are held out",
        choices=("rows", "blocks", "time", "files", "official", "hash"),
    )
    split_by_time: bool = key(
        False, "Use split=time where times allow it; true for a table unless you set split"
    )
    test_share: float = key(0.2, "The share of rows held out for testing", within="[0, 1)")
    validation: float = key(0.0, "The share of training rows held out to tune on", within="[0, 1)")
    partition: str | None = key(
        None,
        "How rows are dealt to sites; if unset, by site column, a table's files, or iid",
        choices=("iid", "dirichlet", "files", "column"),
    )
    alpha: float = key(0.5, "Dirichlet concentration; lower is more skewed", within="(0, 1e6]")
    dataset: str
    sites: int
    seed: int
    time: str | None

    def conflicts(self) -> Iterator[str]:
        if self.split == "official" and self.dataset != "nsl-kdd":
            yield "split=official is for dataset=nsl-kdd; give other sets their test-data"
