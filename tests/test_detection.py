import io
import json
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simulations
from gridids_flwr.detection import Detector, profile
from gridids_flwr.errors import InputError
from gridids_flwr.models.export import load_keras
from tests.support import GRIDIDS, flows, process, wait_for
from tests.test_encoder import rows_of


@pytest.fixture
def model(flow_run):
    return flow_run / "run" / "model.gridids"


@pytest.fixture
def scores(gridids, tmp_path, model):
    def run(text, *options, model=model):
        (tmp_path / "new.csv").write_text(
            text if isinstance(text, str) else text.to_csv(index=False)
        )
        outcome = gridids("detect", model, tmp_path / "new.csv", "--format", "scores", *options)
        assert outcome.status == 0, outcome.err
        table = pd.read_csv(io.StringIO(outcome.out))
        table.attrs["warnings"] = outcome.err
        return table

    return run


def test_the_command_python_and_keras_agree(scores, model):
    frame, detector = flows(3000, seed=7), Detector.load(model)
    printed, scored = scores(frame), detector.score(frame.iloc[:, ::-1])
    assert list(printed) == ["row", "alert", "class", "confidence", "novelty"] and printed[
        "row"
    ].tolist() == list(range(1, 3001))
    rows = detector.encoder.encode(rows_of(frame))
    in_keras = np.array(detector.classes)[
        np.argmax(load_keras(model)([rows.numbers, rows.codes])["logits"], axis=1)
    ]
    assert printed["class"].tolist() == scored["class"].tolist() == in_keras.tolist()
    assert (printed["class"] == frame["Label"]).mean() > 0.99 and not printed.attrs["warnings"]


def test_detect_reads_standard_input_without_the_heavy_libraries(model):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from gridids_flwr.cli.main import main; main()",
        "detect",
        model,
        "-",
        "--format",
        "scores",
    ]
    done = subprocess.run(
        command, input=flows(50).to_csv(index=False), capture_output=True, text=True, check=True
    )
    assert len(done.stdout.splitlines()) == 51
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {
        "tensorflow",
        "keras",
        "flwr",
        "ray",
    }


def test_an_unreadable_row_alerts_and_the_stream_goes_on(scores):
    header, *lines = flows(40, labels=("Benign",)).to_csv(index=False).splitlines()
    lines[3], lines[5], lines[7] = "garbage", '"' + lines[5], lines[7].replace(",2404,", ",2404,x,")
    lines[9] = ",".join([*lines[9].split(",")[:6], "many", *lines[9].split(",")[7:]])
    lines[11] = "x" * 3_000_000
    lines[13] = lines[13].replace(",SF,", ",new,").replace(",S0,", ",new,")
    table = scores("\n".join([header, *lines]))
    unreadable = table[table["class"] == "unreadable"]
    assert (
        len(table) == 40
        and unreadable.index.tolist() == [3, 5, 7, 9, 11]
        and unreadable["alert"].all()
    )


def test_the_first_unreadable_rows_cause_is_named_and_a_row_of_totals_is_no_row(
    tmp_path, gridids, model
):
    frame = flows(6).astype(str)
    frame.loc[2:3, "Flow Byts/s"], frame.loc[5, "Flow ID"] = "4,590.3", "Total"
    frame.to_csv(tmp_path / "new.csv", index=False)
    outcome = gridids("detect", model, tmp_path / "new.csv", "--format", "scores")
    (warning,) = outcome.err.splitlines()
    assert "line 4, column 'Flow Byts/s': '4,590.3'" in warning
    assert len(outcome.out.splitlines()) == 1 + 5


def test_a_missing_column_is_refused_by_name(tmp_path, refused, model):
    flows().drop(columns="Idle Mean").to_csv(tmp_path / "new.csv")
    assert "new.csv: missing column 'Idle Mean'" in refused("detect", model, tmp_path / "new.csv")


def test_a_headerless_layout_is_read_by_position(tmp_path, gridids, scores, demo_run):
    gridids("data", "generate", "demo-meters", "--rows", 60, "--out", tmp_path / "rows.csv")
    frame, model = pd.read_csv(tmp_path / "rows.csv"), demo_run / "model.gridids"
    for layout in (frame.iloc[:, :41], frame, frame.assign(difficulty=21)):
        pd.testing.assert_frame_equal(
            scores(layout.to_csv(index=False, header=False), model=model),
            scores(frame, model=model),
        )


def test_novelty_catches_what_the_classifier_calls_benign(scores):
    odd = scores(flows(200, 5, ("Benign",)).assign(**{"Idle Mean": 5000}))
    assert (odd["class"] == "Benign").all() and odd["alert"].all()
    assert "drift" in odd.attrs["warnings"] and "Idle Mean" in odd.attrs["warnings"]


def test_the_combined_alert_meets_the_rate_on_paper():
    # Of 99 rows, 9 may alert at 10%: 4 by the classifier's decision, and the 5 most novel others.
    held_out = [(3, 10, 4), *((0, error_bin, 1) for error_bin in range(100, 195))]
    thresholds = profile.for_false_alarm_rate(profile.Profile(held_out, [], []), 0.1001)
    assert thresholds == profile.Thresholds(0, profile.ERROR_EDGES[189])
    assert (
        profile.for_false_alarm_rate(profile.Profile(held_out, [], []), 0.05).margin
        == profile.MARGIN_EDGES[3]
    )


