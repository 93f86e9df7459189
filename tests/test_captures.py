"""Captures through a real tshark, to records. Those made here are synthetic."""

import gc
import gzip
import os
import struct
import subprocess
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridids_flwr.data.reading.captures import capture, dissection, fields, packets
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.reader import Expected, read_blocks
from gridids_flwr.errors import InputError
from tests.captures import (
    Conversation,
    goose,
    iec104,
    modbus,
    needs_tshark,
    pcap,
    pmu_configuration,
    pmu_data,
    polling,
)
from tests.support import ROOT

pytestmark = needs_tshark


def frame_of(blocks):
    parts = [b.table.to_pandas().assign(frame=b.lines, broken=b.broken) for b in blocks if b]
    return pd.concat(parts, ignore_index=True)


def read(path, **decoding):
    own = Decoding.of(decoding.get("protocols"), decoding.get("ports"))
    return frame_of(read_blocks(path, Expected(decoding=own)))


@pytest.fixture
def decoded(tmp_path):
    def records(frames, **decoding):
        (tmp_path / "made.pcap").write_bytes(pcap(frames))
        return read(tmp_path / "made.pcap", **decoding)

    return records


def values(record):
    return record.filter(regex=r"\d$|magnitude|angle").dropna().to_dict()


def test_each_value_stays_with_its_own_message_in_a_frame_and_across_segments(decoded):
    line, station = Conversation(1, 2, 502, vlan=30), Conversation(1, 3, 2404)
    replies = modbus(1, 3, 11, counted=True) + modbus(2, 4, 21, 22, 23, counted=True, unit=2)
    floats = {4: struct.pack("<fB", 1.5, 0), 5: struct.pack("<fB", -2.5, 0)}
    records = decoded(
        [
            line.request(modbus(1, 3, 100, 1) + modbus(2, 4, 7, 3, unit=2)),
            line.reply(replies[:9]),
            line.reply(replies[9:]),
            station.reply(
                iec104(0, 1, 3, {9: b"\1"}) + b"\x68\4\1\0\2\0" + iec104(1, 13, 1, floats)
            ),
        ]
    )
    assert records["frame"].tolist() == [1, 1, 2, 3, 3, 4, 4, 4]
    assert records["channel"].tolist()[:5] == [
        "modbus unit 1",
        "modbus unit 2",
        "tcp",
        "modbus unit 1",
        "modbus unit 2",
    ]
    assert records["subject"].tolist()[:2] == ["1 from address 100", "3 from address 7"]
    assert records["function"].tolist()[5:] == ["single point", "acknowledge", "float value"]
    assert [values(record) for _, record in records[3:].iterrows()] == [
        {"holding register 100": 11},
        {"input register 7": 21, "input register 8": 22, "input register 9": 23},
        {"object 9": 1},
        {},
        {"object 4": 1.5, "object 5": -2.5},
    ]
    assert set(records["vlan"][:5]) == {"30"} and set(records["service port"][:5]) == {"502"}


def test_goose_under_a_tag_gives_its_counters_and_data(decoded):
    ((_, record),) = decoded([goose(b"relay", 300, 2, 1, 812.5, vlan=5)]).iterrows()
    assert (record["state number"], record["sequence number"], record["channel"]) == (
        300,
        2,
        "goose relay",
    )
    assert values(record) == {"relay boolean 1": 1, "relay float 1": 812.5}


def test_a_protocol_on_a_port_that_the_user_names(decoded):
    frames = [Conversation(1, 2, 5020).request(modbus(1, 6, 4, 77))]
    assert decoded(frames)["decoded"].tolist() == ["no"]
    assert values(decoded(frames, ports="Modbus=5020").iloc[0]) == {"holding register 4": 77}


def test_a_decoded_block_is_freed_without_the_collector(decoded):
    gc.collect()
    gc.disable()
    try:
        assert len(decoded([Conversation(1, 2, 502).request(modbus(1, 6, 4, 77))])) == 1
        assert not any(type(one) is fields.Fields for one in gc.get_objects())
    finally:
        gc.enable()


