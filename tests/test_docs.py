"""The commands that the docs show, shortened where they are long."""

import json
import re
import shutil
import ssl
import subprocess
import sys
from http.client import HTTPSConnection

import pytest

from gridids_flwr.cli.main import build_command
from tests.support import BIN, ROOT, free_ports, marked, wait_for

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(script, folder, **variables):
    with marked(**variables) as (environment, _):
        subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=environment, check=True, timeout=600
        )


def test_the_tutorial(tmp_path):
    script = "".join(blocks("docs/tutorial.md", "sh")).replace(
        "--out trained", "--out trained --rounds 5 --engine local"
    )
    script = script.replace(":7400", f":{free_ports(1)[0]}").replace(
        "\nnodes.cloud", "\nkeys.rounds = 3\nnodes.cloud"
    )
    follow(script, tmp_path)
    incidents = (tmp_path / "alerts.json").read_text()
    shown = (ROOT / "docs/tutorial.md").read_text().split("reasons are:")[1].split("```")[1]
    assert len(incidents.splitlines()) == 8
    assert [reason in incidents for reason in shown.strip().splitlines()] == [True] * 3
    on_a_box = json.loads((tmp_path / "scores.json").read_text())["events"]
    assert (on_a_box["caught"], on_a_box["false_incidents"]) == (8, 0)
    subprocess.run(
        [sys.executable, "-c", *blocks("docs/tutorial.md", "python")], cwd=tmp_path, check=True
    )


@pytest.mark.long
def test_plug_ins_from_outside_the_checkout_on_ray(tmp_path, monkeypatch, capsys):
    plug_in, from_python = blocks("docs/comparing.md", "python")
    assert len(plug_in.splitlines()) < 40
    (tmp_path / "mine.py").write_text(plug_in)
    follow(
        blocks("docs/comparing.md", "sh")[1]
        .replace(" demo ", " demo --rounds 2 ")
        .replace("--seeds 2", "--seeds 1"),
        tmp_path,
    )
    assert len(list(tmp_path.glob("**/result.json"))) == 3
    monkeypatch.chdir(tmp_path)
    exec(from_python)
    assert float(capsys.readouterr().out.splitlines()[-1].split()[0]) > 0.8


def test_every_command_in_the_docs_parses():
    commands = [
        found
        for page in PAGES
        for found in re.findall(
            r"(?:^|`)gridids ([a-z][^`\n#<>|\\\[]*--[^`\n#<>|\\\[]*)",
            page.read_text(),
            re.MULTILINE,
        )
    ]
    assert len(commands) > 15
    for command in commands:
        if not re.search(r"\b(NAME|MODEL)\b|^detect --", command):
            parsed, words = build_command(), command.replace("'", "").split()
            while hasattr(parsed, "commands"):
                parsed = parsed.commands[words.pop(0)]
            parsed.make_context("gridids", words)


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            if heading:
                titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert heading in [title.lower().replace(" ", "-") for title in titles], (
                    page,
                    heading,
                )


@pytest.mark.long
@pytest.mark.parametrize(("example", "alerts"), [(0, "meter-alerts.json"), (1, "pmu-alerts.json")])
def test_the_deployment_how_to_word_for_word(tmp_path, example, alerts):
    (tmp_path / "docker").symlink_to(ROOT / "docker")
    follow(blocks("docs/deployment.md", "sh")[example], tmp_path)
    assert '"class_uid":2004' in (tmp_path / "fleet" / alerts).read_text()


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_flowers_route_word_for_word(tmp_path):
    with marked(APP=str(ROOT)) as (environment, _):
        steps = subprocess.Popen(
            ["bash", "-ec", "".join(blocks("docs/flower-deployment.md", "sh"))],
            cwd=tmp_path,
            env=environment,
        )
        wait_for((tmp_path / "node1.log").exists)
        proxy = HTTPSConnection(
            "127.0.0.1", 8443, context=ssl.create_default_context(cafile=tmp_path / "server.pem")
        )
        proxy.request("POST", "/v1/control/list-runs")
        assert proxy.getresponse().status == 403
        assert steps.wait(600) == 0
    assert '"rows": 800' in (tmp_path / "trained/result.json").read_text()


@pytest.mark.long
def test_the_wheel_is_complete_and_the_detector_installs_alone(tmp_path, demo_run):
    script = f"""
    pip wheel -q --no-deps --no-build-isolation -w wheels "{ROOT}"
    python -m venv edge
    edge/bin/pip install -q -c "{ROOT}/constraints.txt" -r "{ROOT}/docker/detector-requirements.txt"
    edge/bin/pip install -q --no-deps wheels/*.whl
    "{BIN}/gridids" data generate demo-meters --out rows.csv
    for command in detect evaluate "calibrate --out calibrated"; do
      edge/bin/gridids $command "{demo_run}/model.gridids" rows.csv > /dev/null
    done
    edge/bin/gridids run 2>&1 | grep -x "gridids: this command needs flwr.*"
    """
    follow(script, tmp_path)
    (packages,) = tmp_path.glob("edge/lib/*/site-packages")
    assert not (packages / "tensorflow").exists()
    assert (packages / "gridids_flwr/presets/demo.toml").exists() and (
        packages / "gridids_flwr/data/sets/downloads.toml"
    ).exists()