def test_calibrate_fits_one_sites_period(tmp_path, gridids, refused, scores, model):
    period, later = (
        flows(4320, seed, ("Benign",)).assign(**{"Idle Mean": lambda f: f["Idle Mean"] + 9})
        for seed in (3, 4)
    )
    period.to_csv(tmp_path / "good.csv", index=False)
    assert scores(later)["alert"].mean() > 0.15
    # Half a day of rows, so 432 alerts a day is 5% of them.
    for name, option in (("a", ["--false-alarm-rate", 0.05]), ("b", ["--alerts-per-day", 432])):
        assert (
            gridids(
                "calibrate", model, tmp_path / "good.csv", "--out", tmp_path / name, *option
            ).status
            == 0
        )
        calibrated = scores(later, model=tmp_path / name)
        assert (
            0.025 < calibrated["alert"].mean() < 0.062
            and "drift" not in calibrated.attrs["warnings"]
        )
    assert scores(later, "--false-alarm-rate", 0.005, model=tmp_path / "a")["alert"].mean() < 0.01
    assert "exists" in refused("calibrate", model, tmp_path / "good.csv", "--out", model)


@pytest.mark.parametrize("hidden", [0, 0.05])
def test_without_labels_the_autoencoder_alone_detects(tmp_path, scores, hidden):
    attacks = flows(3000, 1).query("Label != 'Benign'")
    training = pd.concat([flows(4000, 2, ("Benign",)), attacks[: int(4000 * hidden)]]).sample(
        frac=1, random_state=0
    )
    training.drop(columns="Label").to_csv(tmp_path / "rows.csv", index=False)
    result = simulations.run(
        "own-data",
        data=tmp_path / "rows.csv",
        rounds=10,
        false_alarm_rate=0.02,
        engine="local",
        out=tmp_path / "run",
    )
    page = (tmp_path / "run" / "report.html").read_text()
    assert result.test.attack_recall is None and "recall is not measured" in page
    assert "<h2>Traffic" in page and "<h2>Learning" not in page
    model = tmp_path / "run" / "model.gridids"
    assert scores(attacks[300:], model=model)["alert"].mean() > 0.7
    assert scores(flows(2000, 3, ("Benign",)), model=model)["alert"].mean() < 0.04


def test_evaluate_gives_the_runs_own_score_on_held_out_rows(tmp_path, gridids, flow_run, model):
    own = json.loads((flow_run / "run" / "result.json").read_text())["test"]
    scored = json.loads(gridids("evaluate", model, flow_run / "sites", "--json").out)
    assert scored["held_out_only"] and all(
        scored[key] == own[key] for key in ("rows", "accuracy", "confusion", "false_alarm_rate")
    )
    flows(seed=8).to_csv(tmp_path / "new.csv")
    assert "600 test rows" in gridids("evaluate", model, tmp_path / "new.csv").out


def test_follow_goes_through_rotation_and_truncation(tmp_path, model):
    log, printed = tmp_path / "flows.csv", tmp_path / "printed"
    text = flows(10).to_csv(index=False)
    log.write_text(text[:-20])
    with printed.open("w") as out:
        following = subprocess.Popen(
            [GRIDIDS, "detect", model, log, "--follow", "--format", "scores"], stdout=out
        )

    def reaches(rows):
        wait_for(lambda: len(printed.read_text().splitlines()) == rows + 1, 30)

    try:
        reaches(9)
        log.rename(tmp_path / "old.csv")
        with (tmp_path / "old.csv").open("a") as old:
            old.write(text[-20:])
        log.write_text(flows(10).iloc[:, ::-1].to_csv(index=False))
        reaches(20)
        log.write_text(flows(15, 1).iloc[:, ::-1].to_csv(index=False, header=False))
        reaches(35)
    finally:
        following.send_signal(signal.SIGTERM)
    assert following.wait(30) == 0 and "unreadable" not in printed.read_text()


def rewritten(model, path, **changes):
    with (
        zipfile.ZipFile(model) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(
                name, changes.get(name.replace(".", "_"), lambda same: same)(source.read(name))
            )
    return path


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"manifest_json": lambda text: text.replace(b'"format":3', b'"format":4')}, "format 4"),
        ({"manifest_json": lambda _: b"[" * 100_000}, "not a usable"),
        ({"encoder_json": lambda text: text.replace(b"Idle", b"Idly")}, "encoder"),
        ({"model_tflite": lambda content: content[:999]}, "do not fit"),
        ({"model_keras": lambda _: bytes(200 << 20)}, "limit"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, refused, model, changes, named):
    assert named in refused("detect", rewritten(model, tmp_path / "bad", **changes), "-")


def test_a_foreign_file_is_refused_without_a_traceback(flow_run):
    done = process("detect", flow_run / "run" / "result.json", "-")
    assert done.returncode == 2 and done.stderr.count("\n") == 1


def test_any_damage_to_a_model_file_is_refused_or_harmless(tmp_path, model):
    intact, expected = model.read_bytes(), Detector.load(model).score(flows(5))

    @given(st.integers(-400, 400) | st.integers(0, len(intact) - 1), st.integers(1, 255))
    def check(at, flip):
        damaged = bytearray(intact)
        damaged[at] ^= flip
        (tmp_path / "bad").write_bytes(damaged)
        with suppress(InputError):
            pd.testing.assert_frame_equal(Detector.load(tmp_path / "bad").score(flows(5)), expected)

    check()
