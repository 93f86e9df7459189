import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler
from socketserver import TCPServer

import numpy as np
import pytest

from gridids_flwr.arrays import seeded
from gridids_flwr.data.sets import demo_pmu, download
from gridids_flwr.data.splitting import corpus, splits
from gridids_flwr.errors import RunError
from tests.support import configured, flows, free_ports, simulated


def test_blocks_are_runs_of_consecutive_rows_in_every_class():
    labels = np.repeat([0, 1], [2500, 100])
    held = splits.blocks(labels, 0.2, seeded(0, "test"))
    assert (held[:2500].sum(), held[2500:].sum()) == (500, 20)
    assert np.abs(np.diff(held.astype(int))).sum() <= 2 * (4 + 2)


def test_partitions_deal_every_row_once_and_dirichlet_skews():
    def normal_shares(**keys):
        source = corpus.load((config := configured(**keys)).data, config.split)
        sites = [source.training_rows(site) for site in range(6)]
        assert sum(map(len, sites)) == 900 and min(map(len, sites)) > 0
        return [rows.labels.to_pylist().count("normal") / len(rows) for rows in sites]

    assert np.ptp(normal_shares()) < 0.2 < 0.6 < np.ptp(normal_shares(alpha=0.1))


def test_a_site_column_names_the_sites(tmp_path, refused):
    flows().assign(Station=["north", "south 2", "south 10"] * 200).to_csv(
        tmp_path / "all.csv", index=False
    )
    config = configured(
        preset="own-data", data=tmp_path / "all.csv", site_column="station", sites="", site_rows=""
    )
    assert corpus.load(config.data, config.split).site_names == ["north", "south 2", "south 10"]
    assert "more than the 480 training rows" in refused(
        "run", "own-data", "--data", tmp_path / "all.csv", "--sites", 500
    )


@pytest.mark.parametrize(
    ("suffix", "names", "split"),
    [(".csv", ("Natural", "Attack", "NoEvents"), "rows"), (".arff", ("1", "23", "41"), "files")],
)
def test_fifteen_generated_files_in_the_msu_ornl_layout(tmp_path, suffix, names, split):
    for number in range(1, 16):
        rows = demo_pmu.generate(50, seeded(number, "file"))
        frame = rows.table.to_pandas()
        frame["marker"] = [
            names[("natural", "attack", "no-events").index(label)]
            for label in rows.labels.to_pylist()
        ]
        arff = (
            "@relation r\n" + "".join(f"@attribute {name} numeric\n" for name in frame) + "@data\n"
        )
        (tmp_path / f"data{number}{suffix}").write_text(
            arff + frame.to_csv(index=False, header=False)
            if suffix == ".arff"
            else frame.to_csv(index=False)
        )
    result = simulated(preset="gossip-paper", data=tmp_path, split=split, sites=3, site_rows="")
    assert len(result.test.classes) == {".csv": 3, ".arff": 37}[suffix]
    assert len(result.test.files) == {"rows": 15, "files": 3}[split]
    assert result.test.mean_file_accuracy == pytest.approx(
        np.mean(list(result.test.files.values()))
    )


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "served").mkdir()
    with TCPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", tmp_path / "served"
        server.shutdown()


def test_downloads_are_checked_and_not_repeated(tmp_path, mirror):
    address, served = mirror
    (served / "a b+.txt").write_bytes(b"hello\n")
    files = [
        download.Download("one.txt", "a b+.txt", hashlib.sha256(b"hello\n").hexdigest()),
        download.Download(
            "in/two.txt", "a b+.txt", "ce013625030ba8dba906f756967f9e9ca394464a"
        ),  # git hash-object
    ]
    assert [download.fetch(address, files, tmp_path / "data") for _ in range(2)] == [2, 0]
    (served / "a b+.txt").write_bytes(b"other\n")
    with pytest.raises(RunError, match="checksum"):
        download.fetch(address, files, tmp_path / "new")
    assert not list((tmp_path / "new").iterdir())


def test_offline_the_error_says_where_the_files_go(tmp_path, gridids, monkeypatch):
    monkeypatch.setenv("GRIDIDS_DATA", str(tmp_path))
    outcome = gridids(
        "data", "fetch", "nsl-kdd", "--mirror", f"http://127.0.0.1:{free_ports(1)[0]}"
    )
    assert outcome.status == 1 and str(tmp_path / "nsl-kdd" / "KDDTrain+.txt") in outcome.err


def test_the_real_files_pass_the_catalogues_checksums(
    tmp_path, gridids, monkeypatch, mirror, real_data
):
    address, served = mirror
    for file in real_data("nsl-kdd").iterdir():
        (served / file.name).symlink_to(file)
    monkeypatch.setenv("GRIDIDS_DATA", str(tmp_path))
    assert "2 downloaded" in gridids("data", "fetch", "nsl-kdd", "--mirror", address).out


def test_data_check_exposes_a_leak_and_keeps_the_column(tmp_path, gridids):
    frame = flows(2000)
    frame.assign(Verdict=frame["Label"].str.len()).drop(
        columns=["Dst Port", "Tot Fwd Pkts", "Flow Byts/s"]
    ).to_csv(tmp_path / "t.csv")
    out = gridids("data", "check", tmp_path / "t.csv").out
    assert "Best single column: Verdict, accuracy 100.0%" in out
    assert "identifier (row number): Unnamed: 0" in out and "(benign)" in out


def test_each_table_or_subfolder_is_one_site(tmp_path):
    flows(300).to_csv(tmp_path / "east.csv", index=False)
    for name in ("west", "notes"):
        (tmp_path / name).mkdir()
    for day in (2, 10):
        flows(100 * day, day).to_csv(tmp_path / f"west/day{day}.csv", index=False)
    (tmp_path / "notes/phones.csv").write_text("name,phone\nduty,100\n")
    config = configured(preset="own-data", data=tmp_path, sites="", site_rows="")
    source = corpus.load(config.data, config.split)
    assert (source.site_names, [file.rows for file in source.sources]) == (
        ["east.csv", "west"],
        [300, 1200],
    )
    assert source.rows.table["Flow ID"][300].as_py() == "flow-2-0"
