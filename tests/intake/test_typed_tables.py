"""Typed values, time zones and folders of parts, as notebooks and warehouses give them."""

import io
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairgate.config import parse_config
from fairgate.config.data import Reading
from fairgate.errors import ConfigError, DataError, UsageError
from fairgate.intake.columns import Request
from fairgate.intake.read import PERIOD, ROW, YEAR, read_frame, read_table
from fairgate.intake.sources import file_name, list_sources, private_copy, refuse_if_changed, sha256_of
from fairgate.storage.inputs import Inputs
from tests.markers import MARKER

DATED = Request(period="x")


@pytest.fixture
def given(tmp_path):
    return Inputs(tmp_path, dict)


@pytest.fixture(params=["in memory", "through a file"])
def read(request, given):
    def read(values, wanted, **settings):
        frame, reading = pd.DataFrame({"x": values}), Reading(**settings)
        in_memory = request.param == "in memory"
        table = (
            read_frame(frame, wanted, reading) if in_memory else read_table(given.one(frame), wanted, reading)
        )
        assert not table.all_faults
        return table.frame

    return read


def days(frame):
    return frame[PERIOD].dt.strftime("%Y-%m-%d").fillna("").tolist()


@pytest.mark.parametrize(
    ("period", "year", "day"),
    [
        (pd.Period("2024", "Y"), 2024, ""),
        (pd.Period("2024", "Y-SEP"), 2024, ""),
        (pd.Period("2024Q2"), 2024, "2024-04-01"),
        (pd.Period("2024-03", "M"), 2024, "2024-03-01"),
        (pd.Period("2024-03-09", "D"), 2024, "2024-03-09"),
    ],
)
def test_a_period_is_its_own_date(read, period, year, day):
    frame = read([period, None], DATED)
    assert (frame[YEAR][0], days(frame)) == (year, [day, ""])


def test_a_period_in_a_parquet_file_is_known_to_a_fresh_process(tmp_path):
    pd.DataFrame({"x": [pd.Period("2024", "Y")]}).to_parquet(tmp_path / "a.parquet")
    script = (
        "import sys; from fairgate.intake.read import *;"
        "print(read_table(sys.argv[1], Request(period='x'), Reading()).frame[YEAR][0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.parquet"]) == b"2024.0\n"


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([b"C00", b"C01"], "id", ["C00", "C01"]),
        ([Decimal("0E-9"), Decimal("2.000000000")], "code", ["0", "2"]),
        ([Decimal("0E-9"), "x"], "code", ["0", "x"]),
        ([Decimal("12.500"), Decimal("1.125")], "number", [12.5, 1.125]),
        (pd.Series([1.125, 3], dtype=object), "number", [1.125, 3]),
        (pd.to_timedelta(["3 days", "36h"]), "number", [3, 1.5]),
        (pd.Series([timedelta(3), timedelta(hours=36)], dtype=object), "number", [3, 1.5]),
        (pd.arrays.SparseArray([0, 4]), "number", [0, 4]),
        (np.array([0.7, 2], np.float16), "number", [0.7, 2]),
        ([10**25, 1], "id", [str(10**25), "1"]),
    ],
)
def test_a_typed_value_means_what_it_says_under_any_decimal_mark(read, values, kind, expected):
    assert read(values, Request({"x": kind}), decimal="comma").x.tolist() == expected


class Foreign:
    """A library's table that offers only the Arrow interface, and prints its rows."""

    def __init__(self, table):
        self._table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)

    def __repr__(self):
        return MARKER


def test_anything_with_the_arrow_interface_is_read(given):
    """These are the types that Polars exports."""
    texts = pa.array(["a", "b"], pa.string_view())
    coded = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), texts)
    source = given.one(Foreign(pa.table({"id": texts, "area": coded, "wait": [timedelta(2), None]})))
    frame = read_table(source, Request({"id": "id", "area": "code", "wait": "number"}), Reading()).frame
    assert frame.iloc[0, 1:].tolist() == ["a", "b", 2]


@pytest.mark.parametrize(
    "wrong",
    [
        pd.Series([MARKER]),
        [[MARKER, 1]],
        [{"id": MARKER}],
        np.array([[MARKER]]),
        io.StringIO(f"id\n{MARKER}"),
        f"id,wage\n{MARKER},1",
        f"postgresql://user:{MARKER}@127.0.0.1/cases",
        f"s3://key:{MARKER}@bucket/cases.csv",
        f"sql:SELECT * FROM cases WHERE id = '{MARKER}'",
    ],
    ids=lambda wrong: type(wrong).__name__,
)
def test_what_is_not_a_path_is_never_quoted(given, wrong):
    for take in (given.one, given.many):
        with pytest.raises(UsageError) as raised:
            take(wrong)
        assert MARKER not in str(raised.value)


NEW_YEAR = [
    pd.Timestamp("2023-12-31 23:00", tz="UTC"),
    "2023-12-31T23:00:00Z",
    "2023-12-31 23:00:00+00",
    "31/12/2023 11:00 pm UTC",
]


@pytest.mark.parametrize("moment", [*NEW_YEAR, "2023-12-31 18:00:00.25-05", "2024-01-01T04:30+05:30"])
def test_a_timestamp_falls_on_its_day_in_the_zone(read, moment):
    assert days(read([moment], DATED, timezone="Europe/Stockholm")) == ["2024-01-01"]
    assert days(read([moment], DATED, timezone="America/Chicago")) == ["2023-12-31"]


