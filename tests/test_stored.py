"""What 0.1.0 stored opens whole. stored/0.1.0.zip has files that it wrote, from synthetic rows."""

import dataclasses
import json
import shutil
import zipfile

import msgspec
import pytest

import simulations
from gridids_flwr import stored
from gridids_flwr.config import DEFAULTS
from gridids_flwr.detection import Detector
from gridids_flwr.errors import InputError
from gridids_flwr.fleet.roster import read_roster
from gridids_flwr.models.export import load_keras
from gridids_flwr.report.result import Result
from tests.fleets import fleet_of, on_free_ports
from tests.support import ROOT


@pytest.fixture
def released(tmp_path):
    zipfile.ZipFile(ROOT / "tests/stored/0.1.0.zip").extractall(tmp_path / "0.1.0")
    return tmp_path / "0.1.0"


def test_a_model_gives_its_old_verdicts_and_a_result_opens(released, gridids):
    model = released / "model/model.gridids"
    scores = gridids("detect", model, released / "model/rows.csv", "--format", "scores").out
    old = (released / "model/scores.csv").read_text()
    assert [line.split(",")[:3] for line in scores.split()] == [
        line.split(",")[:3] for line in old.split()
    ]
    assert load_keras(model).count_params() > 1000
    assert len(Result.load(released / "model/result.json").rounds) == 8


@pytest.mark.parametrize("case", ["hierarchical", "gossip", "flower", "private"])
def test_a_checkpoint_finishes_as_it_would_have(released, case):
    keys = json.loads((released / case / "keys.json").read_text())
    expected = Result.load(released / case / "finished.json")
    result = simulations.run(**keys, out=released / case, resume=True)
    assert result.rounds[:3] == expected.rounds[:3]
    assert [r.sites for r in result.rounds] == [r.sites for r in expected.rounds]
    assert not any(record.rejected for record in result.rounds)
    if case == "private":  # its noise is new, and its test rows are not
        assert [c.rows for c in result.test.classes.values()] == [
            c.rows for c in expected.test.classes.values()
        ]
    else:
        assert result.test.confusion == expected.test.confusion
        ours, theirs = (run.rounds[-1].consensus or 0 for run in (result, expected))
        assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize(
    ("case", "reporter"),
    [("gossip-fleet", "a"), pytest.param("hierarchy-fleet", "cloud", marks=pytest.mark.long)],
)
def test_a_half_trained_fleet_finishes_and_is_not_charged_again(released, tmp_path, case, reporter):
    with fleet_of(tmp_path, on_free_ports((released / case / "fleet.toml").read_text())) as fleet:
        for name in fleet.names:
            shutil.copytree(released / case / name / "state", fleet.folder / name / "state")
            old, new = (
                read_roster(top / name / "fleet.json") for top in (released / case, fleet.folder)
            )
            assert old.run == new.run
        fleet.start()
        fleet.finish()
    assert fleet.events(reporter, "round")[0]["round"] > 20
    rounds = fleet.result(reporter)["rounds"]
    assert len(rounds) == 40 and all(r["sites"] and not r["rejected"] for r in rounds[20:])
    assert all(Detector.load(fleet.folder / name / "model.gridids") for name in fleet.names)
    if case == "hierarchy-fleet":
        (booking,) = json.loads((fleet.folder / "a/privacy.json").read_text())["runs"]
        assert (booking["epsilon"], booking["round"]) == (8, 40)
    else:
        assert fleet.result("a")["test"]["accuracy"] > 0.85


def test_a_new_key_at_its_default_leaves_a_runs_name_alone(released, monkeypatch):
    roster = read_roster(released / "gossip-fleet/a/fleet.json")
    monkeypatch.setitem(DEFAULTS, "new-key", 5)
    names = [
        msgspec.structs.replace(roster, config=roster.config | {"new-key": n}).run for n in (5, 6)
    ]
    assert (released / f"gossip-fleet/a/state/{names[0]}.msgpack").exists() and names[0] != names[1]


def test_a_new_field_at_its_default_leaves_an_encoders_hash_alone(released):
    encoder = Detector.load(released / "model/model.gridids").encoder
    grown = dataclasses.make_dataclass(
        "Grown", [("new", int, 5)], bases=(type(encoder),), frozen=True
    )
    later = grown(
        **{field.name: getattr(encoder, field.name) for field in dataclasses.fields(encoder)}
    )
    assert later.hash == encoder.hash != dataclasses.replace(later, new=6).hash


@pytest.mark.parametrize(
    ("content", "named"),
    [(b'{"format": 2, "config": 7}', "has format 2.*upgrade"), (b'{"format": 1', "not a usable")],
)
def test_the_version_is_read_before_all_else(content, named):
    with pytest.raises(InputError, match=f"some file: .*{named}"):
        stored.Format(Result, "result").read(content, "some file")
