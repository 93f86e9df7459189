"""Detection over time on public data: `gridids run own-data --data PATH` with no other flag.

GRIDIDS_DATA must hold batadal/, goose/, westermo/, iec104/, nsl-kdd/ and msu-ornl/, as
docs/figures.md describes. --development scores only the parts that defaults were chosen on.
"""

import argparse
import csv
import gzip
import io
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import GRIDIDS, measure, scratch, show
from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.data.sets.catalogue import default_folder

type Figures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Trial:
    folder: Path
    seed: int
    engine: str
    development: bool

    def train(self, name: str, *arguments: object) -> Path:
        out = self.folder / name
        measure(
            GRIDIDS, "run", *arguments, "--seed", self.seed, "--engine", self.engine, "--out", out
        )
        return out

    def learn(self, name: str, data: Path, *arguments: object) -> Path:
        return self.train(name, "own-data", "--data", data, *arguments)

    def write(self, name: str, lines: list[str]) -> Path:
        (path := self.folder / name).write_text("".join(lines))
        return path


def evaluate(model: Path, data: Path, *arguments: object) -> dict:
    return json.loads(measure(GRIDIDS, "evaluate", model, data, "--json", *arguments).output)


def alerts(model: Path, data: Path) -> np.ndarray:
    scores = measure(GRIDIDS, "detect", model, data, "--format", "scores").output
    return pd.read_csv(io.StringIO(scores))["alert"].to_numpy(bool)


def runs(flags: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False]))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def batadal(trial: Trial) -> Figures:
    data = default_folder("batadal")
    scored = data / ("development.csv" if trial.development else "test.csv")
    raised = alerts(trial.learn("batadal", data / "normal.csv") / "model.gridids", scored)
    attacked = pd.read_csv(scored)["ATT_FLAG"].to_numpy() > 0
    attacks = [raised[run] for run in runs(attacked)]
    lateness = np.mean([own.argmax() / len(own) if own.any() else 1 for own in attacks])
    hourly = (raised[attacked].mean() + 1 - raised[~attacked].mean()) / 2
    yield "BATADAL: S", (1 - lateness + hourly) / 2
    yield f"BATADAL: caught, of {len(attacks)}", sum(own.any() for own in attacks)
    yield "BATADAL: false incidents", sum(not attacked[run].any() for run in runs(raised))


def goose(trial: Trial) -> Figures:
    data, scored = default_folder("goose"), trial.folder / "attacks"
    scored.mkdir()
    for place, file in enumerate(sorted((data / "attacks").iterdir())):
        if not trial.development or place % 4 in (0, 3):
            (scored / file.name).symlink_to(file)
    together = evaluate(trial.learn("goose", data / "normal") / "sites/0.gridids", scored)["events"]
    alone = trial.learn("alone", data / "normal/0.csv.gz") / "model.gridids"
    yield f"GOOSE: caught, of {len(together['attacks'])}", together["caught"]
    yield "GOOSE: false incidents", together["false_incidents"]
    yield (
        "GOOSE: false incidents, trained alone",
        evaluate(alone, scored)["events"]["false_incidents"],
    )


def westermo(trial: Trial) -> Figures:
    data = default_folder("westermo")
    later, listed = data / "later", data / "events.csv"
    if trial.development:  # the first half of the events, and the flows until then
        listed = trial.write("events.csv", listed.read_text().splitlines(True)[:24])
        end = pd.Timestamp(list(csv.DictReader(listed.open()))[-1]["end"]).timestamp() + 10
        (later := trial.folder / "later").mkdir()
        for file in (data / "later").iterdir():
            pd.read_csv(file, dtype=str).query(f"start.astype('float') < {end}").to_csv(
                later / file.name, index=False
            )
    sites = trial.learn("westermo", data / "normal") / "sites"
    events = evaluate(sites, later, "--events", listed)["events"]
    for name, wanted in (("attacks", False), ("misconfigurations", True)):
        delays = [
            a["delay"] for a in events["attacks"] if a["name"].startswith("misconf") == wanted
        ]
        yield f"Westermo: {name} caught, of {len(delays)}", len(delays) - delays.count(None)
    yield "Westermo: false incidents", events["false_incidents"]


