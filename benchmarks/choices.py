"""Each model and each strategy on the synthetic demo, at its usual size and at ten times that."""

import json
from pathlib import Path

from benchmarks.harness import GRIDIDS, measure, median_round, scratch, show
from gridids_flwr.models.settings import CLASSICAL, NETWORKS
from gridids_flwr.pattern import STRATEGIES

CHOICES = {"model": (*NETWORKS, *CLASSICAL), "strategy": (*STRATEGIES, "FedAvg")}
SITE_ROWS = (400, 4000)


def a_round(out: Path, key: str) -> dict[str, float]:
    """A scikit-learn model has one round, which is its whole fit."""
    results = [json.loads(path.read_text()) for path in out.glob("runs/*/result.json")]
    return {
        result["config"][key]: median_round(result)
        if result["rounds"][1:]
        else result["rounds"][0]["train_seconds"]
        for result in results
    }


def main() -> None:
    for key, values in CHOICES.items():
        seconds, peaks = [], []
        for rows in SITE_ROWS:
            keys = f"--site-rows {rows} --rounds 4 --seeds 1 --seed 7 --engine local".split()
            with scratch() as out:
                vary = f"{key}={','.join(values)}"
                peaks.append(measure(GRIDIDS, "compare", "--vary", vary, *keys, "--out", out).peak)
                seconds.append(a_round(out, key))
        show(
            [key, *(f"{rows:,} rows a site, s a round" for rows in SITE_ROWS)],
            [*([value, *(size[value] for size in seconds)] for value in values), ["MB", *peaks]],
        )


if __name__ == "__main__":
    main()
