import subprocess
import sys

import pytest

from gridids_flwr.config import DEFAULTS, Config
from gridids_flwr.errors import InputError
from gridids_flwr.presets import resolution
from simulations import keys_table
from tests.support import ROOT


def test_the_user_beats_the_preset_which_beats_the_defaults():
    config = resolution.resolve({"preset": "hfed-ids-paper", "rounds": "7", "sites": ""})
    assert (config.training.rounds, config.training.local_epochs, config.federation.sites) == (
        7,
        10,
        DEFAULTS["sites"],
    )


def test_a_preset_file_builds_on_another_and_anchors_its_paths(tmp_path):
    (tmp_path / "mine.toml").write_bytes(
        b'\xef\xbb\xbfpreset = "own-data"\r\nData = "flows"\r\nignore = ["a", "b"]\r\n'
    )
    config = resolution.resolve({"preset": tmp_path / "mine.toml"})
    assert (config.data.dataset, config.data.data, config.columns.ignore) == (
        "table",
        str(tmp_path / "flows"),
        "a,b",
    )


def test_a_preset_that_builds_on_itself_is_refused(tmp_path, refused):
    (tmp_path / "loop.toml").write_text('preset = "loop.toml"')
    assert "deep" in refused("run", tmp_path / "loop.toml")


def test_a_key_without_meaning_is_refused_only_when_the_user_set_it(refused):
    assert (
        resolution.resolve(
            {"preset": "hfed-ids", "strategy": "random-walk"}
        ).aggregation.server_momentum
        == 0
    )
    assert "edges has no meaning for strategy=fedavg" in refused(
        "run", "--strategy", "fedavg", "--edges", 2
    )


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--round 3", "'--rounds'"),
        ("--strategy hierarchial", "'hierarchical'"),
        ("hfed-id", "'hfed-ids'"),
        ("--rounds 2.5", "rounds='2.5'"),
        ("--dropout nan", "dropout"),
        ("--sites 2 --edges 3", "edges=3 is more than sites=2"),
        ("--clusters 2,2 --sites 5", "clusters"),
        ("--attackers 10", "no honest"),
        ("--model svm --strategy fedavg", "central"),
        ("own-data --epsilon 1", "dataset=table"),
        ("hfed-ids-paper --epsilon 1", "encoder=min-max"),
        ("--epsilon 1 --false-alarm-rate 0.01", "threshold"),
        ("--aggregate trimmed-mean --options trimm=0.1", "'trim'"),
        ("own-data", "--data"),
    ],
)
def test_a_bad_option_gets_one_line_that_names_it(refused, arguments, named):
    assert named in refused("run", *arguments.split())


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"rounds": "7"}, "rounds='7'"),
        ({"sample-rate": 2}, "sample-rate=2"),
        ({"defence": None}, "defence=None"),
        ({"epsilon": 1, "false-alarm-rate": 0.1}, "cannot be kept"),
        ({"roundz": 1}, "'rounds'"),
    ],
)
def test_settings_are_checked_when_they_are_built(keys, named):
    with pytest.raises(InputError, match=named):
        Config.from_keys(keys)


def test_generated_files_are_in_step_with_config():
    for path, text in keys_table.generated(ROOT).items():
        assert path.read_text() == text, "run `make keys`"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--rounds", "x"], ["run", "--edges", "99"]]
)
def test_help_and_refusals_load_nothing_heavy(arguments):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from gridids_flwr.cli.main import main; main()",
        *arguments,
    ]
    loaded = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "typer" in loaded
    assert not loaded & {"tensorflow", "ray", "flwr", "pandas"}
