"""What becomes of each column, and of each label. All rows are synthetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import agreement
from gridids_flwr.data.reading import addresses, roles
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.sets import msu_ornl, nsl_kdd
from strategies import migrations
from tests.test_encoder import TABLE, agree, rows_of
from tests.test_readers import read

ATTACK = np.arange(120) % 4 == 0


def readings(seed=0, **columns):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"kv": random.normal(11, 0.2, 120), "amps": random.normal(150, 9, 120)} | columns
    )


def marked(attack, benign):
    return np.where(ATTACK, attack, benign)


@pytest.fixture
def check(tmp_path, gridids):
    def run(frame, *options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        outcome = gridids("data", "check", tmp_path / "t.csv", *options)
        return outcome.out or outcome.err

    return run


@pytest.mark.parametrize(
    ("name", "attack", "benign"),
    [
        ("Attack / Normal", "Attack", "Normal"),
        ("atk_flag", "1", "0"),
        ("is_anomaly", "True", "False"),
        ("operator note", "Replay", "normal"),
        ("y", "FDI", "benign"),
    ],
)
def test_the_label_is_found_by_name_and_values(check, name, attack, benign):
    out = check(readings(**{name: marked(attack, benign)}))
    assert "Numbers (2): amps, kv\nCategories (0)" in out and f"Label: {name}." in out
    assert f"{benign}: 90 (benign)" in out and f"  {attack}: 30\n" in out


@pytest.mark.parametrize(
    ("name", "attack", "benign"), [("is_normal", 0, 1), ("Label (1=Normal; -1=Attack)", -1, 1)]
)
def test_a_header_may_say_what_its_codes_mean(check, name, attack, benign):
    assert "normal: 90 (benign)" in check(readings(**{name: marked(attack, benign)})).lower()


@pytest.mark.parametrize(
    ("name", "rare", "usual"),
    [("status", "Alarm", "Normal"), ("target", 1, 0), ("door_intrusion", 1, 0)],
)
def test_in_doubt_it_asks(check, name, rare, usual):
    frame = readings(**{name: marked(rare, usual)})
    assert f"--label '{name}'" in check(frame)
    assert f"{usual}: 90 (benign)" in check(frame, "--label", name)
    assert "No labels" in check(frame, "--label", "none")


def test_further_labels_are_no_inputs_unless_kept(check):
    frame = readings(
        attack=ATTACK * 1,
        attack_zone2=ATTACK * (np.arange(120) < 60),
        y=ATTACK * 1,
        anomaly_score=np.random.default_rng(1).random(120),
        mode=marked("Normal", "Manual")[::-1],
    )
    out = check(frame)
    assert "a second label column: attack_zone2, y\n" in out
    assert "Numbers (3): amps, anomaly_score, kv\nCategories (1): mode" in out
    assert "Numbers (4): amps, anomaly_score, kv, y" in check(frame, "--keep", "y")


def test_spellings_are_one_class_across_sites():
    spellings = [("Attack", "Normal"), ("1", "0"), ("at-tack.", "BENIGN"), ("Attack", "-")]
    sites = [rows_of(readings(n, Label=marked(*own))) for n, own in enumerate(spellings)]
    encoder = agree(sites)
    assert (encoder.classes, encoder.normal) == (("Attack", "Normal"), ("Normal",))
    for site in sites:
        assert encoder.encode(site).labels.tolist() == marked(0, 1).tolist()


def test_normal_takes_patterns_and_names_the_blank(check):
    frame = readings(label=np.resize(["from=Bot-7", "from=Plant-A", "from=Plant-B"], 120))
    assert "name it with --normal" in check(frame)
    assert check(frame, "--normal", "from=plant*").count(": 40 (benign)") == 2
    frame = readings(label=marked("Scan", ""))
    assert "(blank)" in check(frame) and "normal: 90 (benign)" in check(
        frame, "--normal", "(blank)"
    )


def test_a_placeholder_is_a_blank_and_a_few_labels_are_none(check):
    labels = np.resize(["Scan", "Normal", "Normal", "Not labelled"], 120)
    assert "blank, so unknown: 30" in check(readings(label=labels))
    few = ["Normal"] * 5 + ["Scan"] * 2 + [""] * 113
    assert "Too few labels to learn from in label" in check(readings(label=few))


def test_a_label_that_is_not_utf8_is_one_class_or_refused(tmp_path, gridids, refused):
    for encoding in ("cp1252", "utf-8"):
        frame = readings(label=marked("Trip \N{EN DASH} forged", "Normal"))
        frame.to_csv(tmp_path / f"{encoding}.csv", index=False, encoding=encoding)
    assert "  Trip \N{EN DASH} forged: 60\n" in gridids("data", "check", tmp_path).out
    readings(label=marked("Störung", "Normal")).to_csv(tmp_path / "cp1252.csv", encoding="cp1252")
    assert "cp1252.csv: the labels in 'label' are not UTF-8" in refused("data", "check", tmp_path)


def test_named_sets_read_their_labels_variants(tmp_path):
    row = "0,tcp,http,SF" + ",0" * 37
    (tmp_path / "kdd").write_text(f"{row},normal.\n{row},smurf.\n")
    assert nsl_kdd.read(tmp_path / "kdd").labels.to_pylist() == ["normal", "dos"]
    (tmp_path / "msu").write_text("R1:F,marker\n60,1\n60,Natural\n")
    assert msu_ornl.read(tmp_path / "msu").labels.to_pylist() == ["attack", "natural"]
    assert msu_ornl.read(tmp_path / "msu", "scenario").labels[0].as_py() == "1"


@pytest.mark.parametrize(
    "header",
    [
        "id.orig_h,id.orig_p,id.resp_h,id.resp_p,orig_l2_addr,resp_l2_addr",
        "src_ip,src_port,dest_ip,dest_port,ether.src_mac,ether.dest_mac",
        "sa,sp,da,dp,ismc,odmc",
        "Src IP Addr,Src Pt,Dst IP Addr,Dst Pt,In src MAC Addr,Out dst MAC Addr",
        "SrcAddr,Sport,DstAddr,Dport,SrcMac,DstMac",
        "src_ip,src_port,dst_ip,dst_port,src_mac,dst_mac",
        "Source IP,Source Port,Destination IP,Destination Port,Source MAC,Destination MAC",
        "Source,Src port,Destination,Dest port,eth.src,eth.dst",
        "ip.src,tcp.srcport,ip.dst,tcp.dstport,eth.src,eth.dst",
    ],
)
def test_each_tools_names_for_addresses_and_ports(header):
    assert list(roles.by_name(header.split(",")).values()) == [
        Role.SOURCE_ADDRESS,
        Role.SOURCE_PORT,
        Role.DESTINATION_ADDRESS,
        Role.SERVICE_PORT,
        Role.SOURCE_MAC,
        Role.DESTINATION_MAC,
    ]


def test_a_plants_short_names_are_no_ports():
    assert not roles.by_name(["SP", "DP", "PR", "TE", "Time to live", "frame.time_delta"])


def test_a_replys_own_direction_goes_before_the_connections():
    header = "id.orig_h id.orig_p id.resp_h id.resp_p source_h source_p destination_h destination_p"
    cells = "192.0.2.1 40000 192.0.2.2 502 192.0.2.2 502 192.0.2.1 40000"
    table = pa.table([[cell] for cell in cells.split()], header.split())
    named = roles.by_name(table.column_names)
    assert [name for name, role in named.items() if role in roles.INPUTS] == ["id.resp_p"]
    ends = {role.value: column[0].as_py() for role, column in addresses.ends(table, named).items()}
    assert ends == {
        "source address": "192.0.2.2",
        "source port": "502",
        "destination address": "192.0.2.1",
        "service port": "40000",
    }


def test_a_port_in_hex_is_the_same_port(check):
    assert "dsport (1 values)" in check(readings(dsport=marked("0x01f6", "502")))
    kept = check(
        readings(sport=marked("0x9c40", np.arange(120) ** 2 % 97 + 1024)), "--keep", "sport"
    )
    assert "Numbers (3): amps, kv, sport" in kept and "Gaps" not in kept


def test_words_among_readings_are_gaps_and_are_counted(check):
    frame = readings().astype(str)
    frame.loc[:69, "amps"] = ["Comm Fail"] * 50 + ["Capteur HS"] * 19 + [""]
    out = check(frame.assign(breaker=marked("open", "1")))
    assert "Numbers (2): amps, kv\nCategories (1): breaker" in out
    assert "amps 70 (Comm Fail 50, Capteur HS 19)" in out
    frame["kv"] += " kV"
    assert "line 2, column 'kv'" in check(frame)


def test_a_tag_that_is_dead_at_most_sites_is_still_a_number():
    dead = [rows_of(readings(seed).assign(amps="I/O Timeout")) for seed in (1, 2)]
    assert [number.name for number in agree([*dead, rows_of(readings())]).numbers] == ["amps", "kv"]


def test_large_counters_keep_their_last_digits_at_each_sites_level():
    random = np.random.default_rng(0)
    levels = (4e9, 7.5e12)
    counts = [level + random.integers(0, 20, 120) + 100 * ATTACK for level in levels]
    sites = [rows_of(pd.DataFrame({"wh": own, "Label": marked(1, 0)})) for own in counts]
    encoder = agree(sites)
    for site in sites:
        scaled = encoder.encode(site).numbers[:, 0]
        assert scaled[ATTACK].min() > scaled[~ATTACK].max() + 0.02


def test_an_empty_column_is_no_input(tmp_path):
    encoder = agreement.agree_alone(read(tmp_path, "kv,spare,\n1,,\n3,,\n"), TABLE)
    assert encoder.columns == ["kv"] and set(encoder.left_out.values()) == {"blank in every row"}


def test_a_column_written_twice_is_needed_once(tmp_path):
    rows = read(tmp_path, "len,len,n,n\n1,1,5,6\n2,2,7,7\n")
    assert agreement.agree_alone(rows, TABLE).columns == ["len", "n", "n.1"]


def test_constant_inputs_are_refused(tmp_path, check, refused):
    frame = pd.DataFrame({"No.": range(60), "Protocol": "DNP3", "Length": 60})
    assert "Training will refuse this" in check(frame)
    assert "is constant" in refused("run", "own-data", "--data", tmp_path / "t.csv")


def test_a_leak_is_judged_on_what_training_sees(check):
    frame = readings(label=marked("scan", "normal"))
    assert "leak" not in check(frame.assign(state=marked("on", "ON ")))
    random = np.random.default_rng(2)
    out = check(frame.assign(size=random.random(120) + ATTACK)[:48])
    assert "size may be a leak" in out and "size, accuracy 100.0%" in out


def test_data_check_gives_the_period_the_rate_and_the_pauses(check):
    stamps = pd.date_range("2026-03-20 14:00", periods=150, freq="20ms").delete(range(50, 80))
    out = check(readings(Time=stamps))
    assert "2026-03-20 14:00:00 to 2026-03-20 14:00:02 UTC" in out
    assert "50 records a second; gaps in time: 1, the longest 0.62 s" in out


def test_a_run_that_the_first_release_began_keeps_its_rows(tmp_path):
    text = "tag,time,value,atk_flag\na,10:00:00,1,0\nb,10:00:00,2,1\n"
    config = Config.from_keys({"dataset": "table"}).as_keys()
    today = agreement.agree_alone(read(tmp_path, text, label="none", keep="value,atk_flag"), TABLE)
    assert not migrations.keys_of_reading(config, wire.pack(today))
    keys = migrations.keys_of_reading(config, wire.pack(replace(today, decisions=Decisions())))
    rows = read(tmp_path, text, **keys)
    assert rows.labels.to_pylist() == ["", ""] and set(today.columns) < set(rows.table.column_names)
