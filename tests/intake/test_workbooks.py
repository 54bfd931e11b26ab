import zipfile
from pathlib import Path

import openpyxl
import pytest

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.columns import Request
from fairgate.intake.read import read_table
from tests.intake.writers import SHEETS, write

REQUEST = Request({"id": "id", "wage": "number", "area": "code"}, period="month")
ROWS = [
    [None, "A title"],
    [None, "id", "month", "wage", "area"],
    [None, 1, "2023-05-01", "#REF!", "n"],
    [None, 2, "#VALUE!", "#N/A", "s"],
    [None, "#REF!", "2023-05-01", None, "#DIV/0!"],
    [None, 4, "2023-05-01", 40, "s"],
]


def faults(path, **settings):
    table = read_table(path, REQUEST, Reading(**settings))
    return {fault.column: dict(zip(fault.rows, fault.values, strict=True)) for fault in table.all_faults}


@pytest.mark.parametrize("suffix", SHEETS)
def test_an_error_cell_is_a_fault_in_every_format(tmp_path, suffix):
    assert faults(write(tmp_path / f"a{suffix}", ROWS)) == {
        "id": {5: "#REF!"},
        "month": {4: "#VALUE!"},
        "wage": {3: "#REF!", 4: "#N/A"},
        "area": {5: "#DIV/0!"},
    }


def test_an_error_can_be_listed_as_missing(tmp_path):
    path = write(tmp_path / "a.xlsx", ROWS)
    assert not faults(path, missing=["#REF!", "#N/A", "#VALUE!", "#DIV/0!"])


def test_an_error_in_a_column_that_is_only_shown_spoils_no_row(tmp_path):
    request = Request({"area": "id"}, optional=frozenset(["area"]))
    assert not read_table(write(tmp_path / "a.xlsx", ROWS), request, Reading()).all_faults


def test_an_error_that_calamine_does_not_know_is_a_fault_too(tmp_path):
    with (
        zipfile.ZipFile(write(tmp_path / "old.xlsx", ROWS)) as old,
        zipfile.ZipFile(tmp_path / "new.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert faults(str(tmp_path / "new.xlsx"))["area"] == {5: "#SPILL!"}


def test_a_chart_sheet_is_not_offered_as_the_table(tmp_path):
    with pytest.raises(DataError, match=r"one of: Data\."):
        faults(write(tmp_path / "a.xlsb", ROWS), sheet="Chart")


def test_a_workbook_is_read_under_another_kind_s_name(tmp_path):
    path = Path(write(tmp_path / "a.xlsx", ROWS)).rename(tmp_path / "a.xls")
    assert faults(str(path))["id"] == {5: "#REF!"}


def test_an_empty_workbook_is_refused(tmp_path):
    openpyxl.Workbook().save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="is empty"):
        faults(str(tmp_path / "a.xlsx"))


@pytest.mark.parametrize("suffix", [".xlsx", ".xlsb", ".xls", ".ods"])
def test_a_cut_off_workbook_is_refused(tmp_path, suffix):
    path = Path(write(tmp_path / f"a{suffix}", ROWS))
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(DataError, match="cut off"):
        faults(str(path))


def wages(tmp_path, cells, **settings):
    path = write(tmp_path / "a.xlsx", [["id", "wage"], *map(list, enumerate(cells, start=1))])
    return read_table(path, Request({"id": "id", "wage": "number"}), Reading(**settings)).frame.wage.tolist()


def test_text_that_may_have_a_point_between_thousands_is_not_guessed(tmp_path):
    cells = ["15.352", "980", "4.586 €"]
    with pytest.raises(DataError, match="Set `decimal`"):
        wages(tmp_path, cells)
    assert wages(tmp_path, cells, decimal="comma") == [15352, 980, 4586]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([15.352, "980", 4.586], [15.352, 980, 4.586]),
        (["15,352", "980"], [15352, 980]),
        (["15.352", "1.5", "2.25", "0.125"], [15.352, 1.5, 2.25, 0.125]),
    ],
)
def test_other_numbers_need_no_setting(tmp_path, cells, expected):
    assert wages(tmp_path, cells) == expected