@pytest.mark.parametrize("moment", NEW_YEAR)
def test_a_time_in_utc_needs_the_zone(read, moment):
    with pytest.raises(DataError, match=r"data\.timezone"):
        read([moment], DATED)


def test_a_local_time_a_plain_date_and_a_date_for_none_need_no_zone(read):
    moments = ["2024-01-01 00:30:00+01", "2024-01-02 00:00:00+00", "9999-12-31T23:59:59Z", "2024-01-03 23:00"]
    assert days(read(moments, DATED, missing=["9999-12-31"])) == [
        "2024-01-01",
        "2024-01-02",
        "",
        "2024-01-03",
    ]


def test_days_agree_with_the_standard_library_across_summer_time(read):
    draw, zone = np.random.default_rng(1), ZoneInfo("America/New_York")
    moments = [
        (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=int(minutes))).astimezone(
            timezone(timedelta(minutes=30 * int(offset)))
        )
        for minutes, offset in zip(draw.integers(0, 527_040, 2000), draw.integers(-24, 28, 2000), strict=True)
    ]
    expected = [str(moment.astimezone(zone).date()) for moment in moments]
    assert days(read(pd.Series(moments, dtype=object), DATED, timezone=zone.key)) == expected


def test_an_unknown_zone_is_refused():
    with pytest.raises(ConfigError, match="not a time zone"):
        parse_config({"timezone": "Stockholm"}, Reading)


@pytest.mark.parametrize(
    ("writer", "day"), [({}, "2023-12-31"), ({"org.apache.spark.version": "3"}, "2024-01-01")]
)
def test_int96_holds_a_date_for_none_and_is_utc_from_spark(tmp_path, writer, day):
    moments = pa.array(np.array(["2023-12-31T23:00", "9999-12-31"], "datetime64[us]"))
    path = tmp_path / "a.parquet"
    schema = pa.schema({"x": moments.type})
    with pq.ParquetWriter(path, schema, use_deprecated_int96_timestamps=True, store_schema=False) as file:
        file.write_table(pa.table({"x": moments}))
        file.add_key_value_metadata(writer)
    table = read_table(str(path), DATED, Reading(missing=["9999-12-31"], timezone="Europe/Stockholm"))
    assert (days(table.frame), table.all_faults) == ([day, ""], [])


class TestFoldersOfParts:
    CASES = pd.DataFrame({"id": list("abcd"), "office": ["007", "007", "a/b", None]})
    WANTED = Request({"id": "id", "office": "code"})

    def spark(self, folder, name="c000"):
        folder.mkdir(parents=True)
        (folder / "_SUCCESS").touch()
        (folder / ".part-0.parquet.crc").write_text("x")
        for number in range(2):
            self.CASES[2 * number : 2 * number + 2].to_parquet(folder / f"part-{number}-{name}.parquet")
        return str(folder)

    def names(self, folder):
        return list(map(file_name, list_sources([str(folder)])))

    def test_one_beside_a_csv_is_a_table_and_other_folders_are_named(self, tmp_path, caplog):
        self.spark(tmp_path / "q2")
        (tmp_path / "old").mkdir()
        for name in ("q1.csv", "old/q0.csv"):
            self.CASES.to_csv(tmp_path / name)
        assert self.names(tmp_path) == ["q1.csv", "q2"]
        assert "The folder old was left out" in caplog.text

    def test_files_of_years_and_folders_side_by_side_stay_apart(self, tmp_path):
        for year in (2023, 2024):
            self.spark(tmp_path / "folders" / str(year))
            self.CASES.to_parquet(tmp_path / f"{year}.parquet")
        assert self.names(tmp_path / "folders") == ["2023", "2024"]
        assert self.names(tmp_path) == ["2023.parquet", "2024.parquet"]

    def test_partitions_become_columns(self, tmp_path):
        self.CASES.to_parquet(tmp_path / "hive", partition_cols=["office"])
        (source,) = list_sources([str(tmp_path / "hive")])
        frame = read_table(source, self.WANTED, Reading()).frame
        assert frame[ROW].tolist() == [1, 2, 3, 4]
        assert frame.sort_values("id").office.astype("str").fillna("").tolist() == ["007", "007", "a/b", ""]

    def test_the_hash_follows_the_rows_and_not_the_parts_names(self, tmp_path):
        first, second = self.spark(tmp_path / "a"), self.spark(tmp_path / "b", "other")
        with private_copy(first) as copy:
            assert copy.sha256 == sha256_of(first) == sha256_of(second)
            assert len(read_table(copy.path, self.WANTED, Reading()).frame) == 4
        with pytest.raises(DataError, match="changed while"), refuse_if_changed(first):
            self.CASES.to_parquet(tmp_path / "a/part-2.parquet")
        assert sha256_of(first) != sha256_of(second)

    @pytest.mark.parametrize(("folder", "cause"), [("_temporary", "being written"), ("_delta_log", "Delta")])
    def test_one_whose_parts_are_not_the_table_is_refused(self, tmp_path, folder, cause):
        source = self.spark(tmp_path / "a")
        (tmp_path / "a" / folder).mkdir()
        (tmp_path / "a" / folder / "0.json").touch()
        with pytest.raises(DataError, match=cause):
            read_table(source, self.WANTED, Reading())

    def test_parts_with_other_columns_are_refused(self, tmp_path):
        source = self.spark(tmp_path / "a")
        self.CASES[["id"]].to_parquet(tmp_path / "a/part-2.parquet")
        with pytest.raises(DataError, match="Only some of its parts have the column 'office'"):
            read_table(source, Request(self.WANTED.kinds, frozenset(["office"])), Reading())
