"""`gridids detect` against pandas and `model.predict`, whole commands, on copies of KDDTest+."""

import sys

from benchmarks.harness import GRIDIDS, measure, scratch, show
from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.data.sets.catalogue import default_folder


def main() -> None:
    test, rows = (default_folder("nsl-kdd") / nsl_kdd.TEST).read_bytes(), []
    with scratch() as folder:
        measure(
            GRIDIDS,
            "run",
            "hfed-ids",
            "--rounds",
            5,
            "--false-alarm-rate",
            0.02,
            "--engine",
            "local",
            "--out",
            folder / "run",
        )
        model, file = folder / "run" / "model.gridids", folder / "rows.csv"
        commands = {
            "pandas and predict": [sys.executable, "-m", "benchmarks.stock_detector", model, file]
        }
        commands |= {
            f"detect, {form}": [GRIDIDS, "detect", model, file, "--format", form]
            for form in ("ocsf", "scores")
        }
        for copies in (5, 50):
            file.write_bytes(test * copies)
            count = test.count(b"\n") * copies
            for name, command in commands.items():
                measured = measure(*command, keep_output=False, interval=0.1)
                rows.append(
                    [
                        f"{count:,}",
                        name,
                        count / measured.seconds,
                        measured.first_output_seconds,
                        measured.peak,
                    ]
                )
    show(["Rows", "Command", "Rows a second", "First alert, s", "Peak MB"], rows)


if __name__ == "__main__":
    main()
