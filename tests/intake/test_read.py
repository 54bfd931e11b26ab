import gzip
import io
import os
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake import delimited, sources
from fairgate.intake.columns import Request
from fairgate.intake.read import PERIOD, ROW, YEAR, read_frame, read_table

REQUEST = Request({"id": "code", "wage": "number", "region": "code", "size": "code"}, period="day")
CLEAN = """id,day,wage,region,size
007,2024-01-02,1234.5,NA,2
008,2024-03-25,-20.25,Malmö,3
009,2024-12-01,,Ost,2
010,2024-05-06,0.5,NA,
"""
FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010"],
        "day": [date(2024, 1, 2), date(2024, 3, 25), date(2024, 12, 1), date(2024, 5, 6)],
        "wage": [1234.5, -20.25, np.nan, 0.5],
        "region": ["NA", "Malmö", "Ost", "NA"],
        "size": [2.0, 3, 2, np.nan],
    }
)
EXPECTED = [
    ["007", "2024-01-02", 1234.5, "NA", "2"],
    ["008", "2024-03-25", -20.25, "Malmö", "3"],
    ["009", "2024-12-01", None, "Ost", "2"],
    ["010", "2024-05-06", 0.5, "NA", None],
]


def read(folder, content, name="a.csv", request=REQUEST, **settings):
    path = folder / name
    if callable(content):
        content(str(path))
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(str(path), request, Reading(**settings))


def values(table):
    assert not table.all_faults
    frame = table.frame.assign(day=table.frame[PERIOD].dt.strftime("%Y-%m-%d"))[list(FRAME)].astype(object)
    return frame.where(frame.notna(), None).to_numpy().tolist()


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return buffer.getvalue()


def dated(pattern):
    return FRAME.assign(day=[day.strftime(pattern) for day in FRAME.day]).to_csv(index=False)


def with_wages(*wages, **options):
    return FRAME.assign(wage=wages).to_csv(index=False, **options)


TEXTS = {
    "clean": CLEAN,
    "floats for codes": FRAME.to_csv(index=False),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "title": 'Audits of 2024\n"Made on Monday, by the office",,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n,,,,\n008") + "\n\n",
    "headers in capitals and spaces": CLEAN.replace("id,day,wage", " ID , Day,WAGE "),
    "rows that end in a delimiter": CLEAN.replace("\n", ",\n").replace("size,", "size"),
    "rows that end in two": CLEAN.replace("\n", ", ,\n").replace("size, ,", "size"),
    "a header that ends in a delimiter": CLEAN.replace("size", "size,"),
    "all lines end in a delimiter": CLEAN.replace("\n", ",\n"),
    "cells padded with NUL": CLEAN.replace("Ost", "Ost\0\0"),
    "padded cells": CLEAN.replace(",", " , "),
    "extra and reordered columns": FRAME.assign(note="a\nb")[["note", *reversed(FRAME.columns)]].to_csv(
        index=False
    ),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "dollars": with_wages("$1,234.50", "($20.25)", "", "$ 0.50"),
    "euros": with_wages("1.234,50 €", "20,25-", "n/a", "0,5", sep=";"),
    "spaced thousands": with_wages("1\u00a0234,5", "\u221220,25", "", "50%", sep=";"),
    **{
        pattern: dated(pattern)
        for pattern in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%d%b%Y", "%B %d, %Y")
    },
    **{
        pattern: dated(pattern)
        for pattern in ("%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y", "%Y/%m/%d")
    },
}


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.assign(wage=[1234.5, "-20,25", None, 0.5]).to_excel(
            book, sheet_name="Data", index=False, startrow=2, startcol=1
        )


