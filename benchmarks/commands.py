"""Each command's time and peak memory, on synthetic rows of a usual size and of ten times that."""

import sys
from pathlib import Path

from benchmarks.harness import GRIDIDS, measure, scratch, show
from benchmarks.tables import by_rules
from tests.support import own_superlink

SCORE = (
    "import sys, pandas; from gridids_flwr.detection import Detector; "
    "Detector.load(sys.argv[1]).score(pandas.read_csv(sys.argv[2]))"
)
RUN = "import sys, simulations; simulations.run(site_rows=sys.argv[1], out=sys.argv[2])"


def flwr_run(folder: Path, keys: str) -> list[object]:
    """With a SuperLink of its own, whose start is timed too."""
    environment = [f"{name}={value}" for name, value in own_superlink(folder).items()]
    return ["env", *environment, "flwr", "run", ".", "--stream", "-c", keys]


def commands(folder: Path, rows: int) -> dict[str, list[object]]:
    by_rules(rows, seed=7).to_csv(data := folder / "rows.csv", index=False)
    model = folder / "run" / "model.gridids"
    return {
        "--help": [GRIDIDS, "--help"],
        "data check": [GRIDIDS, "data", "check", data],
        "run own-data": [GRIDIDS, "run", "own-data", "--data", data, "--out", folder / "run"],
        "run demo": [GRIDIDS, "run", "--site-rows", rows // 125, "--out", folder / "demo"],
        "simulations.run": [sys.executable, "-c", RUN, rows // 125, folder / "python"],
        "flwr run": flwr_run(folder, f'site-rows={rows // 125} out="{folder}/flower"'),
        "evaluate": [GRIDIDS, "evaluate", model, data],
        "calibrate": [GRIDIDS, "calibrate", model, data, "--out", folder / "calibrated"],
        "detect": [GRIDIDS, "detect", model, data],
        "Detector.score": [sys.executable, "-c", SCORE, model, data],
        "provision": [
            GRIDIDS,
            "provision",
            "docker/hierarchy-fleet.toml",
            "--out",
            folder / "fleet",
        ],
    }


def main() -> None:
    cells: dict[str, list[object]] = {}
    for rows in (50_000, 500_000):
        with scratch() as folder:
            for name, command in commands(folder, rows).items():
                measured = measure(
                    *command, keep_output=False, interval=0.05 if "run" not in name else 0.5
                )
                cells.setdefault(name, [name]).extend([measured.seconds, measured.peak])
    show(["Command", "50,000 rows, s", "MB", "500,000 rows, s", "MB"], list(cells.values()))


if __name__ == "__main__":
    main()
