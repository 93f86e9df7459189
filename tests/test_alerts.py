import json
import re
import subprocess
import time
from datetime import UTC, datetime

import jsonschema
import pandas as pd
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from gridids_flwr.detection.formats import csv_text
from tests.support import GRIDIDS, flows

HOSTILE = 'a|b=c\\d"\n<script>, dst=203.0.113.9'
START = datetime(2026, 3, 20, tzinfo=UTC).timestamp()


def floods(count):
    """From one source, ten seconds apart."""
    frame = flows(400, 6).query("Label == 'Flood'")[:count]
    return frame.assign(Timestamp=flows(count)["Timestamp"].to_numpy())


@pytest.fixture
def alerts(tmp_path, gridids, flow_run):
    def run(frame, form, *options):
        frame.to_csv(tmp_path / "new.csv", index=False)
        return gridids(
            "detect",
            flow_run / "run" / "model.gridids",
            tmp_path / "new.csv",
            "--format",
            form,
            *options,
        ).out.splitlines()

    return run


def test_findings_fit_the_ocsf_schema_and_repeats_fold(alerts):
    frame = floods(8).assign(**{"Flow ID": HOSTILE})
    first, second = map(json.loads, alerts(frame, "ocsf"))
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema("1.3.0")).get_class_schema("detection_finding")
    jsonschema.validate(first, schema)
    assert [
        (f["count"], f["time"] / 1000 - START, f["end_time"] / 1000 - START)
        for f in (first, second)
    ] == [(6, 0, 50), (2, 60, 70)]
    assert first["evidences"][0]["dst_endpoint"] == {"ip": "198.51.100.7", "port": 502}
    assert first["unmapped"]["record"]["id"] == HOSTILE and first["finding_info"]["types"] == [
        "Flood"
    ]
    assert len(first["unmapped"]["top_columns"]) == 3
    assert len(alerts(frame, "ocsf", "--window", 0)) == 8


def test_the_column_behind_an_anomaly_is_named_first(alerts):
    (line,) = alerts(flows(1, labels=("Benign",)).assign(**{"Flow Duration": 1e7}), "ocsf")
    assert json.loads(line)["unmapped"]["top_columns"][0] == "Flow Duration"


def test_eve_has_suricatas_fields(alerts):
    (event,) = map(json.loads, alerts(floods(3), "eve"))
    assert (event["timestamp"], event["event_type"]) == ("2026-03-20T00:00:00.000000+0000", "alert")
    assert (event["src_ip"], event["dest_port"], event["alert"]["metadata"]["count"]) == (
        "192.0.2.2",
        502,
        ["3"],
    )
    assert set(event["alert"]) == {
        "action",
        "gid",
        "signature_id",
        "rev",
        "signature",
        "category",
        "severity",
        "metadata",
    }


def test_a_row_cannot_forge_cef_fields(alerts):
    (line,) = alerts(floods(1).assign(**{"Flow ID": HOSTILE, "Src IP": "2001:db8::1"}), "cef")
    *header, extension = re.split(r"(?<!\\)\|", line, maxsplit=7)
    fields = dict(re.findall(r"(\w+)=((?:\\.|[^\\=])*?)(?= \w+=|$)", extension))
    assert header[0] == "CEF:0" and header[4] == "Flood"
    assert (fields["dst"], fields["c6a2"], fields["rt"]) == (
        "198.51.100.7",
        "2001:db8::1",
        f"{START * 1000:.0f}",
    )
    assert re.sub(r"\\(.)", lambda m: m[1].replace("n", "\n"), fields["cs2"]) == HOSTILE


def test_a_live_streams_first_alert_does_not_wait_for_its_window(flow_run):
    detect = subprocess.Popen(
        [GRIDIDS, "detect", flow_run / "run" / "model.gridids", "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    header, first, *repeats = floods(4).to_csv(index=False).splitlines(keepends=True)
    print(header + first, end="", file=detect.stdin, flush=True)
    assert json.loads(detect.stdout.readline())["count"] == 1
    assert json.loads(detect.communicate("".join(repeats), timeout=30)[0])["count"] == 3


def test_an_ambiguous_date_is_not_guessed(alerts):
    frame = floods(8)
    frame["Timestamp"] = frame["Timestamp"].str.replace("20/03", "04/03")
    began = time.time()
    first, second = map(json.loads, alerts(frame, "ocsf"))
    assert (first["count"], second["count"]) == (6, 2) and first["time"] / 1000 >= began - 1
    assert first["unmapped"]["record"]["time"] == "04/03/2026 12:00:00 AM"
    told = json.loads(alerts(frame, "ocsf", "--dates", "month-first")[0])
    assert told["time"] / 1000 == START + 14 * 86400
    # A row that raises no alert can tell, too.
    quiet = flows(1, labels=("Benign",))
    shown = map(json.loads, alerts(pd.concat([frame, quiet]), "ocsf"))
    assert min(alert["time"] for alert in shown) / 1000 == START - 16 * 86400


def test_alerts_a_day_are_not_set_from_ambiguous_dates(tmp_path, gridids, refused, flow_run):
    dates = ["01/03/2026 00:00", "05/03/2026 00:00"] * 200
    flows(400, labels=("Benign",)).assign(Timestamp=dates).to_csv(tmp_path / "good.csv")
    command = ["calibrate", flow_run / "run/model.gridids", tmp_path / "good.csv"]
    command += ["--alerts-per-day", 2, "--out", tmp_path / "model"]
    assert "--dates" in refused(*command)
    assert "100 normal rows a day" in refused(
        *command, "--dates", "day-first", "--alerts-per-day", 60
    )
    assert "at most 2 a day, from 400 rows" in gridids(*command, "--dates", "day-first").out


def test_a_spreadsheet_sees_text():
    assert list(map(csv_text, ["=1+1", "-", 'a,"b'])) == ["'=1+1", "-", '"a,""b"']