FILES = {
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.ZIP": zipped(a_csv=CLEAN, readme_txt="Notes"),
    "a.parquet": FRAME.to_parquet,
    "typed.parquet": FRAME.astype({"region": "category", "size": "Int8", "wage": "float32"}).to_parquet,
    "a.xlsx": workbook,
    "a.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "a.dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "a.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it(tmp_path, form):
    assert values(read(tmp_path, TEXTS[form])) == EXPECTED


@pytest.mark.parametrize("name", FILES)
def test_every_format(tmp_path, name):
    assert values(read(tmp_path, FILES[name], name)) == EXPECTED


def test_a_data_frame_is_read_by_the_same_rules():
    assert values(read_frame(FRAME, REQUEST, Reading())) == EXPECTED


@pytest.mark.parametrize(
    ("content", "setting", "value"),
    [
        (CLEAN.encode("cp1252"), "encoding", "cp1252"),
        (CLEAN.encode("utf-16"), "encoding", "utf-16"),
        (FRAME.assign(x=1).to_csv(index=False).replace(",x", ",Wage"), "repeated_headers", "first"),
        (CLEAN.replace("wage", "pay"), "aliases", {"wage": "pay"}),
    ],
    ids=["cp1252", "utf-16", "repeated header", "renamed"],
)
def test_an_ambiguous_file_names_the_setting_that_resolves_it(tmp_path, content, setting, value):
    with pytest.raises(DataError, match=f"`{setting}`"):
        read(tmp_path, content)
    assert values(read(tmp_path, content, **{setting: value})) == EXPECTED


@pytest.mark.parametrize(("start", "setting"), [("", "cp1252"), ("\ufeff", "cp1251"), ("\ufeff", "utf-16")])
def test_text_that_shows_itself_as_utf_8_is_not_garbled_by_the_setting(tmp_path, start, setting):
    assert values(read(tmp_path, start + CLEAN, encoding=setting)) == EXPECTED


@pytest.mark.parametrize("name", FILES)
def test_a_name_that_is_not_utf_8_is_read_and_can_be_shown(tmp_path, name):
    folder = tmp_path / os.fsdecode(b"50%25 \xe5r")
    folder.mkdir()
    read(tmp_path, FILES[name], name)
    (tmp_path / name).rename(folder / os.fsdecode(b"f\xf6r " + name.encode()))
    (source,) = sources.list_sources([str(folder)])
    assert source.isprintable()
    assert sources.file_name(source) == f"f%F6r {name}"
    assert values(read_table(sources.one_source(source), REQUEST, Reading())) == EXPECTED


def test_one_row_with_a_spare_cell_is_not_taken_for_a_habit(tmp_path):
    (fault,) = read(tmp_path, CLEAN.replace("0.5,NA,", "0.5,North, East,")).all_faults
    assert str(fault).startswith("Row 5: the row has more cells")


def test_a_value_after_the_last_column_makes_a_bad_row(tmp_path):
    rows = [f"{at},2024-01-02,5,x,1," for at in range(12)]
    rows[3] += '"a,b"'
    table = read(tmp_path, "\n".join([CLEAN.splitlines()[0], *rows]))
    assert [(row.row, row.text) for row in table.broken] == [(5, rows[3])]
    assert len(table.frame) == 11


def test_an_id_that_a_spreadsheet_has_rounded_is_a_fault(tmp_path):
    (fault,) = read(tmp_path, CLEAN.replace("008", "1.23457E+15")).all_faults
    assert str(fault).startswith("Row 3: 'id' is a long number that has lost its last digits")


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([[1, 2]]), "[1, 2]"),
        (pa.array([{"a": 1}]), "{'a': 1}"),
        (pa.array([b"north"]), "north"),
        (pa.array([b"\xff\x01"]), "ff01"),
        (pa.array([bytes(16)], pa.uuid()), "00000000-0000-0000-0000-000000000000"),
        (pa.array(np.array([1.5], np.float16)), "1.5"),
    ],
    ids=["list", "record", "text as bytes", "bytes", "uuid", "half precision"],
)
def test_any_type_of_parquet_is_read_as_a_code(tmp_path, column, text):
    pyarrow.parquet.write_table(pa.table({"x": column}), tmp_path / "a.parquet")
    table = read_table(str(tmp_path / "a.parquet"), Request({"x": "code"}), Reading())
    assert table.frame.x.tolist() == [text]


def test_a_long_decimal_id_keeps_its_digits(tmp_path):
    frame = pd.DataFrame({"id": [Decimal(10**19 + 1)]})
    table = read(tmp_path, frame.to_parquet, "a.parquet", Request({"id": "id"}))
    assert table.frame.id.tolist() == [str(10**19 + 1)]


@pytest.mark.parametrize(
    ("listed", "written"),
    [
        ("9999-12-31", "9999-12-31 23:59:59"),
        ("9999-12-31 00:00:00", "9999-12-31"),
        ("1900-01-01", "1 Jan 1900"),
    ],
)
def test_a_date_that_means_blank_does_so_at_any_time_and_in_any_spelling(tmp_path, listed, written):
    table = read(tmp_path, f"day\n{written}\n", request=Request(period="day"), missing=[listed])
    assert not table.all_faults
    assert table.frame[YEAR].isna().all()


EITHER_ORDER = "day\n01/02/2024\n03/04/2024\n"


def test_day_or_month_first_is_never_guessed(tmp_path):
    with pytest.raises(DataError, match="`date_order`"):
        read(tmp_path, EITHER_ORDER, request=Request(period="day"))


@pytest.mark.parametrize(("order", "months"), [("day-first", [2, 4]), ("month-first", [1, 3])])
def test_the_date_order_can_be_set(tmp_path, order, months):
    table = read(tmp_path, EITHER_ORDER, request=Request(period="day"), date_order=order)
    assert list(table.frame[PERIOD].dt.month) == months


