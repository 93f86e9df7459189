from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridids_flwr.data.reading.records import concatenate
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import Clock
from tests.test_readers import read

MOMENT = datetime(2026, 3, 20, 14, 5, 45, tzinfo=UTC).timestamp()


def times_of(tmp_path, header, *stamps, **keys):
    rows = read(tmp_path, "\n".join([f"{header}|x", *(f"{stamp}|1" for stamp in stamps)]), **keys)
    assert [role for role in rows.sources[0].roles.values() if role is not Role.TIME] == [
        Role.NUMBER
    ]
    return rows.times.seconds.tolist(), rows.times.dated.tolist(), rows.sources[0].notes


@pytest.mark.parametrize(
    ("header", "stamp"),
    [
        *(
            ("Timestamp", stamp)
            for stamp in (
                "20/03/2026 02:05:45 PM",
                "3/20/26 2:05:45\u202fpm",
                "20.03.2026 14.05.45",
                "20-Mar-26 14:05:45",
                "Fri Mar 20 14:05:45 2026",
                "Friday, March 20, 2026 14:05:45",
                "20/Mar/2026:15:05:45 +0100",
                "2026-03-20T15:05:45.000+01:00",
                "2026-03-20 15:05:45 UTC+1",
                "2026-03-20 19:35:45 GMT+05:30",
                "Mar 20, 2026 10:05:45.000000000 EDT",
                "2026-03-20 15:05:45 CET",
                "2026-03-20 09:05:45 America/Chicago",
                "20260320140545",
                "20260320140545000",
                "20260320T140545Z",
                "1774015545",
                "1774015545000",
                "1774015545000000",
                "1774015545000000000",
                "46101.587326",
            )
        ),
        ("Zeitpunkt", "2026-03-20 14:05:45"),
        ("Time (UTC-5)", "2026-03-20 09:05:45"),
        ("Date|Time", "2026-03-20|14:05:45"),
        ("Time|Date", "2:05:45 PM|03/20/2026"),
        ("Date|Time", "20260320|140545"),
        ("Date|Time", "46101|0.587326389"),
        ("Date|Time", "2026-03-20 00:00:00|14:05:45"),
        ("End time|Start time", "2026-03-20 15:00:00|2026-03-20 14:05:45"),
        ("Relative time|Timestamp", "12.5|2026-03-20 14:05:45"),
        ("Year|Month|Day|Hour|Minute|Second", "2026|3|20|14|5|45"),
    ],
)
def test_spellings_of_one_time(tmp_path, header, stamp):
    assert times_of(tmp_path, header, stamp) == ([MOMENT], [True], ())


def test_milliseconds_in_a_column_of_their_own(tmp_path):
    assert times_of(tmp_path, "Time|ms", "2026-03-20 14:05:45|250")[0] == [MOMENT + 0.25]


@pytest.mark.parametrize(
    ("header", "stamps", "gaps"),
    [
        ("Time", ["0.5", "0.52", "3"], [0.02, 2.48]),
        ("Time", ["46101.50", "46101.52"], [0.02]),
        ("Time (ms)", ["0", "20"], [0.02]),
        ("Time", ["23:59:58", "00:00:01", "23:59:59.5", "00:00:02"], [3, -1.5, 2.5]),
        ("Time", ["Mar 20 14:05:45", "Mar 20 14:05:47"], [2]),
        ("Date|Time", ["03/20/26|59:59.5", "03/20/26|00:00.5"], [1]),
        ("Date|Time", ["2026-03-20|0.5", "2026-03-20|1.5"], [1]),
        ("Timestamp", ["639096123450000000", "639096123450000256"], [256]),
    ],
)
def test_with_no_date_there_are_order_and_gaps_only(tmp_path, header, stamps, gaps):
    seconds, dated, _ = times_of(tmp_path, header, *stamps)
    assert np.diff(seconds) == pytest.approx(gaps) and not any(dated)


@pytest.mark.parametrize(
    ("stamp", "keys", "later"),
    [
        ("2026-03-20 08:05:45 CST", {"zone": "America/Regina"}, 0),
        ("03/04/2026 14:05:45", {"dates": "day-first"}, 14 * 86400),
    ],
)
def test_what_is_ambiguous_waits_for_the_users_word(tmp_path, stamp, keys, later):
    _, dated, (note,) = times_of(tmp_path, "Time", stamp)
    assert dated == [False] and f"--{next(iter(keys))}" in note
    assert times_of(tmp_path, "Time", stamp, **keys) == ([MOMENT + later], [True], ())