def brno(trial: Trial) -> Figures:
    with gzip.open(default_folder("iec104") / "brno-normal.csv.gz", "rt") as file:
        header, *lines = file
    lines = lines[: len(lines) * 2 // 3] if trial.development else lines
    early, rest = lines[: len(lines) * 2 // 3], lines[len(lines) * 2 // 3 :]
    model = trial.learn("brno", trial.write("early.csv", [header, *early])) / "model.gridids"
    events = evaluate(model, trial.write("rest.csv", [header, *rest]))["events"]
    yield "Brno IEC 104: false incidents a day", events["false_incidents_a_day"]
    # One of the master's acknowledgements becomes a single command, of type 45.
    row = next(row for row in range(500, len(rest)) if ";2404;46;4;0x00000001" in rest[row])
    rest[row] = rest[row].partition(";46;4;")[0] + ";56;14;0x00000000;;45;1;6;0;65535\n"
    raised = alerts(model, trial.write("command.csv", [header, *rest]))
    yield "Brno IEC 104: a made-up command alerts", raised[row]


def kdd(trial: Trial) -> Figures:
    data = default_folder("nsl-kdd")
    lines = (data / nsl_kdd.TEST).read_text().splitlines(True)
    run = trial.train("kdd", "hfed-ids", "--split", "official", "--false-alarm-rate", 0.02)
    before = json.loads((run / "result.json").read_text())["test"]
    yield "KDDTest+, not calibrated: alert or not, %", 100 * before["alert_accuracy"]
    yield "KDDTest+, not calibrated: unseen attacks, %", 100 * before["unseen_attack_recall"]
    fifth, model = len(lines) // 5, trial.folder / "calibrated.gridids"
    normal = trial.write("normal.txt", [line for line in lines[:fifth] if ",normal," in line])
    measure(
        GRIDIDS,
        "calibrate",
        run / "model.gridids",
        normal,
        "--false-alarm-rate",
        0.03,
        "--out",
        model,
    )
    rest = lines[fifth : 2 * fifth if trial.development else None]
    raised, kinds = (
        alerts(model, trial.write("rest.txt", rest)),
        np.array([line.split(",")[41] for line in rest]),
    )
    seen = list({line.split(",")[41] for line in (data / nsl_kdd.TRAIN).open()})
    yield "KDDTest+, calibrated: false alarms, %", 100 * raised[kinds == "normal"].mean()
    yield "KDDTest+, calibrated: unseen attacks, %", 100 * raised[~np.isin(kinds, seen)].mean()


def msu(trial: Trial) -> Figures:
    data = default_folder("msu-ornl") / "data1-52-columns.csv"
    run = trial.learn("msu", data, "--split", "blocks", "--time", "rows")
    test = json.loads((run / "result.json").read_text())["test"]
    for name, key in (
        ("accuracy", "accuracy"),
        ("alert or not", "alert_accuracy"),
        ("the larger class", "majority_accuracy"),
    ):
        yield f"MSU-ORNL, blocks, with history: {name}, %", 100 * test[key]


def speed(trial: Trial, release: str) -> Figures:
    """Each release judges the same file with the model that it trained on the same records."""
    measure(GRIDIDS, "data", "generate", "demo-substation", "--out", trial.folder / "demo")
    sources = {
        "plant readings": (default_folder("batadal") / "normal.csv", "DATETIME", 3600, 300_000),
        "flows": (default_folder("westermo") / "normal/bottom.csv.gz", "start", 0.5, 300_000),
        "messages": (trial.folder / "demo/normal/north.csv", "time", 0.59, 1_000_000),
    }
    for name, (path, clock, step, count) in sources.items():
        frame = pd.read_csv(path, dtype=str).drop(columns=_OTHER_CLOCKS, errors="ignore")
        frame = frame.drop(columns=clock).iloc[np.arange(count) % len(frame)]
        frame.insert(0, "time", 1e9 + np.arange(count) * step)
        frame[:8000].to_csv(early := trial.folder / f"{name}.csv", index=False)
        frame.to_csv(file := trial.folder / "rows.csv", index=False)
        ours, theirs = trial.learn(name, early), trial.folder / f"{name}, before"
        measure(release, "run", "own-data", "--data", early, "--engine", "local", "--out", theirs)
        for form in ("ocsf", "scores"):
            seconds = [
                [
                    measure(
                        command,
                        "detect",
                        run / "model.gridids",
                        file,
                        "--format",
                        form,
                        keep_output=False,
                    ).seconds
                    for command, run in ((release, theirs), (GRIDIDS, ours))
                ]
                for _ in range(3)
            ]
            ratio = statistics.median(before / now for before, now in seconds)
            yield (
                f"`detect --format {form}`, {name}: rows a second, against the other release",
                ratio,
            )


_OTHER_CLOCKS = ["startDate", "endDate", "end", "startOffset", "endOffset", "ATT_FLAG"]
SETS: dict[str, Callable[[Trial], Figures]] = {
    part.__name__: part for part in (batadal, goose, westermo, brno, kdd, msu)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--engine", default="local")
    parser.add_argument("--development", action="store_true")
    parser.add_argument(
        "--release", help="another release's gridids command, to time detect against"
    )
    options = parser.parse_args()
    figures: dict[str, list[float]] = {}
    parts = [(SETS[name], seed) for name in options.only for seed in range(options.seeds)]
    parts += [(lambda trial: speed(trial, options.release), 0)] * bool(options.release)
    for part, seed in parts:
        with scratch() as folder:
            for name, value in part(Trial(folder, seed, options.engine, options.development)):
                figures.setdefault(name, []).append(float(value))
                print(f"seed {seed}: {name}: {value:.4g}", file=sys.stderr, flush=True)
    show(
        ["Figure", "Lowest", "Highest", "Seeds"],
        [[name, min(own), max(own), len(own)] for name, own in figures.items()],
    )


if __name__ == "__main__":
    main()
