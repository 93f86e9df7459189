"""Detection over time through the commands, on the synthetic substation."""

import io
import json
import re
import subprocess

import jsonschema
import numpy as np
import pandas as pd
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

import simulations
from gridids_flwr.data.sets import demo_substation
from gridids_flwr.data.splitting import splits
from gridids_flwr.detection import Detector
from gridids_flwr.files import write_atomically
from tests.support import GRIDIDS, flows

QUICK = {"rounds": 3, "engine": "local"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("substation")
    for name, content in demo_substation.files(0):
        write_atomically(folder / name, content)
    keys = {"data": folder / "normal", "test_data": folder / "later", "out": folder / "run"}
    simulations.run("own-data", **keys, **QUICK)
    return folder


@pytest.fixture
def north(demo):
    return demo / "run/sites/north.gridids"


@pytest.fixture
def later(demo):
    return demo / "later/north.csv"


def test_a_run_counts_attacks_and_draws_them(demo):
    events = json.loads((demo / "run/result.json").read_text())["test"]["events"]
    assert [attack["name"] for attack in events["attacks"]] == list(demo_substation.ATTACKS)
    assert (events["caught"], events["false_incidents"]) == (8, 0)
    page = (demo / "run/report.html").read_text()
    assert all(f">{label}<" in page for label in ("score", "threshold", "attack", "alert"))
    shared = Detector.load(demo / "run/model.gridids").model
    assert shared.temporal.site is None
    assert "energy_kwh" not in shared.encoder.columns


def test_each_attack_is_one_incident_in_every_format(gridids, north, later):
    ocsf, eve, cef = (
        gridids("detect", north, later, "--format", form).out.splitlines()
        for form in ("ocsf", "eve", "cef")
    )
    findings = list(map(json.loads, ocsf))
    assert (
        len({finding["finding_info"]["uid"] for finding in findings}) == len(eve) == len(cef) == 8
    )
    spoofed, silenced = findings[1], findings[7]
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema("1.3.0")).get_class_schema("detection_finding")
    jsonschema.validate(spoofed, schema)
    assert 60 <= (spoofed["end_time"] - spoofed["start_time"]) / 1000 < 70
    assert {e["src_endpoint"]["ip"] for e in spoofed["evidences"]} == set(demo_substation.RELAYS)
    assert silenced["evidences"][0]["src_endpoint"]["ip"] == "10.0.0.13"
    reason = spoofed["unmapped"]["reasons"][0]
    assert re.fullmatch(r"\w+_a read [\d.]+; [\d.]+ was expected", reason)
    assert reason in json.loads(eve[1])["alert"]["metadata"]["reasons"]
    assert f"msg={reason}" in cef[1] and "cs5=10.0.0.11,10.0.0.12,10.0.0.13" in cef[1]


def test_the_command_and_python_agree_and_an_unreadable_row_is_no_history(
    tmp_path, gridids, north, later
):
    def scores(file):
        return pd.read_csv(io.StringIO(gridids("detect", north, file, "--format", "scores").out))

    printed = scores(later)["alert"].tolist()
    assert Detector.load(north).score(pd.read_csv(later))["alert"].tolist() == printed
    lines = later.read_text().splitlines(keepends=True)
    (tmp_path / "bad.csv").write_text("".join([*lines[:101], "garbage\n", *lines[101:]]))
    assert scores(tmp_path / "bad.csv")["alert"].tolist() == [*printed[:100], 1, *printed[100:]]


