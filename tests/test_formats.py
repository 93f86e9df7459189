"""Formats and layouts, as exports have them."""

import gzip
import io
import json
import zipfile
from contextlib import suppress
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from gridids_flwr.data.reading import cells, reader
from gridids_flwr.data.reading.formats.parser import Parser
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.errors import InputError
from tests.test_readers import CLEAN, ZEEK, assert_clean, read

HEADER, _, ROWS = CLEAN.partition("\n")
ARFF = (
    "@relation r\n@attribute volts numeric\n@attribute amps real % at the feeder\n"
    "@attribute class {normal,'line tap'}\n@data\n"
)
LONG = [
    ("volts", "08:00:00", "230", "Good"),
    ("amps", "08:00:00", "5", "Good"),
    ("volts", "08:00:10", "231", "Good"),
    ("volts", "12:00:20", "0", "Bad"),
    ("amps", "12:00:20", "7", "Good"),
    ("volts", "12:00:30", "233", "Good"),
]


def numbers(rows, name):
    return np.nan_to_num(cells.as_numbers(rows.table[name])[0], nan=-1).tolist()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def in_cuts(text, size, positional=()):
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    blocks = filter(None, Parser(positional, live=False).blocks(pieces))
    return [
        (line, None if broken else row)
        for block in blocks
        for line, broken, row in zip(
            block.lines, block.broken, block.table.to_pylist(), strict=True
        )
    ]


@pytest.mark.parametrize(
    "saved",
    [
        f"{HEADER}\nB,1/s,,\nSent,Line 2,Flags,Verdict\n{ROWS}",
        f"{HEADER}\n-,-,,\n{ROWS}",
        f"Trend\n\nMean,680,0.9,\nPeak,2000,1.25,\n\n{CLEAN}",
        f"1,2,3,4\n{CLEAN}",
        f"{CLEAN}Summary\nflows,bytes,packets,bps\n3,2040,9,1\n",
        f"{CLEAN}\nAverage,0.9,,\nMax,1.25,,\n(3 rows affected)\n",
        CLEAN.replace(
            "2000,1.25,S0,dos\n30,inf,SF", "Rate,Bytes,state,label\n1.25,2000,S0,dos\ninf,30,SF"
        ),
        CLEAN.replace("2000,", f"Summary\nflows,bytes\n1,10\n{HEADER}\n2000,"),
        CLEAN.replace("bytes", '"bytes\r\n"'),
        CLEAN.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
        "\0" * 3_000_000 + CLEAN,
        b"\xfe\xff" + CLEAN.replace(",", "\t").encode("utf-16-be"),
        "".join(
            json.dumps({"bytes": sent, "rate": rate, "state": state, "label": label}) + "\n"
            for sent, rate, state, label in [
                (10, 0.5, "SF", "normal"),
                (2000, "1.25", "S0", "dos"),
                (30, "inf", "SF", "None"),
            ]
        ),
        workbook(rows=[["Station 7"], [], *(line.split(",") for line in CLEAN.splitlines())]),
    ],
    ids=range(15),
)
def test_an_export_reads_as_the_clean_file(tmp_path, saved):
    assert_clean(read(tmp_path, saved))


def test_names_under_a_row_of_devices_stay_apart(tmp_path):
    rows = read(tmp_path, ",Bay 1,,Bay 2,\nTime,kV,A,kV,A\n10:00:00,11,150,22,75\n")
    assert rows.table.column_names == ["Time", "Bay 1 kV", "Bay 1 A", "Bay 2 kV", "Bay 2 A"]


def test_a_file_with_no_header_is_given_its_names(tmp_path):
    with pytest.raises(InputError, match="--columns"):
        read(tmp_path, ROWS)
    assert_clean(read(tmp_path, ROWS, columns=HEADER))


def test_a_total_among_the_rows_hides_nothing():
    rows = in_cuts(CLEAN.replace("2000", "Total").encode(), 9)
    assert [row["bytes"] for _, row in rows] == ["10", "Total", "30"]


