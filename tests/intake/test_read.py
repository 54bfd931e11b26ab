import gzip
import io
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake import delimited, sources
from fairgate.intake.header import Request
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
