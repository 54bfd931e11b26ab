"""The report on a candidate that fails, whose groups have names that look like code."""

import io
from html import escape
from pathlib import Path

import openpyxl
import pytest

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import HOSTILE, add_each

NAMES = {"Black": HOSTILE, "Hispanic": "=1+1", "Asian": "$\\frac$ 名<i>", "American Indian": "{{ 7 * 7 }}"}

either_copy = pytest.mark.parametrize("public", [False, True], ids=["signed", "public"])


@pytest.fixture(scope="module")
def programme(programme_at):
    groups = {"race": {"column": "race", "reference": "White"}}
    programme = programme_at("empty", groups=groups, about={"owner": HOSTILE})
    years = [simulate_audits(year, 8000, proxy=True).replace({"race": NAMES}) for year in (2021, 2022)]
    for audits in years:
        audits.loc[0, "race"] = "one person's answer"
    add_each(programme, *years)
    programme.retrain()
    return programme


@either_copy
def test_names_stay_text_in_the_page(programme, page, tmp_path, public):
    (tmp_path / "report.html").write_bytes(programme.record.report(1, public=public))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("th", has_text=HOSTILE).count() > 0
    assert page.locator(".plot span", has_text=HOSTILE).count() > 0
    assert page.locator("script").count() == 0
    assert page.locator("b", has_text="x").filter(has_not_text=" ").count() == 0


@either_copy
def test_names_stay_text_in_the_spreadsheet(programme, public):
    sheet = openpyxl.load_workbook(io.BytesIO(programme.record.workbook(1, public=public))).active
    assert {cell.data_type for row in sheet for cell in row if cell.value == "=1+1"} == {"s"}


def test_names_stay_text_in_a_notebooks_table(programme):
    shown = programme.decision(1)._repr_html_()
    assert escape(NAMES["Asian"]) in shown.partition("<table")[2]
    assert "<i>" not in shown


@either_copy
def test_one_persons_answer_is_not_shown_as_a_group(programme, public):
    assert b"one person" not in programme.record.report(1, public=public)


def test_the_first_screen_gives_verdict_reasons_and_what_happens_next(programme, page):
    decision = programme.decision(1)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(Path(decision.report).as_uri())
    for text in (
        "Fail: this model may not be used",
        "What happens next",
        "Of 1,000 people in “=1+1” with no overpayment",
    ):
        assert page.get_by_text(text).first.bounding_box()["y"] < 500
    assert page.locator(".findings li").count() == len(decision.findings)
    assert len(decision.findings) < 8
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