def test_a_step_across_midnight_tells_day_from_month(tmp_path):
    seconds, dated, _ = times_of(tmp_path, "Time", "04/03/2026 23:59", "04/04/2026 00:01")
    assert all(dated) and datetime.fromtimestamp(seconds[0], UTC).month == 4


def test_a_zone_follows_its_summer_time(tmp_path):
    seconds, _, _ = times_of(
        tmp_path, "Time", "2026-03-29 01:59", "2026-03-29 03:00", zone="Europe/Berlin"
    )
    assert np.diff(seconds).tolist() == [60]


@given(
    st.lists(st.datetimes(datetime(1996, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(["%Y-%m-%d %H:%M:%S.%f", "%-d %b %Y %-I:%M:%S.%f %p", "%d/%m/%y %H:%M:%S,%f"]),
)
def test_any_moment_comes_back(moments, form):
    table = pa.table({"t": ["", *(moment.strftime(form) for moment in moments)]})[1:]
    expected = [moment.replace(tzinfo=UTC).timestamp() for moment in moments]
    read_back = Clock(["t"], dates="day-first").read(table).seconds
    assert read_back.tolist() == pytest.approx(expected, abs=1e-5, rel=0)


@given(st.lists(st.integers(0, 80_000), min_size=2, max_size=12), st.integers(1, 5))
def test_a_clock_goes_on_past_midnight_in_blocks_of_any_size(steps, size):
    seconds = np.cumsum(np.minimum(steps, 79_000))
    table = pa.table({"t": [f"{datetime.fromtimestamp(s, UTC):%H:%M:%S}" for s in seconds]})
    clock = Clock(["t"])
    parts = [clock.read(table.slice(start, size)).seconds for start in range(0, len(table), size)]
    assert np.concatenate(parts).tolist() == seconds.tolist()


@given(st.text("0123456789:-/. TZ+eMarPé", max_size=40))
def test_no_cell_harms_its_neighbours(junk):
    table = pa.table({"t": ["2026-03-20 14:05:45", junk, "2026-03-20 14:05:46"]})
    assert Clock(["t"], zone="UTC").read(table).seconds[::2].tolist() == [MOMENT, MOMENT + 1]


def test_no_clock_is_an_input_but_a_counter_is(tmp_path):
    random = np.random.default_rng(0)
    seconds = MOMENT + random.integers(1, 9, 60).cumsum()
    columns = {
        "stamp": seconds,
        "since_boot": (seconds - MOMENT + 40) * 1000,
        "changed": seconds // 20 * 20,
        "energy": 1.2e9 + random.integers(1, 900, 60).cumsum(),
        "response_time": random.random(60),
    }
    text = pa.table(columns).to_pandas().rename(columns={"stamp": "ts"}).to_csv(index=False)
    assert (
        list(read(tmp_path, text).sources[0].roles.values()) == [Role.TIME] * 3 + [Role.NUMBER] * 2
    )
    assert read(tmp_path, text, keep="changed").sources[0].roles["changed"] is Role.NUMBER


def test_records_keep_their_time_stream_and_source(tmp_path):
    flows = "ts,src_ip,dst_ip,x\n1774015545,192.0.2.1,192.0.2.2,1\n,192.0.2.2,192.0.2.1,2\n"
    parts = [read(tmp_path, flows, "a.csv"), read(tmp_path, "ts,x,y\n7.5,3,0\n", "b.csv")]
    rows = concatenate(parts).take(np.array([2, 1, 0]))
    np.testing.assert_array_equal(rows.times.seconds, [7.5, np.nan, MOMENT])
    assert rows.times.dated.tolist() == [False, False, True]
    assert rows.streams.to_pylist() == ["", "192.0.2.2 > 192.0.2.1", "192.0.2.1 > 192.0.2.2"]
    assert [rows.sources[origin].name[-5:] for origin in rows.origins] == [
        "b.csv",
        "a.csv",
        "a.csv",
    ]
