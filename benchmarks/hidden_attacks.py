"""A detector trained with no labels, on NSL-KDD's normal rows with attacks hidden among them."""

import pandas as pd

from benchmarks.harness import scratch, show
from benchmarks.tables import nsl
from benchmarks.trials import tested
from gridids_flwr.data.sets import nsl_kdd


def main() -> None:
    frame, rows = nsl(10**6), []
    normal, attacks = frame.query("label == 'normal'"), frame.query("label != 'normal'")
    with scratch() as folder:
        nsl(10**6, nsl_kdd.TEST).to_parquet(folder / "test.parquet", index=False)
        for share in (0, 0.02, 0.05):
            mixed = pd.concat([normal, attacks[: round(len(normal) * share / (1 - share))]]).sample(
                frac=1, random_state=1
            )
            mixed.drop(columns="label").to_parquet(folder / "train.parquet", index=False)
            scores = tested(
                "own-data",
                data=folder / "train.parquet",
                test_data=folder / "test.parquet",
                false_alarm_rate=0.02,
                seed=1,
            )
            rows.append(
                [
                    f"{share:.0%}",
                    f"{scores.false_alarm_rate:.1%}",
                    f"{scores.attack_recall:.1%}",
                    f"{scores.alert_accuracy:.1%}",
                ]
            )
    show(
        ["Hidden attacks", "False alarms on KDDTest+", "Attack recall", "Accuracy, alert or not"],
        rows,
    )


if __name__ == "__main__":
    main()
