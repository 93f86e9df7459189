"""The presets' test scores, as means over seeds that no preset was tuned on."""

import argparse
from typing import Any

import numpy as np

from benchmarks.harness import show
from benchmarks.trials import trial
from gridids_flwr.data.sets.catalogue import default_folder
from gridids_flwr.report.result import Result

DATA = default_folder("nsl-kdd").parent
HFED = {"preset": "hfed-ids"}
FLIPPERS = HFED | {"attack": "sign-flip", "attackers": 3}
GOSSIP = {"preset": "gossip", "data": DATA / "msu-ornl/data1-52-columns.csv"}
GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "nsl-kdd": {
        "`hfed-ids`": HFED,
        "1 sign-flipper": FLIPPERS | {"attackers": 1},
        "3 sign-flippers, spread": FLIPPERS,
        "3 sign-flippers, spread, median": FLIPPERS | {"aggregate": "median"},
        "3 in one cluster, median": FLIPPERS | {"aggregate": "median", "placement": "cluster"},
        "Dirichlet 0.1": HFED | {"partition": "dirichlet", "alpha": 0.1},
        "`dropout=0.3`": HFED | {"dropout": 0.3},
        "`codec=sign`": HFED | {"codec": "sign"},
    },
    "gossip": {
        "`random-walk`": GOSSIP,
        "`epidemic`": GOSSIP | {"strategy": "epidemic"},
        "`random-walk`, Dirichlet 1.0": GOSSIP | {"partition": "dirichlet", "alpha": 1.0},
        "`random-walk`, 1 sign-flipper": GOSSIP | {"attack": "sign-flip", "attackers": 1},
    },
    "private": {
        "`gossip`, epsilon 3": {"preset": "gossip", "dataset": "nsl-kdd", "sites": 10, "epsilon": 3}
    },
    "alerts": {
        "NSL-KDD, official split": HFED | {"split": "official", "false_alarm_rate": 0.02},
        "IEC 104": {
            "preset": "own-data",
            "data": DATA / "iec104/train_180_cicflow.csv",
            "test_data": DATA / "iec104/test_180_cicflow.csv",
        },
    },
}
GROUPS["blocks"] = {name: keys | {"split": "blocks"} for name, keys in GROUPS["gossip"].items()}
SCORES = (
    "macro_f1",
    "worst_site_accuracy",
    "majority_accuracy",
    "alert_accuracy",
    "false_alarm_rate",
    "unseen_attack_recall",
)


def summary(results: list[Result]) -> list[str]:
    def percents(name: str) -> np.ndarray:
        return 100 * np.array([getattr(result.test, name) for result in results], float)

    accuracy = percents("accuracy")
    sent = np.mean([record.bytes.uplink for result in results for record in result.rounds])
    return [
        f"{accuracy.mean():.2f} ({accuracy.min():.2f} to {accuracy.max():.2f})",
        *(f"{percents(name).mean():.2f}".replace("nan", "-") for name in SCORES),
        f"{sent / 1000:,.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("--seed", type=int, default=1, help="The first")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    rows = [
        [name, *summary([trial(**keys, seed=options.seed + n) for n in range(options.seeds)])]
        for name, keys in GROUPS[options.group].items()
    ]
    show(["Case", "accuracy", *SCORES, "kB up a round"], rows)


if __name__ == "__main__":
    main()
