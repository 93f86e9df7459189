import gc
import os
import re
import shutil
import signal
import subprocess

import pandas as pd
import pytest

import simulations
from gridids_flwr.models.settings import CLASSICAL
from gridids_flwr.report import statistics
from gridids_flwr.report.tables import Table
from tests.support import GRIDIDS, SMALL, flags, flows, simulated, wait_for

KEYS = flags({key: value for key, value in SMALL.items() if key != "preset"})
RULE = (
    "from helper import SCALE\n\ndef rule(updates, rows):\n    return SCALE * "
    "updates.mean(axis=0)\n\ndef broken(updates, rows):\n    return updates.maen()\n"
)


def test_only_what_is_missing_or_stale_runs_again(tmp_path, gridids, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(RULE)
    (tmp_path / "helper.py").write_text("SCALE = 1\n")
    command = ["compare", *KEYS, "--vary", "aggregate=mean,mine:rule,mine:broken", "--out", "out"]
    first = gridids(*command, "--seeds", 1)
    assert first.status == 1 and f"{tmp_path}/mine.py, line 7: AttributeError" in first.out
    assert pd.read_csv("out/runs.csv")["status"].tolist() == ["done", "done", "failed"]
    assert gridids(*command, "--seeds", 2).out.count("(kept)") == 2
    (tmp_path / "helper.py").write_text("SCALE = 2\n")
    assert (
        re.findall(r"\] (\S+), seed \d.*\(kept\)", gridids(*command, "--seeds", 2).out)
        == ["aggregate=mean"] * 2
    )
    assert (
        "±" in (tmp_path / "out/table.md").read_text()
        and r"$\pm$" in (tmp_path / "out/table.tex").read_text()
    )


@pytest.mark.parametrize(
    ("vary", "named"),
    [
        ("strategy=fedavg,epidemc", "'epidemic'"),
        ("edges=2,7", "with edges=7"),
        ("radius=1,2", "no meaning"),
        ("seed=1,2", "--seeds"),
        ("model=tae,absent:net", "absent"),
    ],
)
def test_a_bad_combination_is_refused_before_any_run(tmp_path, refused, vary, named):
    assert named in refused("compare", *KEYS, "--vary", vary, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_ctrl_c_keeps_the_finished_runs(tmp_path):
    run = subprocess.Popen(
        [
            GRIDIDS,
            "compare",
            *KEYS,
            "--vary",
            "strategy=hierarchical,fedavg",
            "--edges",
            "2",
            "--seeds",
            "30",
            "--out",
            tmp_path,
        ]
    )
    wait_for(lambda: len(list(tmp_path.glob("runs/*/result.json"))) > 1)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    assert set(pd.read_csv(tmp_path / "runs.csv")["status"]) == {"done", "not run"}


def test_a_finished_run_leaves_no_graph_behind():
    def graphs_after_a_run():
        simulated(rounds=1)
        gc.collect()
        return sum(type(thing).__name__ == "FuncGraph" for thing in gc.get_objects())

    assert graphs_after_a_run() >= graphs_after_a_run() > 0


def test_intervals_and_paired_differences_on_paper():
    assert statistics.half_interval([1, 2, 3]) == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert statistics.differ({0: 1.1, 1: 5.1, 2: 9.11}, {0: 1, 1: 5, 2: 9})
    assert not statistics.differ({0: 2, 1: 4, 2: 12}, {0: 1, 1: 5, 2: 9})


def test_tables_escape_their_text():
    table = Table(["a_b"], [["5% <x>|y"]])
    assert r"5% \<x\>\|y" in table.as_markdown() and r"5\% \textless{}x" in table.as_latex()


@pytest.mark.parametrize("model", CLASSICAL)
def test_each_pooled_baseline_beats_the_majority(model):
    test = simulated(model=model).test
    assert test.accuracy > test.majority_accuracy + 0.1


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1300, 380])
def test_the_report_fits_a_browser_and_keeps_labels_as_text(tmp_path, hostile_report, width):
    # A frame gives the page its width, and lets a script outside it take measurements.
    probe = (
        "const d = this.contentDocument; document.title = [d.documentElement.scrollWidth, "
        "d.querySelectorAll('svg').length, d.querySelectorAll('img,script').length]"
    )
    (tmp_path / "frame.html").write_text(
        f'<iframe src="{hostile_report.as_uri()}" width="{width}" onload="{probe}"></iframe>'
    )
    browser = [
        "chromium",
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    page = subprocess.run(
        [*browser, *["--no-sandbox"] * (os.geteuid() == 0), "--dump-dom", tmp_path / "frame.html"],
        capture_output=True,
        text=True,
        timeout=100,
    ).stdout
    widest, plots, injected = map(int, re.search("<title>(.*)</title>", page)[1].split(","))
    assert widest <= width and plots >= 5 and injected == 0


@pytest.fixture(scope="module")
def hostile_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    flows(1800, labels=("Benign", "<img src=x>", "$\\frac$</svg><script>")).to_csv(
        folder / "rows.csv", index=False
    )
    simulations.run(
        "own-data", data=folder / "rows.csv", rounds=2, engine="local", out=folder / "run"
    )
    return folder / "run" / "report.html"