def test_stray_quotes_do_not_swallow_the_rows_between_them():
    rows = in_cuts(b'n,note,state\n1,"x,a\n2,y,b\n3,z",c\n4,"two\nlines",d\n', 5)
    assert [(line, row and row["note"]) for line, row in rows] == [
        (2, None),
        (3, "y"),
        (4, 'z"'),
        (5, "two\nlines"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "0,5,normal % by hand\n% a remark\n7, ?, 'line tap', {2}\n",
        "{1 5}\n{0 7, 1 ?, 2 'line tap'}\n",
        "0,5,normal\n7,?,line tap\n",
    ],
)
def test_arff_is_read_as_weka_reads_it(tmp_path, saved):
    rows = read(tmp_path, ARFF + saved, "t.arff")
    assert (numbers(rows, "volts"), numbers(rows, "amps")) == ([0, 7], [5, -1])
    assert rows.labels.to_pylist() == ["normal", "line tap"]


def test_zeeks_types_decide_and_its_fields_may_change(tmp_path):
    log = (
        "# copied from the sensor\n#fields\tseen\tpeer\tttls\tunit\tsize\n"
        "#types\ttime\taddr\tvector[count]\tstring\tcount\n1774015200.5\t::1\t60,300\t1\t9\n"
        "#fields\tseen\tsize\tunit\n#types\ttime\tcount\tstring\n1774015201.5\t8\t2\n"
    )
    rows = read(tmp_path, log)
    assert list(rows.sources[0].roles.values()) == [
        Role.TIME,
        Role.ADDRESS,
        Role.LIST,
        Role.CATEGORY,
        Role.NUMBER,
    ]
    assert numbers(rows, "size") == [9, 8]
    assert rows.times.seconds.tolist() == [1774015200.5, 1774015201.5]


def test_eve_events_are_flattened_and_its_counters_passed_over(tmp_path):
    events = [
        {"event_type": "flow", "flow": {"bytes": 2**40 + 1}, "vlan": [5]},
        {"event_type": "stats", "stats": {"uptime": 8}},
        {"event_type": "anomaly", "anomaly": {"type": "stream"}},
    ]
    rows = read(tmp_path, "\n".join(map(json.dumps, events)), "eve.json")
    assert numbers(rows, "flow.bytes") == [2**40 + 1, -1]
    assert rows.sources[0].roles == {
        "event_type": Role.CATEGORY,
        "flow.bytes": Role.NUMBER,
        "vlan": Role.LIST,
        "anomaly.type": Role.CATEGORY,
    }


def test_a_workbooks_largest_sheet_is_read_and_no_formula_is_run(tmp_path):
    table = [
        [None, "when", "volts"],
        [None, datetime(2026, 3, 20, 14), 230.5],
        [None, None, "=1+1"],
    ]
    rows = read(tmp_path, workbook(cover=[["by", "me"]], data=table), "t.xlsx")
    assert numbers(rows, "volts") == [230.5] and rows.times.seconds[0] == 1774015200
    assert "skipped 'cover'" in rows.sources[0].notes[0]


def test_parquets_bytes_and_index_are_no_inputs(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 0.5], "key": [b"\xff", b"\xfe", b""]}, index=[9, 2, 4])
    parquet.write_table(pa.Table.from_pandas(frame), tmp_path / "t")
    roles = read(tmp_path, (tmp_path / "t").read_bytes()).sources[0].roles
    assert roles == {"x": Role.NUMBER, "key": Role.BINARY, "__index_level_0__": Role.ROW_NUMBER}


@pytest.mark.parametrize("date", ["", "2026-03-20 "])
@pytest.mark.parametrize("by_tag", [False, True])
def test_long_form_is_one_column_a_tag(tmp_path, date, by_tag):
    lines = sorted(LONG, key=lambda line: line[0], reverse=True) if by_tag else LONG
    text = "".join(f"{tag},{date}{time},{value},{quality}\n" for tag, time, value, quality in lines)
    rows = read(tmp_path, "Tag,Time,Value,Quality\n" + text)
    assert (numbers(rows, "volts"), numbers(rows, "amps")) == ([230, 231, -1, 233], [5, 5, 7, 7])
    assert np.diff(rows.times.seconds).tolist() == [10, 14410, 10]
    assert len(read(tmp_path, "Tag,Time,Value,Quality\n" + text, keep="value")) == 6


