"""Reading: each format at two sizes, and a clean CSV against another installation.

    python -m benchmarks.reading [OTHER_GRIDIDS]

All rows are synthetic flow records.
"""

import gzip
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from benchmarks.harness import GRIDIDS, measure, scratch, show

ROWS, TURNS = 100_000, 5
NUMBERS = ["duration", "orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts", "rate"]


def flows(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    attack = random.random(count) < 0.05
    columns = {
        "timestamp": pd.date_range("2026-03-20", periods=count, freq="s").astype(str),
        "src_ip": np.char.add("192.0.2.", random.integers(1, 50, count).astype(str)),
        "src_port": random.integers(40000, 60000, count),
        "dst_ip": "198.51.100.7",
        "dst_port": random.choice([502, 2404, 20000], count),
        "proto": random.choice(["tcp", "udp"], count),
    }
    columns |= {name: random.lognormal(3 + 2 * attack, 0.5).round(2) for name in NUMBERS}
    return pd.DataFrame(columns | {"label": np.where(attack, "flood", "normal")})


def _workbook(frame: pd.DataFrame, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (list(frame), *frame.itertuples(index=False)):
        sheet.append(row)
    book.save(path)


def _after(header: str, frame: pd.DataFrame, separator: str) -> str:
    return header + frame.to_csv(index=False, header=False, sep=separator)


def _arff(frame: pd.DataFrame, path: Path) -> None:
    kinds = [f"@attribute {n} {'numeric' if n in NUMBERS else 'string'}\n" for n in frame]
    stamps = frame["timestamp"].str.replace(" ", "T")
    path.write_text(
        _after(f"@relation r\n{''.join(kinds)}@data\n", frame.assign(timestamp=stamps), ",")
    )


def _long(frame: pd.DataFrame, path: Path) -> None:
    tags = frame.drop(columns=["src_ip", "src_port", "dst_ip"])[: len(frame) // 8]
    lines = tags.melt(["timestamp", "label"], var_name="tag")
    lines.sort_values("timestamp", kind="stable").to_csv(path, index=False)


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "CSV": lambda frame, path: frame.to_csv(path, index=False),
    "CSV, gzipped": lambda f, path: path.write_bytes(
        gzip.compress(f.to_csv(index=False).encode(), 1)
    ),
    "CSV, UTF-16": lambda frame, path: frame.to_csv(path, index=False, encoding="utf-16"),
    "CSV, decimal commas": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "Long form": _long,
    "Zeek": lambda f, path: path.write_text(_after("\t".join(["#fields", *f]) + "\n", f, "\t")),
    "ARFF": _arff,
    "JSON lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "Parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": _workbook,
}


def against(other: str, model: Path, file: Path) -> None:
    commands = {
        "data check": ["data", "check", file],
        "detect, scores": ["detect", model, file, "--format", "scores"],
        "detect, ocsf": ["detect", model, file],
    }
    rows = []
    for count in (ROWS, 10 * ROWS):
        flows(count).to_csv(file, index=False)
        for name, command in commands.items():
            turns = [
                [measure(side, *command, keep_output=False).seconds for side in (other, GRIDIDS)]
                for _ in range(TURNS)
            ]
            theirs, ours = map(statistics.median, zip(*turns, strict=True))
            rows.append([f"{count:,}", name, theirs, ours, ours / theirs])
    show(["Rows", "Command", "The other, s", "This one, s", "Ratio"], rows)


def by_format(model: Path, file: Path) -> None:
    rows = []
    for name, write in WRITERS.items():
        checks, detects = [], []
        counts = (ROWS // 10, ROWS) if name == "xlsx" else (ROWS, 10 * ROWS)
        for count in counts:
            write(flows(count), file)
            checks.append(measure(GRIDIDS, "data", "check", file, keep_output=False))
            detects.append(
                measure(GRIDIDS, "detect", model, file, keep_output=False, interval=0.05)
            )
        rows.append(
            [
                name,
                " and ".join(f"{count:,}" for count in counts),
                *(f"{few.seconds:.2f} and {many.seconds:.2f}" for few, many in (checks, detects)),
                " and ".join(f"{detect.peak:.0f}" for detect in detects),
            ]
        )
    show(["Format", "Lines", "data check, s", "detect, s", "detect, peak MB"], rows)


def main() -> None:
    other = sys.argv[1] if len(sys.argv) > 1 else None
    with scratch() as folder:
        file, model = folder / "rows.csv", folder / "run" / "model.gridids"
        flows(ROWS // 10).to_csv(file, index=False)
        training = ["own-data", "--data", file, "--engine", "local", "--rounds", 10]
        measure(other or GRIDIDS, "run", *training, "--out", model.parent)
        if other:
            against(other, model, file)
        else:
            by_format(model, file)


if __name__ == "__main__":
    main()
