from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.columns import Request
from fairgate.intake.guess import sample_files
from fairgate.intake.read import PERIOD, YEAR, read_table
from tests.intake.writers import write

DAY = date(2023, 5, 17)
DAYS = (DAY - date(1960, 1, 1)).days
SECONDS = DAYS * 86_400 + 86_399
SPSS_SECONDS = (DAY - date(1582, 10, 14)).days * 86_400
SAS_DATES = [
    "DATE9.",
    "MONYY7.",
    "YYMMN6.",
    "YYQ6.",
    "YEAR4.",
    "WEEKV.",
    "WORDDATE18.",
    "E8601DA.",
    "MMYYS7.",
]
SAS_DATETIMES = ["DATETIME22.3", "DTDATE9.", "DTMONYY7.", "DTYEAR4.", "E8601DZ.", "NLDATM30."]
SPSS_DATES = ["ADATE10", "MOYR8", "QYR8", "WKYR10", "DATETIME23.2", "YMDHMS19", "JDATE7"]
DATES = [
    *((".xpt", shown, DAYS, DAY) for shown in SAS_DATES),
    *((".xpt", shown, SECONDS, DAY) for shown in SAS_DATETIMES),
    *((".sav", shown, SPSS_SECONDS, DAY) for shown in SPSS_DATES),
    *((".dta", shown, DAYS, DAY) for shown in ("%td", "%tdNN/DD/CCYY", "%-tdMon_CCYY", "%dD_m_Y")),
    *((".dta", shown, SECONDS * 1000 + 999, DAY) for shown in ("%tc", "%tcCCYY-NN-DD_HH:MM")),
    (".dta", "%tm", 760, date(2023, 5, 1)),
    (".dta", "%tmCCYY-NN", -1, date(1959, 12, 1)),
    (".dta", "%tq", 253, date(2023, 4, 1)),
    (".dta", "%th", 127, date(2023, 7, 1)),
    (".dta", "%tw", 2023, date(1998, 11, 26)),
]


def periods(folder, suffix, shown, *counts, **settings):
    rows = [["month", "n"], *([count, 1] for count in counts)]
    path = write(folder / f"a{suffix}", rows, variable_format={"month": shown})
    return read_table(path, Request(period="month"), Reading(**settings))


@pytest.mark.parametrize(("suffix", "shown", "count", "day"), DATES)
def test_a_date_is_a_date_in_any_display_format(tmp_path, suffix, shown, count, day):
    table = periods(tmp_path, suffix, shown, count, None)
    assert not table.all_faults
    assert table.frame[PERIOD].tolist() == [pd.Timestamp(day), pd.NaT]


@pytest.mark.parametrize(("shown", "count"), [("%tm", 760), ("%tq", 253), ("%th", 127), ("%tw", 2023)])
def test_stata_s_periods_agree_with_pandas(tmp_path, shown, count):
    table = periods(tmp_path, ".dta", shown, *range(count - 60, count + 60))
    assert table.frame[PERIOD].tolist() == pd.read_stata(tmp_path / "a.dta").month.tolist()


def test_stata_s_year_is_a_whole_year(tmp_path):
    frame = periods(tmp_path, ".dta", "%ty", 2023).frame
    assert frame[YEAR].tolist() == [2023]
    assert frame[PERIOD].isna().all()


@pytest.mark.parametrize(
    ("suffix", "shown", "count"),
    [
        (".xpt", "DATE9.", SECONDS),
        (".xpt", "DATE9.", 1e30),
        (".xpt", "TIME8.", 2023),
        (".dta", "%tbcal", 2023),
    ],
)
def test_a_count_that_is_no_date_spoils_only_its_row(tmp_path, suffix, shown, count):
    (fault,) = periods(tmp_path, suffix, shown, count, None).all_faults
    assert str(fault).startswith("Row 1: 'month' is not a date")


def test_an_impossible_date_does_not_stop_a_draft(tmp_path):
    periods(tmp_path, ".xpt", "DATE9.", DAYS, SECONDS)
    (frame,) = sample_files([str(tmp_path / "a.xpt")], Reading()).frames
    assert frame.month[0] == "2023-05-17"


