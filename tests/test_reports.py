import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.decide import retrain
from fairgate.record.export import report_copy
from fairgate.reports.public import MIN_COUNT, hide_small, public_assessment
from tests.gate.tables import FAIR, assess, check, policy
from tests.workspaces import HOSTILE, add, configure, decision

NAMES = {"Black": HOSTILE, "Hispanic": "=1+1", "Asian": "$\\frac$ 名", "American Indian": "{{ 7 * 7 }}"}


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    root = tmp_path_factory.mktemp("hostile") / "w"
    workspace = configure(
        root, groups={"race": {"column": "race", "reference": "White"}}, about={"owner": HOSTILE}
    )
    for year in (2021, 2022):
        audits = simulate_audits(year, 8000, proxy=True).replace({"race": NAMES})
        audits.loc[0, "race"] = "one person's answer"
        add(workspace, audits)
    retrain(workspace)
    return workspace


@pytest.mark.parametrize("public", [False, True])
def test_names_stay_text_in_the_page_and_the_spreadsheet(hostile, page, tmp_path, public):
    (tmp_path / "report.html").write_bytes(report_copy(hostile, 1, ".html", public=public))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("th", has_text=HOSTILE).count() > 0
    assert page.locator("svg text", has_text=HOSTILE).count() > 0
    assert (
        page.locator("script").count()
        == page.locator("b", has_text="x").filter(has_not_text=" ").count()
        == 0
    )
    assert "one person" not in page.content()
    sheet = openpyxl.load_workbook(io.BytesIO(report_copy(hostile, 1, ".xlsx", public=public))).active
    assert {cell.data_type for row in sheet for cell in row if cell.value == "=1+1"} == {"s"}


def test_the_first_screen_gives_verdict_reasons_and_what_happens_next(hostile, page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(Path(hostile.files.locate(hostile.state().decision(1).report)).as_uri())
    for text in (
        "Fail: this model may not be used",
        "What happens next",
        "Of 1,000 people in “=1+1” with no overpayment",
    ):
        assert page.get_by_text(text).first.bounding_box()["y"] < 500
    assert page.locator(".findings li").count() == len(decision(hostile, 1).findings) < 8
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_a_public_copy_says_whether_it_was_signed(pending, promoted):
    copies = [report_copy(each, 1, ".html", public=True) for each in (pending, promoted)]
    assert [b"Approved by a reviewer on" in copy for copy in copies] == [False, True]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 400)), min_size=2, max_size=8))
def test_subtraction_gives_no_small_count_back(table):
    cells = np.array(table)
    hidden = hide_small(cells)
    assert (cells[~hidden] >= MIN_COUNT).all()
    assert (
        hidden.all()
        or not hidden.any()
        or (hidden.sum() > 1 and (cells[hidden].sum(axis=0) >= MIN_COUNT).all())
    )


def test_a_public_copy_keeps_the_verdict_and_drops_what_rests_on_small_counts():
    races = {"a": FAIR, "b": (200, 200, 300, 4300), "c": (40, 40, 60, 860), "d": (3, 47, 12, 38)}
    full = assess(
        {("a", race): cells for race, cells in races.items()} | {("b", "a"): FAIR}, policy(("sex", "race"))
    )
    public = public_assessment(full)
    race = {group.group: group for group in public.attributes[1].groups}
    assert [name for name, group in race.items() if group.cases is None] == ["c", "d"]
    assert (check(public, "false_positive_rate", "d").rate, public.verdict) == (None, "fail")
    assert "553" in full.findings[0].message
    assert "553" not in str(public.findings)
    assert not any(each.intersection for each in public.attributes)
    assert public.classes["error"].found == full.classes["error"].found
