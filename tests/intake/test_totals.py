import pandas as pd
import pytest

from fairgate.config.data import Reading
from fairgate.intake import delimited
from fairgate.intake.columns import Request
from fairgate.intake.read import IS_A_TOTAL, ROW, read_table
from tests.intake.writers import SHEETS, write

REQUEST = Request({"id": "id", "degree": "code", "size": "code", "wage": "number"}, period="month")
CASES = [
    ["office", "id", "month", "degree", "size", "wage"],
    ["n", 11, 202305, "Total", 1, 10.5],
    ["n", 12, 202305, "Partial", 2, 20],
    ["s", 13, 202306, "None", 4, 30],
]
TOTALS = {
    "labelled in an unread column": [["Total", None, None, None, None, 60.5]],
    "labelled in the id": [[None, "Grand total:", None, None, None, 60.5]],
    "labelled in the period": [[None, None, "TOTAL (3 cases)", None, None, None]],
    "with a period": [[None, "Total", 202306, None, None, 60.5]],
    "with summed codes": [["Total", 36, 606916, None, 7, 60.5]],
    "without a label": [[None, None, None, None, None, 60.5]],
    "with an average": [["Sum", None, None, None, None, 60.5], ["Average", None, None, None, None, 20.17]],
}


def read(path, rows):
    return read_table(write(path, rows), REQUEST, Reading())


@pytest.mark.parametrize("form", TOTALS)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_total_is_left_out(tmp_path, suffix, form):
    table = read(tmp_path / f"a{suffix}", CASES + TOTALS[form])
    assert table.frame.id.tolist() == ["11", "12", "13"]
    assert not table.all_faults
    assert table.totals == (5, 6)[: len(TOTALS[form])]


@pytest.mark.parametrize("suffix", SHEETS)
def test_a_short_total_after_an_empty_row_is_left_out_with_a_note(tmp_path, suffix):
    table = read(tmp_path / f"a{suffix}", [*CASES, [], ["Total", 60.5]])
    assert not table.all_faults
    assert table.notes == ["Row 6 is a total, not a case, and was left out."]


@pytest.mark.parametrize(
    "last",
    [
        ["s", 14, None, "Total", None, 60.5],
        ["s", 14, 202306, "None", 7, 60.5],
        ["Total Care Ltd", 14, 202306, "None", 1, 5],
        ["Total Care Ltd", 14, 202306, None, None, 5],
        ["s", 14, None, None, None, None],
        [None, None, None, None, None, 5],
    ],
)
def test_a_case_that_looks_a_little_like_a_total_stays(tmp_path, last):
    assert len(read(tmp_path / "a.csv", [*CASES, last]).frame) == 4


def test_a_broken_last_row_is_no_total_for_starting_like_one(tmp_path):
    table = read(tmp_path / "a.csv", [*CASES, ["Total Care", "Ltd", 14, 202306, "None", 1, 5]])
    assert [row.row for row in table.broken] == [5]


def test_only_the_foot_of_a_long_file_is_a_total(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 400)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 5)
    cases = [["n", at, 202305, "None", 1, 2] for at in range(60)]
    cases[20:30] = [[f"Total {at}", at, None, None, None, 2] for at in range(10)]
    table = read(tmp_path / "a.csv", [CASES[0], *cases, [None, None, None, None, None, 120]])
    assert table.frame[ROW].tolist() == list(range(2, 62))
    assert table.totals == (62,)


def test_a_total_among_typed_rows_keeps_its_place_as_a_bad_row(tmp_path):
    frame = pd.DataFrame([*CASES[1:], [None, "Total", None, None, None, 60.5]], columns=CASES[0])
    frame.astype({"id": "str"}).to_parquet(tmp_path / "a.parquet")
    (fault,) = read_table(str(tmp_path / "a.parquet"), REQUEST, Reading()).all_faults
    assert fault.reason == IS_A_TOTAL
    assert fault.rows.tolist() == [4]


@pytest.mark.parametrize("errors", [0, 1, 2])
def test_a_labelled_total_is_left_out_although_its_sum_is_also_a_code(tmp_path, errors):
    cases = [[f"case {number}", int(number < errors)] for number in range(4)]
    path = write(tmp_path / "a.csv", [["name", "finding"], *cases, ["Total", errors]])
    assert read_table(str(path), Request({"finding": "code"}), Reading()).totals == (6,)
