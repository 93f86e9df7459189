import gzip
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridids_flwr.data.reading import cells, names, reader
from gridids_flwr.data.reading.formats.parser import Parser
from gridids_flwr.data.sets import nsl_kdd, own_table
from gridids_flwr.data.sets.settings import ColumnSettings
from gridids_flwr.errors import InputError

CLEAN = "bytes,rate,state,label\n10,0.5,SF,normal\n2000,1.25,S0,dos\n30,inf,SF,None\n"
ZEEK = (
    "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
    "#fields\tts\tid.resp_p\tduration\ttunnel_parents   label   detailed-label\n"
    "#types\ttime\tport\tinterval\tset[string]   string   string\n"
    "1700000000.5\t502\t-\t(empty)   Benign   -\n1700000001.5\t23\t2.5\t-   Malicious   C&C\n"
    "#close\t2023\n"
)


def read(tmp_path, content, name="table.csv", **keys):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return own_table.read(tmp_path / name, ColumnSettings(**keys))


def assert_clean(rows):
    assert [names.key(name) for name in rows.table.column_names[:3]] == ["byt", "rate", "state"]
    assert [column.to_pylist() for column in rows.table.columns[:3]] == [
        [10, 2000, 30],
        [0.5, 1.25, np.inf],
        ["SF", "S0", "SF"],
    ]
    assert rows.labels.to_pylist() == ["normal", "dos", "None"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.encode("utf-16"),
        CLEAN + "Total,1.75,,\n",
        CLEAN.replace("label\n", "label\nB,per s,,\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Station 7, March,,\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("bytes,rate", " BYTES , Rate"),
        CLEAN.replace("rate", "\uff52\uff41\uff54\uff45"),
        CLEAN.replace("inf", "Infinity"),
        CLEAN.replace("2000,", "bytes,rate,state,label\n2000,"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, saved):
    assert_clean(read(tmp_path, saved))


def test_gzip_parquet_and_arff_read_as_the_clean_one(tmp_path):
    assert_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz"))
    frame = pd.read_csv(tmp_path / "table.csv.gz", keep_default_na=False)
    assert_clean(read(tmp_path, frame.to_parquet(), "table.parquet"))
    header = (
        "% note\n@RELATION r\n@attribute bytes numeric\n@attribute 'rate' real\n"
        "@attribute state {SF,S0}\n@attribute label string\n@data\n"
    )
    assert_clean(
        read(tmp_path, header + CLEAN.partition("\n")[2].replace("S0", "'S0'"), "table.arff")
    )


def test_a_zeek_log_with_labels_after_spaces(tmp_path):
    rows = read(tmp_path, ZEEK, "conn.log", label="detailed-label")
    assert rows.labels.to_pylist() == ["-", "C&C"]
    assert rows.table["label"].to_pylist() == ["Benign", "Malicious"]
    np.testing.assert_array_equal(cells.as_numbers(rows.table["duration"])[0], [np.nan, 2.5])


def test_a_quoted_cell_may_span_lines(tmp_path):
    assert (
        read(tmp_path, CLEAN.replace("S0", '"S,\n""0"')).table["state"].to_pylist()[1] == 'S,\n"0'
    )


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        (CLEAN[:-8], "line 4"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.partition("\n")[0], "no rows"),
        ("", "no table"),
        (b"PK\x03\x04 a workbook", "workbook"),
        ("a;b;label\n1,234;2;x\n5,678;3;y\n", "decimals or thousands"),
        (CLEAN.replace("2000", '"2,000"'), "line 3, column 'bytes': '2,000'"),
        (",".join(f"c{n}" for n in range(2001)) + "\n", "limit is 2000"),
        ("class,attack,x\na,b,1\n", "--label"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_or_ambiguous_file_is_refused_with_the_cause(tmp_path, saved, named):
    with pytest.raises(InputError, match=r"table\.csv") as refusal:
        read(tmp_path, saved)
    assert named in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (" Total Fwd Packets", "Tot Fwd Pkts"),
        ("Total Length of Bwd Packets", "TotLen Bwd Pkts"),
        (" Min Packet Length", "Pkt Len Min"),
        ("Init_Win_bytes_forward", "FWD Init Win Bytes"),
        ("Fwd Avg Bytes/Bulk", "Fwd Byts/b Avg"),
        (" Destination Port", "Dst Port"),
    ],
)
def test_cicflowmeter_versions_name_the_same_column(old, new):
    assert names.key(old) == names.key(new)


def test_repeated_names_stay_apart():
    assert names.distinct(["Fwd Header Length", " Fwd Header Length", ""]) == [
        "Fwd Header Length",
        "Fwd Header Length.1",
        "Unnamed: 2",
    ]


def test_the_official_file_is_known_to_be_cut_off_even_at_a_line_end(tmp_path):
    row = "0,tcp,http,SF" + ",0" * 37 + ",normal,20\n"
    for name in ("subset.txt", nsl_kdd.TRAIN):
        (tmp_path / name).write_text(row * 5)
    assert len(nsl_kdd.read(tmp_path / "subset.txt")) == 5
    with pytest.raises(InputError, match="cut off at 5 of its 125,973"):
        nsl_kdd.read(tmp_path / nsl_kdd.TRAIN)


def parsed(pieces):
    return [
        row for block in filter(None, Parser().blocks(pieces)) for row in block.table.to_pylist()
    ]


@given(
    st.lists(
        st.tuples(st.integers(-(10**6), 10**6), st.text('ab ,;"=é', min_size=1).map("x{}".format)),
        min_size=1,
    ),
    st.integers(12, 200),
)
def test_rows_come_back_however_the_bytes_are_cut(rows, size):
    text = pd.DataFrame(rows, columns=["count", "word"]).to_csv(index=False).encode()
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    assert parsed(pieces) == [{"count": str(count), "word": word} for count, word in rows]


@given(st.sampled_from([CLEAN, ZEEK]), st.integers(0, 300), st.binary(max_size=12))
def test_damage_never_crashes_the_reader(text, at, junk):
    with suppress(InputError), reader.naming("fuzzed"):
        assert len(parsed([text.encode()[:at] + junk + text.encode()[at:]])) <= 20
