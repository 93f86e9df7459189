"""The detecting commands read as training did. All rows are synthetic."""

import gzip
import io
import json
import os
import sys
import time
from datetime import UTC, datetime

import jsonschema
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

import simulations
from gridids_flwr.data.reading import reader
from gridids_flwr.detection import Detector, sources
from tests.support import flows, process


def in_bytes(write):
    def written(frame):
        write(frame, content := io.BytesIO())
        return content.getvalue()

    return written


def under(header, frame, **options):
    return (header + frame.to_csv(index=False, header=False, **options)).encode()


def arff(frame):
    attributes = "".join(f"@attribute '{name}' string\n" for name in frame)
    return under(f"@relation r\n{attributes}@data\n", frame.assign(Timestamp="?"), na_rep="?")


def long_form(frame):
    values = frame.drop(columns="Label").melt("Timestamp", var_name="Tag", ignore_index=False)
    return values.sort_index(kind="stable").to_csv(index=False).encode()


def reordered(frame):
    half = len(frame) // 2 + 1
    return (
        frame[:half].to_csv(index=False) + frame[half:].iloc[:, ::-1].to_csv(index=False)
    ).encode()


TEXT_FORMATS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "decimal commas": lambda frame: frame.to_csv(index=False, sep=";", decimal=",").encode(),
    "utf-16": lambda frame: frame.to_csv(index=False, sep="\t", na_rep="Bad").encode("utf-16"),
    "a second header": reordered,
    "zeek": lambda frame: under("\t".join(["#fields", *frame]) + "\n", frame, sep="\t", na_rep="-"),
    "json": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "arff": arff,
    "long form": long_form,
}
FORMATS = TEXT_FORMATS | {
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
    "parquet": in_bytes(pd.DataFrame.to_parquet),
    "xlsx": in_bytes(lambda frame, file: frame.to_excel(file, index=False)),
}


@pytest.fixture
def model(flow_run):
    return flow_run / "run" / "model.gridids"


@pytest.fixture
def command(gridids, tmp_path, model):
    def run(name, frame, *options, model=model):
        text = frame if isinstance(frame, str) else frame.to_csv(index=False)
        (tmp_path / "new.csv").write_text(text)
        outcome = gridids(name, model, tmp_path / "new.csv", *options)
        assert outcome.status == 0, outcome.err
        return outcome

    return run


@pytest.fixture
def findings(command):
    return lambda frame, *options: [
        json.loads(line) for line in command("detect", frame, *options).out.splitlines()
    ]


def floods(count):
    return flows(400, 6).query("Label == 'Flood'")[:count].assign(Timestamp="2026-03-20 14:00")


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), st.sampled_from([3, 40, 260]), st.integers(300, 9000), st.booleans())
def test_the_same_rows_get_the_same_verdicts(
    gridids, tmp_path, monkeypatch, model, form, seed, count, size, piped
):
    frame = flows(count, seed)
    frame.loc[1::7, "Idle Mean"] = np.nan
    expected = Detector.load(model).score(frame)
    (tmp_path / "rows").write_bytes(FORMATS[form](frame))
    with monkeypatch.context() as patch, (tmp_path / "rows").open() as file:
        for module in (reader, sources):
            patch.setattr(module, "PIECE_BYTES", size)
        patch.setattr(sys, "stdin", file)
        source = "-" if piped and form in TEXT_FORMATS else tmp_path / "rows"
        outcome = gridids("detect", model, source, "--format", "scores")
    printed = pd.read_csv(io.StringIO(outcome.out))
    assert printed["row"].tolist() == list(range(1, count + 1))
    for column in ("alert", "class"):
        assert printed[column].tolist() == expected[column].tolist()
    assert printed["novelty"].tolist() == pytest.approx(expected["novelty"].tolist(), abs=1e-4)


@pytest.mark.parametrize("form", ["csv", "json", "parquet", "xlsx"])
def test_the_detect_process_needs_no_pandas(tmp_path, gridids, model, form):
    (tmp_path / "rows").write_bytes(FORMATS[form](flows(20)))
    arguments = ["detect", model, tmp_path / "rows", "--format", "scores"]
    done = process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == gridids(*arguments).out and "pandas.core" not in done.stderr


def test_a_frame_of_text_or_in_long_form_scores_as_its_file(model):
    frame, detector = flows(30, 3), Detector.load(model)
    expected = detector.score(frame).to_numpy().tolist()
    for form, separator in (("decimal commas", ";"), ("long form", ",")):
        written = pd.read_csv(io.BytesIO(FORMATS[form](frame)), sep=separator, dtype=str)
        assert detector.score(written).to_numpy().tolist() == expected


def test_no_cell_that_the_model_does_not_use_ends_a_stream(command):
    frame = floods(3).assign(note=["ok", "1,234", "\0"], Timestamp=["", "7:" + "9" * 40, "1e999"])
    outcome = command("detect", frame.to_csv(index=False, sep="\t"), "--window", 0)
    assert [json.loads(line)["unmapped"]["class"] for line in outcome.out.splitlines()] == [
        "Flood"
    ] * 3


def test_rows_under_a_header_that_lacks_an_input_are_unreadable(command):
    parts = [floods(2), floods(2).drop(columns="Idle Mean"), floods(2)]
    outcome = command("detect", "".join(p.to_csv(index=False) for p in parts), "--format", "scores")
    classes = pd.read_csv(io.StringIO(outcome.out))["class"].tolist()
    assert classes == np.repeat(["Flood", "unreadable", "Flood"], 2).tolist()
    assert "lacks 'Idle Mean'" in outcome.err