def test_a_count_can_be_listed_as_missing(tmp_path):
    assert not periods(tmp_path, ".xpt", "DATE9.", DAYS, 99999999, missing=["99999999"]).all_faults


def test_the_end_of_time_can_be_listed_as_missing(tmp_path):
    seconds = (date.max - date(1960, 1, 1)).total_seconds() + 86_399
    assert not periods(tmp_path, ".xpt", "DATETIME20.", seconds, missing=["9999-12-31"]).all_faults


def cells(path, request, **settings):
    table = read_table(path, request, Reading(**settings))
    assert not table.all_faults
    return {name: [None if pd.isna(cell) else cell for cell in table.frame[name]] for name in request.kinds}


def test_spss_s_missing_values_are_kept_as_codes_and_blank_as_numbers(tmp_path):
    rows = [["sex", "why", "wage", "age"], [1, "a", 10, 30], [9, "x", 9998, 999], [None, None, None, None]]
    declared = {"sex": [9], "why": ["x"], "wage": [{"lo": 9990, "hi": 9999}], "age": [999]}
    kinds = {"sex": "code", "why": "code", "wage": "number", "age": "code"}
    path = write(tmp_path / "a.sav", rows, missing_ranges=declared)
    assert cells(path, Request(kinds, quantities=frozenset(["age"]))) == {
        "sex": ["1", "9", None],
        "why": ["a", "x", None],
        "wage": [10, None, None],
        "age": ["30", None, None],
    }


def test_a_declared_code_can_be_made_a_blank(tmp_path):
    path = write(tmp_path / "a.sav", [["sex"], [1], [9]], missing_ranges={"sex": [9]})
    assert cells(path, Request({"sex": "code"}), codes={"sex": {9: ""}}) == {"sex": ["1", None]}


def test_stata_s_lettered_missing_values_are_kept_as_codes_and_blank_as_numbers(tmp_path):
    rows = [["sex", "wage"], [1.0, 10.0], ["a", "b"], [None, None]]
    path = write(tmp_path / "a.dta", rows, missing_user_values={"sex": ["a"], "wage": ["b"]})
    assert cells(path, Request({"sex": "code", "wage": "number"})) == {
        "sex": ["1", ".a", None],
        "wage": [10, None, None],
    }


NAMES = Request({"name": "code"})


@pytest.mark.parametrize("setting", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("suffix", "options"), [(".sav", {}), (".dta", {}), (".dta", {"version": 13}), (".xpt", {})]
)
def test_utf_8_is_read_as_utf_8(tmp_path, suffix, options, setting):
    path = write(tmp_path / f"a{suffix}", [["name"], ["Á"], ["José"]], **options)
    assert cells(path, NAMES, encoding=setting) == {"name": ["Á", "José"]}


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_a_file_s_own_declaration_beats_the_setting(tmp_path, suffix):
    assert cells(write(tmp_path / f"a{suffix}", [["name"], ["Á"]]), NAMES, encoding="cp1251") == {
        "name": ["Á"]
    }


def with_bytes(path, text, **options):
    write(path, [["name"], ["Q" * len(text)]], **options)
    Path(path).write_bytes(Path(path).read_bytes().replace(b"Q" * len(text), text))
    return str(path)


def test_an_old_stata_file_is_western_unless_the_setting_says_otherwise(tmp_path):
    path = with_bytes(tmp_path / "a.dta", "José".encode("cp1252"), version=13)
    assert cells(path, NAMES) == {"name": ["José"]}
    assert cells(path, NAMES, encoding="cp1251") == {"name": ["Josй"]}


def test_a_transport_file_that_is_not_utf_8_needs_the_setting(tmp_path):
    path = with_bytes(tmp_path / "a.xpt", "José".encode("mac-roman"))
    with pytest.raises(DataError, match="`encoding`"):
        cells(path, NAMES)
    assert cells(path, NAMES, encoding="mac-roman") == {"name": ["José"]}
