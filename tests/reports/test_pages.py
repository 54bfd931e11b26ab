"""The report on a candidate that fails, whose groups have names that look like code."""

import io
import re
from html import escape
from pathlib import Path

import openpyxl
import pytest

from fairgate.gate.decision import Workload
from fairgate.gate.practice import PracticeComparison, SelectionResult
from fairgate.gate.results import Estimate
from fairgate.ops.simulate import simulate_audits
from fairgate.reports.answers import answers
from fairgate.reports.pages import promotion_report
from tests.workspaces import HOSTILE, add_each

pytestmark = pytest.mark.slow

NAMES = {"Black": HOSTILE, "Hispanic": "=1+1", "Asian": "$\\frac$ 名<i>", "American Indian": "{{ 7 * 7 }}"}

SHOWN_FONT_SIZE = """each => {
    const {a, b} = each.getScreenCTM();
    return parseFloat(getComputedStyle(each).fontSize) * Math.hypot(a, b);
}"""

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


def test_two_printed_pages_carry_the_decision_unless_all_is_asked_for(programme, page):
    def pages():
        return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4")))

    page.goto(Path(programme.decision(1).report).as_uri())
    assert pages() <= 2
    page.get_by_label("Show and print all of it").check()
    assert pages() > 4


def test_at_a_telephones_width_every_chart_shows_its_points(programme, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(Path(programme.decision(1).report).as_uri())
    page.get_by_label("Show and print all of it").check()
    boxes = page.locator(".plot circle, figure > svg").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect())"
    )
    assert len(boxes) > 10
    assert all(0 <= box["left"] < box["right"] <= 390 for box in boxes)
    sizes = page.locator("svg text").evaluate_all(f"all => all.map({SHOWN_FONT_SIZE})")
    assert min(sizes) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_figures_are_worded_as_sentences(programme):
    workload = Workload(file="cases.csv", cases=900, months=1, flags={"overpayment": 69})
    decision = programme.decision(1).model_copy(update={"verdict": "review", "workload": workload})
    page = promotion_report(decision)
    assert "69 flags a month for overpayment" in page
    assert re.search(r"\d+% comes from filing method", page)
    assert not re.search(r"\b0 (passed|failed)", page)


def test_no_follow_up_is_offered_for_a_version_that_cannot_serve(programme):
    decision = programme.decision(1).model_copy(update={"verdict": "review", "obstacle": "It is superseded."})
    assert answers(decision, public=False)[-1].status == "Another version"


def test_every_check_has_its_plain_name(programme):
    checks = programme.record.report(1).decode().partition('id="checks"')[2]
    assert "Flags per true error" in checks
    assert not re.search(r">(burden|refer|false_positive_rate)<", checks)


def test_the_first_screen_gives_the_verdict_and_answers_four_questions(programme, page):
    decision = programme.decision(1)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(Path(decision.report).as_uri())
    for text in (
        "Fail: this model may not be used",
        "What happens next",
        "Of 1,000 people in “=1+1” with no overpayment",
    ):
        assert page.get_by_text(text).first.bounding_box()["y"] < 500
    assert page.locator(".answer .plot").count() == 4
    assert page.locator(".answer").last.bounding_box()["y"] < 650
    assert page.locator(".findings li").count() == len(decision.findings)
    assert len(decision.findings) < 8
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_on_a_telephone_a_failed_report_opens_with_the_failure(programme, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(Path(programme.decision(1).report).as_uri())
    assert page.locator(".answer strong").all_inner_texts()[:2] == ["✗ Harm is shown", "✓ Yes"]


def test_the_tally_counts_every_check_that_the_report_marks_as_failed(programme, page):
    decision = programme.decision(1)
    checks = tuple(each for each in decision.checks if each.leads_to != "fail")
    page.set_content(promotion_report(decision.model_copy(update={"verdict": "review", "findings": ()})))
    marked = page.locator("#checks td .mark.fail").count()
    assert page.locator(".answer .row", has_text="Failed").locator(".figure").inner_text() == str(marked)
    lenient = decision.model_copy(update={"verdict": "review", "findings": (), "checks": checks})
    plot = answers(lenient, public=False)[-1].plot
    assert int(plot.rows[-1].text) == sum(each.status == "fail" for each in checks) > 0
    assert "none can rule the model out" in plot.key


def test_two_figures_for_errors_found_come_with_the_reason(programme, page):
    decision = programme.decision(1)
    side = SelectionResult(flagged=0.03, recall=0.123, precision=0.5, worst=None)
    gain = Estimate(value=0.05, low=0.01, high=0.09)
    comparison = PracticeComparison(
        class_="overpayment",
        model=side,
        practice=side,
        recall_gain=gain,
        money_gain=None,
        overlap=0.5,
        worse=False,
        fairer=False,
    )
    page.set_content(promotion_report(decision.model_copy(update={"practice": (comparison,)})))
    own, said = decision.classes["overpayment"], page.locator(".answer", has_text="Is it better").inner_text()
    assert "flags 3.0% of cases, to match today's practice, and so finds 12%" in said
    assert f"it would flag {own.flagged:.1%}, and find {own.recall:.0%}" in said