def test_folding_hides_no_target_and_no_port(findings):
    frame = floods(12).assign(**{"Dst IP": [f"198.51.100.{n % 4}" for n in range(12)]})
    alerts = findings(frame)
    assert {a["evidences"][0]["dst_endpoint"]["ip"]: a["count"] for a in alerts} == {
        f"198.51.100.{n}": 3 for n in range(4)
    }
    (alert,) = findings(pd.concat([floods(1)] * 3).assign(**{"Dst Port": [21, 22, 23]}))
    assert alert["unmapped"]["ports"] == ["21", "22", "23"]


def test_mac_and_ip_addresses_each_have_their_field(command, findings):
    frame = floods(1).assign(**{"Dst IP": "01-0C-CD-01-00-01"})
    frame.insert(0, "src_mac", "02:00:00:00:00:0A")
    (finding,) = findings(frame)
    source, target = finding["evidences"][0].values()
    assert (source["ip"], source["mac"]) == ("192.0.2.2", "02:00:00:00:00:0a")
    assert "ip" not in target and target["mac"] == "01:0c:cd:01:00:01"
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema("1.3.0")).get_class_schema("detection_finding")
    jsonschema.validate(finding, schema)
    (event,) = findings(frame, "--format", "eve")
    assert (event["src_ip"], event["ether"]["src_mac"]) == ("192.0.2.2", source["mac"])
    assert "src=192.0.2.2 smac=02:00:00:00:00:0a" in command("detect", frame, "--format", "cef").out


def test_alerts_have_the_true_time_or_say_that_they_do_not(findings):
    frame = floods(3).drop(columns="Timestamp").assign(Time=["23:00:00", "23:59:50", "00:00:10"])
    began, undated = time.time(), findings(frame)
    assert [(a["count"], a["unmapped"]["time_of"]) for a in undated] == [
        (1, "reading"),
        (2, "reading"),
    ]
    assert (
        undated[0]["time"] / 1000 > began - 1
        and undated[0]["unmapped"]["record"]["time"] == "23:00:00"
    )
    dated = findings(
        frame.assign(Date=["2026-03-20"] * 2 + ["2026-03-21"]), "--zone", "Europe/Paris"
    )
    assert datetime.fromtimestamp(dated[0]["time"] / 1000, UTC) == datetime(
        2026, 3, 20, 22, tzinfo=UTC
    )
    assert [(a["count"], a["unmapped"]["time_of"]) for a in dated] == [(1, "record"), (2, "record")]


def test_evaluate_and_calibrate_read_labels_as_training_does(tmp_path, command):
    frame = flows(400, 9)
    benign, expected = (frame["Label"] == "Benign").sum(), command("evaluate", frame, "--json").out
    respelt = frame["Label"].replace({"Benign": "normal.", "Flood": "FL OOD"})
    other = frame.drop(columns="Label").assign(**{"Normal or attack": respelt})
    assert command("evaluate", other, "--json").out == expected
    assert f"from {benign} rows" in command("calibrate", other, "--out", tmp_path / "a").out
    coded = frame.drop(columns="Label").assign(code=respelt.replace("normal.", "ok"))
    assert command("evaluate", coded, "--json", "--label", "code", "--normal", "ok").out == expected
    unlabelled = frame.assign(Label="No label")
    assert json.loads(command("evaluate", unlabelled, "--json").out)["attack_recall"] is None
    assert "from 400 rows" in command("calibrate", unlabelled, "--out", tmp_path / "b").out


def test_a_historians_export_with_outages_and_few_labels(tmp_path, command):
    def export(count, seed):
        random = np.random.default_rng(seed)
        stamps = pd.date_range("2026-03-04", periods=count, freq="s").strftime("%d/%m/%Y %H:%M:%S")
        columns = {"kv": random.normal(11, 0.2, count), "amps": random.normal(150, 9, count)}
        return pd.DataFrame(
            {"Stamp": stamps, "Elapsed": np.arange(count) * 1.01 + seed * 1e4} | columns
        ).astype(str)

    frame = export(600, 0).assign(label=["Normal"] * 6 + [""] * 594)
    frame.loc[::6, "amps"] = "Kein Wert"
    frame.to_csv(tmp_path / "rows.csv", index=False)
    keys = {"data": tmp_path / "rows.csv", "dates": "day-first", "zone": "Europe/Berlin"}
    result = simulations.run("own-data", **keys, rounds=10, engine="local", out=tmp_path / "run")
    assert result.test.accuracy is None and "too few labels" in result.left_out["label"]
    assert result.notes == ["Gaps, read as missing values: amps 100 (Kein Wert 100)"]

    later, model = export(100, 1), tmp_path / "run" / "model.gridids"
    later.loc[:9, "amps"], later.loc[10, "amps"], later.loc[11, "amps"] = (
        "9000",
        "Kein Wert",
        "viel",
    )
    alerts = {
        alert["unmapped"]["row"]: alert
        for alert in map(json.loads, command("detect", later, model=model).out.splitlines())
    }
    assert alerts.keys() == {1, 12} and 10 <= alerts[1]["count"] < 20  # ten rows, one incident
    assert [row for row, a in alerts.items() if a["unmapped"]["class"] == "unreadable"] == [12]
    assert alerts[1]["time"] / 1000 == datetime(2026, 3, 3, 23, tzinfo=UTC).timestamp()