def test_a_damaged_line_of_live_long_form_spoils_one_record():
    lines = [json.dumps({"tag": "kv", "time": second, "value": 11}) for second in range(3)]
    pieces = [f"{line}\n".encode() for line in (*lines[:2], "{cut", lines[2])]
    blocks = reader.as_records(Parser().blocks(pieces), reader.Expected())
    assert [bad for block in blocks for bad in block.broken] == [False, True, False]


def test_a_table_with_a_further_measurement_is_not_long_form(tmp_path):
    lines = (f"10:00:0{n},a,{n},{n * n}\n" for n in range(6))
    assert (
        "signal_dbm"
        in read(tmp_path, "time,sensor,value,signal_dbm\n" + "".join(lines)).table.column_names
    )


def test_in_a_folder_each_file_is_read_or_named(tmp_path, gridids):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "b.export").write_text(CLEAN)
    (tmp_path / "c.xlsx").write_bytes(
        workbook(rows=[line.split(",") for line in CLEAN.splitlines()])
    )
    (tmp_path / "notes.md").write_text("| who | when |\n| me | 1 |\n")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\0")
    (tmp_path / "older").mkdir()
    lines = gridids("data", "check", tmp_path).out.splitlines()
    assert lines[:3] == ["a.csv: 3 rows", "b.export: 3 rows", "c.xlsx: 3 rows"]
    skipped = {line.split()[1] for line in lines if line.startswith("Skipped")}
    assert skipped == {"notes.md:", "photo.png:", "older:"}


def test_what_unpacks_past_the_limit_is_refused(tmp_path, refused):
    (tmp_path / "t.csv.gz").write_bytes(
        gzip.compress(b"a,b\n" + (b"1," + b"0" * 999 + b"\n") * 40_000)
    )
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(40 << 20))
    for name in ("t.csv.gz", "t.xlsx"):
        assert f"{name}: unpacks past the limit" in refused("data", "check", tmp_path / name)


def test_a_steady_pipes_first_rows_do_not_wait_for_more():
    def pieces():
        yield CLEAN.encode()
        pytest.fail("waited for more")

    assert len(next(Parser().blocks(pieces())).table) == 3


def test_where_rows_are_read_alone_neither_neighbours_nor_place_matter():
    def rows(*lines):
        blocks = Parser(rows_alone=True).blocks(["\n".join(["a;b;marker", *lines]).encode()])
        return [row for block in blocks for row in block.table.to_pylist()]

    lines = [";;Natural", "1,234;5;Attack", "1,234;0,5;Attack", "1.234;2;Natural"]
    assert rows(*lines) == [row for line in lines for row in rows(line)]
    assert [row["a"] for row in rows(*lines)] == ["", "1,234", "1.234", "1.234"]


SAMPLES = [
    CLEAN + 'rate,bytes,state,label\n1,2,"a\nb",c\nTotal,3,,\n',
    ZEEK,
    ARFF + "{1 5}\n1,2,normal\n",
    '{"a":1,"b":{"c":"x"}}\n{"a":2.5,"d":[1]}\n',
    "Tag,Time,Value\n" + "".join(",".join(line[:3]) + "\n" for line in LONG),
]


@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 300),
    st.binary(max_size=6) | st.text('",\n{#\t0', max_size=4).map(str.encode),
)
def test_damage_to_any_format_is_read_or_refused(tmp_path_factory, text, at, junk):
    with suppress(InputError):
        damaged = text.encode()[:at] + junk + text.encode()[at:]
        assert 0 < len(read(tmp_path_factory.getbasetemp(), damaged)) <= damaged.count(b"\n") + 7


@given(
    st.lists(
        st.sampled_from(
            ["1,2,a", '3,"x', 'y",b', "", "Total,1,", "q,n,w", "n,q,w", "bad", '4,5,"6"7']
        ),
        max_size=12,
    ),
    st.integers(1, 60),
)
def test_rows_lines_and_faults_do_not_depend_on_the_cuts(lines, size):
    text = "\n".join(["n,q,w", *["1,2,a"] * 200, *lines]).encode()
    with reader.naming("cut"):
        assert in_cuts(text, size) == in_cuts(text, len(text))