def test_a_live_incident_goes_out_at_once_and_is_updated_under_its_id(north, later):
    header, *lines = later.read_text().splitlines(keepends=True)
    first = next(row for row, line in enumerate(lines) if line.endswith("unknown writer\n"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([GRIDIDS, "detect", north, "-"], **pipes) as detect:
        print(header, *lines[first - 50 : first + 1], sep="", end="", file=detect.stdin, flush=True)
        opened = json.loads(detect.stdout.readline())
        updated = json.loads(detect.communicate("".join(lines[first + 1 : first + 50]), 30)[0])
    assert [(f["activity_id"], f["count"]) for f in (opened, updated)] == [(1, 1), (2, 3)]
    assert opened["finding_info"]["uid"] == updated["finding_info"]["uid"]


def test_evaluate_counts_by_an_events_file(tmp_path, gridids, refused, demo, north, later):
    listed = (demo / "events.csv").read_text().splitlines(keepends=True)
    (events := tmp_path / "events.csv").write_text("".join(listed[:-1]))
    command = ["evaluate", demo / "run/sites", demo / "later", "--events", events]
    counted = json.loads(gridids(*command, "--json").out)["events"]
    assert (counted["caught"], counted["attacks"][5]["name"]) == (7, "flood")
    assert counted["false_incidents"] >= 1  # the attack that is no longer listed
    assert counted["false_incidents_a_day"] == pytest.approx(
        24 * counted["false_incidents"], rel=0.01
    )
    for text, named in (
        ("from,to\n", "start,end,name"),
        ("start,end,name\nnoon,2026-03-02,x\n", "line 2: 'noon' is no ISO time"),
        ("start,end,name\n2020-01-01,2020-01-02,x\n", "no event falls within"),
    ):
        events.write_text(text)
        assert named in refused(*command)


def test_calibrate_fits_a_new_site_whose_period_holds_the_attacks(
    tmp_path, gridids, refused, demo, later
):
    frame = pd.read_csv(later, dtype=str).replace(r"^10\.0\.0\.", "10.9.9.", regex=True)
    frame.to_csv(labelled := tmp_path / "labelled.csv", index=False)
    frame.drop(columns="label").to_csv(period := tmp_path / "period.csv", index=False)
    command = ["calibrate", demo / "run/model.gridids", period, "--out", tmp_path / "east"]
    assert "look like attacks" in gridids(*command).err
    events = json.loads(gridids("evaluate", tmp_path / "east", labelled, "--json").out)["events"]
    assert (events["caught"], events["false_incidents"]) == (8, 0)
    frame[:70].to_csv(period, index=False)
    assert "at least 30 more" in refused(*command[:-1], tmp_path / "short")


def test_gossip_learns_the_models_that_a_cloud_does(tmp_path, demo, north):
    keys = {"data": demo / "normal", "test_data": demo / "later", "out": tmp_path / "run"}
    result = simulations.run("own-data", strategy="random-walk", **keys, **QUICK)
    assert (result.test.events.caught, result.test.events.false_incidents) == (8, 0)
    ours, theirs = (
        Detector.load(path).model.temporal.shared
        for path in (tmp_path / "run/sites/north.gridids", north)
    )
    np.testing.assert_allclose(ours.process.weights[0], theirs.process.weights[0], atol=1e-6)


def test_one_file_of_several_meters_is_split_by_time_and_carries_its_baseline(tmp_path, gridids):
    def meters(count, seed):
        random, rows = np.random.default_rng(seed), np.arange(count)
        kw = random.normal(40, 3, count)
        total = (rows % 3) * 1e5 + seed * 1e6 + pd.Series(kw / 4).groupby(rows % 3).cumsum()
        columns = {"when": rows // 3 * 900, "meter": rows % 3 + 501, "kw": kw, "register": total}
        return pd.DataFrame(columns).round(2)

    meters(1500, 0).to_csv(tmp_path / "rows.csv", index=False)
    keys = {
        "data": tmp_path / "rows.csv",
        "time": "when",
        "stream": "meter",
        "out": tmp_path / "run",
    }
    result = simulations.run("own-data", **keys, **QUICK, alerts_per_day=0.1)
    assert (result.test.split, result.over_time.kinds["register"]) == ("time", "running total")
    new = meters(150, 1)
    new.loc[(new["meter"] == 502) & (new.index > 90), "register"] -= 8
    new.to_csv(tmp_path / "new.csv", index=False)
    (finding,) = map(
        json.loads,
        gridids("detect", tmp_path / "run/model.gridids", tmp_path / "new.csv").out.splitlines(),
    )
    assert (finding["unmapped"]["row"], finding["evidences"][0]["src_endpoint"]) == (
        92,
        {"name": "502"},
    )
    assert "the step in register was" in finding["finding_info"]["desc"]


def test_the_latest_rows_are_held_out_unless_that_loses_a_class():
    held = splits.latest(np.array([5, 1, 9, np.nan, 2, 3, 4, 0]), 0.25)
    assert np.flatnonzero(held).tolist() == [2, 3]
    last = np.arange(10) >= 8
    assert splits.loses_a_class(np.array([0] * 8 + [1] * 2), last)
    assert not splits.loses_a_class(np.array([0, 0, 1] * 3 + [0]), last)


def test_a_sites_common_service_does_not_use_up_its_false_alarms(tmp_path, gridids, flow_run):
    def traffic(seed):
        frame = flows(2000, seed, ("Benign",))
        frame.loc[::5, ["State", "Idle Mean"]] = "REJ", 90.0
        return frame

    traffic(1).to_csv(tmp_path / "good.csv", index=False)
    command = ["calibrate", flow_run / "run/model.gridids", tmp_path / "good.csv"]
    gridids(*command, "--false-alarm-rate", 0.02, "--out", tmp_path / "model")
    detector = Detector.load(tmp_path / "model")
    assert detector.score(traffic(2))["alert"].mean() < 0.035
    odd = flows(200, 3, ("Benign",)).assign(**{"Idle Mean": 90.0})  # usual only beside that State
    assert detector.score(odd)["alert"].mean() > 0.9