def test_a_users_table_adds_a_protocol(decoded, tmp_path):
    page = (ROOT / "docs/captures.md").read_text()
    (tmp_path / "mqtt.toml").write_text(page.partition("```toml\n")[2].partition("```")[0])
    publish = b"\x30\x08\0\4pump42"
    records = decoded(
        [Conversation(1, 2, 1883).request(publish * 2)], protocols=str(tmp_path / "mqtt.toml")
    )
    assert records[["function", "subject"]].values.tolist() == [["publish", "pump"]] * 2


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('message = "-Xlua_script:x"', "message"),
        ('message = "a"\nchannel = "{b c}"', "not the name of a Wireshark field"),
        ('message = "a"\npreferences = ["nameres.network_name:TRUE"]', "preferences"),
        ('message = "a"\nchannel = "{a:codes}"', "names.codes"),
    ],
)
def test_a_bad_table_is_refused_by_name(tmp_path, line, named):
    (tmp_path / "bad.toml").write_text(f'name = "x"\nfilter = "x"\n{line}')
    with pytest.raises(InputError, match=f"bad.toml: .*{named}"):
        Decoding.of(str(tmp_path), None)


def test_every_container_and_a_rotated_folder_give_the_same_records(tmp_path):
    timed = polling(30)
    (whole := tmp_path / "-w; $(x).pcap").write_bytes(pcap(timed))
    (folder := tmp_path / "rotated").mkdir()
    # Each cut parts a request from its reply, and the names are in the wrong order.
    for name, part in (("c", timed[:21]), ("b.1", timed[21:41]), ("a.pcap.gz", timed[41:])):
        (folder / name).write_bytes(gzip.compress(pcap(part)) if "gz" in name else pcap(part))
    subprocess.run(["editcap", "-F", "pcapng", whole, tmp_path / "whole.ng"], check=True)
    (tmp_path / "ng").mkdir()
    subprocess.run(
        ["editcap", "-F", "pcapng", "-c", "21", whole, tmp_path / "ng/x.pcapng"], check=True
    )
    expected = read(whole)
    assert expected["holding register 10"].count() == 30
    for other in (folder, tmp_path / "whole.ng", tmp_path / "ng"):
        pd.testing.assert_frame_equal(read(other), expected)


@given(st.lists(st.binary(max_size=40), max_size=8), st.integers(1, 60), st.integers(0, 15))
def test_packets_come_out_whole_however_the_bytes_are_cut(frames, size, lost):
    content, notes = pcap([*frames, b"last"]), []
    content = content[: len(content) - lost]
    pieces = (content[start : start + size] for start in range(0, len(content), size))
    found = [
        record[16:] for batch in packets.split(pieces, notes.append) for record in batch.records
    ]
    assert (found, bool(notes)) == ([*frames, *[b"last"] * (not lost)], bool(lost))


def pmu_stream(count):
    line, configuration = Conversation(1, 2, 4712), pmu_configuration()
    frames = [line.reply(configuration[:30]), line.reply(configuration[30:])]
    content = pcap([*frames, *(line.reply(pmu_data(1000 + n, 30)) for n in range(count))])
    return [content[start : start + 2000] for start in range(0, len(content), 2000)]


def test_a_new_tshark_still_knows_a_pmus_configuration(monkeypatch):
    monkeypatch.setattr(dissection, "PACKETS_A_PROCESS", 40)
    monkeypatch.setattr(dissection, "SHOWN_AGAIN", 4)
    records = frame_of(capture.of_pipe(pmu_stream(100), Decoding(), (), print))
    assert records["frame"].tolist() == list(range(1, 103))
    assert records["PMU 5 phasor 1 magnitude"][2:].tolist() == list(range(1000, 1100))
    np.testing.assert_allclose(records["PMU 5 phasor 1 angle"][2:], 30, atol=1e-3)


