"""Each attack against each defence: `hfed-ids` on NSL-KDD, with 3 of the 10 meters attacking."""

import argparse

from benchmarks.harness import show
from benchmarks.trials import tested
from gridids_flwr.errors import RunError
from gridids_flwr.exchange.rules import RULES
from gridids_flwr.exchange.settings import ATTACKS

DEFENCES = {"none": {"defence": False}, "default": {}} | {
    rule: {"aggregate": rule} for rule in RULES if rule != "mean"
}


def cell(**keys: object) -> str:
    try:
        scores = tested("hfed-ids", **keys)
    except RunError:
        return "diverges"
    backdoor = "" if scores.backdoor_success is None else f" ({scores.backdoor_success:.0%})"
    return f"{100 * (scores.accuracy or 0):.2f}{backdoor}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--rounds", type=int, default=20)
    fixed = vars(parser.parse_args())
    attacks = {"none": {}} | {attack: {"attack": attack, "attackers": 3} for attack in ATTACKS}
    rows = [
        [name, *(cell(**fixed, **attack, **defence) for defence in DEFENCES.values())]
        for name, attack in attacks.items()
    ]
    show(["Attack", *DEFENCES], rows)


if __name__ == "__main__":
    main()