def test_decimals_or_thousands_are_never_guessed(tmp_path):
    content = "a;wage\nx;1.234\ny;12\n"
    request = Request({"a": "code", "wage": "number"})
    with pytest.raises(DataError, match="`decimal`"):
        read(tmp_path, content, request=request)
    assert list(read(tmp_path, content, request=request, decimal="comma").frame.wage) == [1234, 12]


@pytest.mark.parametrize(
    ("period", "year"),
    [
        ("201610", 2017),
        ("201609.0", 2016),
        ("2016", 2016),
        ("94", 1994),
        ("Oct 2016", 2017),
        ("FY2016", 2016),
    ],
)
def test_fiscal_years_are_named_by_their_end(tmp_path, period, year):
    table = read(tmp_path, f"p\n{period}\n", request=Request(period="p", year_starts=10))
    assert list(table.frame[YEAR]) == [year]


def test_faults_give_the_rows_that_a_spreadsheet_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 800)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 7)
    lines = ["Title", CLEAN.splitlines()[0], *(f"{row},2024-01-02,5,x,1" for row in range(3, 201))]
    lines[49] = ""
    lines[59] = "60,2024-01-02,5,x,1,1"
    lines[119] = "120,2024-01-02,five,x,1"
    lines[149] = "150,2024-02-30,5,x,1"
    table = read(tmp_path, "\n".join([*lines, "201,2024-01"]))
    assert list(table.frame[ROW]) == list(table.frame.id.astype(int))
    columns_by_row = {row: fault.column for fault in table.all_faults for row in fault.rows}
    assert columns_by_row == {60: None, 120: "wage", 150: "day", 201: None}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "\n\n", "empty"),
        ("a.csv", CLEAN.splitlines()[0], "header but no rows"),
        ("a.csv", CLEAN.splitlines()[0] + "\n\n", "header but no rows"),
        ("a.csv", CLEAN.partition("\n")[2], "is a header"),
        ("a.csv", CLEAN.replace(",2\n008", ',"2\n008'), "quotation mark"),
        ("a.csv", CLEAN.replace(",NA,2", ',"NA,2'), "quotation mark"),
        ("a.csv", CLEAN.replace("size", "size" + ",c" * 10_000), "limit is 10,000"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut off"),
        ("a.zip", zipped(a_csv=CLEAN, b_csv=CLEAN), "2 tables"),
        ("a.parquet", CLEAN, "Parquet"),
        ("a.xlsx", CLEAN, "workbook"),
        ("a.sas7bdat", CLEAN, "sas7bdat"),
        ("a.pdf", CLEAN, "format"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content, name)


def test_two_likely_sheets_need_a_choice(tmp_path):
    def write(path):
        with pd.ExcelWriter(path) as book:
            FRAME[:1].to_excel(book, sheet_name="2023", index=False)
            FRAME.to_excel(book, sheet_name="2024", index=False)

    with pytest.raises(DataError, match="`sheet`"):
        read(tmp_path, write, "a.xlsx")
    assert values(read(tmp_path, write, "a.xlsx", sheet="2024")) == EXPECTED


def test_a_huge_file_is_refused(tmp_path):
    with pytest.raises(DataError, match="16 GB"):
        read(tmp_path, lambda path: io.FileIO(path, "w").truncate(17 * 2**30))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
def test_a_file_that_unpacks_too_far_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sources, "_ALWAYS_UNPACKED_BYTES", 2**20)
    zeros = b"0" * 2**24
    packed = zipped(a_csv=zeros) if name == "a.zip" else gzip.compress(zeros)
    with pytest.raises(DataError, match="unpacks to more than"):
        read(tmp_path, packed, name)


def test_a_folder_gives_its_tables_only(tmp_path):
    for name in ("b.csv", "a[1].xlsx", "~$a.xlsx", ".hidden.csv", "c.csv.part", "notes.md"):
        (tmp_path / name).write_text("x")
    assert [sources.file_name(each) for each in sources.list_sources([str(tmp_path)])] == [
        "a[1].xlsx",
        "b.csv",
    ]


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=3, max_size=9, unique=True),
    st.sampled_from(["{:,.2f}", "${:,.2f}", "{:.2f}"]),
    st.booleans(),
)
def test_money_survives_any_spelling(cents, pattern, european):
    texts = [
        pattern.format(each / 100).translate(str.maketrans(",.", ".,") if european else {}) for each in cents
    ]
    table = read_frame(pd.DataFrame({"wage": texts}), Request({"wage": "number"}), Reading())
    assert list(table.frame.wage) == [each / 100 for each in cents]