def test_a_tshark_that_dies_is_started_again_and_no_frame_is_lost():
    first, *rest = pmu_stream(100)
    reader, writer = os.pipe()
    os.write(writer, first)
    notes, blocks = [], []
    for block in capture.of_pipe(
        iter(lambda: os.read(reader, 1 << 16), b""), Decoding(), (), notes.append
    ):
        if block and not blocks:
            (running,) = (p for p in psutil.Process().children() if "-T" in p.cmdline())
            running.suspend()
            os.write(writer, b"".join(rest))
            os.close(writer)
            time.sleep(0.3)
            running.kill()
        blocks += [block] * bool(block)
    assert frame_of(blocks)["PMU 5 phasor 1 magnitude"][2:].tolist() == list(range(1000, 1100))
    assert "was started again" in notes[0]


def zeek_log(path):
    names = next(line for line in path.read_text().splitlines() if line.startswith("#fields"))
    return pd.read_csv(path, sep="\t", comment="#", names=names.split("\t")[1:], dtype=str)


def test_modbus_agrees_with_zeek(real_data):
    folder = real_data("captures/samples/modbus")
    ours, theirs = read(folder / "modbus_example.pcap"), zeek_log(folder / "modbus_detailed.log")
    for function in (
        "read coils",
        "read discrete inputs",
        "read holding registers",
        "read input registers",
    ):
        replies = ours[(ours["function"] == function) & (ours["source port"] == "502")]
        logged = theirs[theirs["func"] == function.upper().replace(" ", "_")]
        logged, replies = (
            logged[logged["exception_code"] == "-"],
            replies[replies["subject"].isna()],
        )
        assert len(logged) == 2
        assert [
            ",".join(f"{v:.0f}" for v in values(r).values()) for _, r in replies.iterrows()
        ] == list(logged["response_values"])


def test_dnp3_agrees_with_zeek(real_data):
    folder = real_data("captures/samples/dnp3")
    ours, controls = read(folder / "dnp3_example.pcap"), zeek_log(folder / "dnp3_control.log")
    for function in ("select", "operate"):
        logged = controls[controls["function_code"] == function.upper()]
        assert len(logged) > 100
        assert list(ours["subject"][ours["function"] == function]) == [
            f"control {n}" for n in logged["index_number"]
        ]
    objects = zeek_log(folder / "dnp3_objects.log")
    inputs = objects[objects["object_type"] == "Binary Input With Status"]
    # Wireshark does not join the three responses in which the transport sequence passes 63.
    assert (inputs["object_count"] == "120").sum() - ours["binary input 119"].count() in (0, 3)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_phasors_agree_with_zeek(real_data, transport):
    folder = real_data(f"captures/samples/c37118-{transport}")
    ours, theirs = read(folder), zeek_log(folder / "synchrophasor_data_detail.log")
    real, imaginary, magnitude = (
        theirs[name].str.split(",", expand=True).astype(float).to_numpy()
        for name in ("est_rectangular_real", "est_rectangular_imaginary", "est_polar_magnitude")
    )
    expected = np.maximum(np.hypot(real, imaginary), magnitude)
    np.testing.assert_allclose(
        ours.filter(like="magnitude").dropna(), expected, atol=0.01, rtol=1e-6
    )


def test_goose_and_sampled_values_agree_with_their_makers(real_data):
    folder = real_data("captures/samples/goose-sv")
    ours, published = read(folder / "run.pcapng.gz"), pd.read_csv(folder / "goose.csv.gz")
    counters = ours.loc[ours["protocol"] == "goose", ["state number", "sequence number"]]
    assert counters.values.tolist() == published[["stNum", "sqNum"]].values.tolist()
    sampled = pd.read_csv(folder / "sv.csv.gz")
    for place in (1, 8, 13):
        for name, rows in sampled.groupby(f"svID{place}"):
            assert list(ours[f"{name} value 1"].dropna()) == list(rows[f"Data{place}"])


def test_mms_is_decoded_although_its_association_was_made_earlier(real_data):
    records = read(real_data("captures/samples/iti/Sample_File_MMS_and_GOOSE.pcap"))
    assert {"report", "read", "read response"} < set(
        records["function"][records["protocol"] == "mms"]
    )
