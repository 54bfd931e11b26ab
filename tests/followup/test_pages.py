"""What the site and the regulator's draft say of a champion that findings have suspended."""

import io

import docx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fairgate.followup.casework import describe_casework
from fairgate.followup.sent_flags import VersionFlags
from fairgate.promotion.version import ModelVersion
from fairgate.site.in_service import answers_in_service
from tests.reports.disclosure import Reader
from tests.scoring.support import notice_of, send, take
from tests.site.support import enter, served
from tests.workspaces import configure, copy_of, sign, workspace_of

pytestmark = pytest.mark.slow

ALL = slice(None)
CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"


@pytest.fixture(scope="module")
def scored(review_template, caseload, truth, tmp_path_factory):
    programme = copy_of(review_template, tmp_path_factory.mktemp("pages") / "programme")
    sign(programme, 1)
    programme = configure(programme, about={"appeal": "Write to the tribunal."})
    listed = send(programme, caseload)[1][["case_id", "flag"]].merge(truth[["case_id", "sex", "key_week"]])
    return programme, listed.assign(month=listed.key_week.str[5:7].astype(int))


@pytest.fixture(scope="module")
def suspended(scored, tmp_path_factory):
    """Hardly any flagged woman has an error. Fourteen people are owed 1,406, and six do not respond."""
    programme, rows = copy_of(scored[0], tmp_path_factory.mktemp("suspended") / "programme"), scored[1].copy()
    adverse, woman = rows.flag == "overpayment", rows.sex == "F"
    rows["finding"] = np.where(adverse & ~woman & (rows.index % 5 > 0), "Overpayment", "No error")
    rows.loc[rows.index[adverse & woman][:1], "finding"] = "Overpayment"
    rows["amount"] = np.where(rows.finding == "Overpayment", 100 + rows.index % 97, 0)
    owed = [*rows.index[adverse & woman][1:7], *rows.index[~adverse][:8]]
    rows.loc[owed, "finding"], rows.loc[owed, "amount"] = "Underpayment", [106, *[100] * 13]
    rows.loc[rows.index[adverse & woman][7:13], "finding"] = "no response"
    programme.findings(rows[["case_id", "finding", "amount"]])
    assert programme.service().suspended
    return programme, rows


@pytest.fixture(scope="module")
def site(suspended):
    with served(suspended[0]) as address:
        yield address


def test_the_front_page_adds_up_sums_that_are_too_small_to_show_apart(site, suspended, page):
    enter(page, site)
    rows = suspended[1]
    overpaid = rows.amount[rows.finding == "Overpayment"].sum()
    expect(page.locator(".answer", has_text="What money")).to_contain_text(
        f"{overpaid:,} overpaid, 1,406 owed"
    )


def test_an_acknowledged_critical_alert_is_not_nothing(site, suspended, page):
    for alert in suspended[0].alerts.open():
        suspended[0].alerts.acknowledge(alert.number)
    enter(page, site)
    expect(page.locator(".answer", has_text="awaits you").locator("strong")).to_have_text(
        "✗ 1 critical alert is still open"
    )


def test_the_history_has_the_points_that_were_accepted(site, suspended, page):
    enter(page, f"{site}/history")
    points = page.locator(".item", has_text="Approved version 1").locator("li")
    expect(points).to_have_text([each.replace("`", "") for each in suspended[0].decision(1).to_acknowledge])
    assert points.count()


def test_the_findings_tab_shows_the_failure(site, page):
    enter(page, f"{site}/findings")
    expect(page.locator(".verdict.fail")).to_contain_text("People in “women” (sex) are worse off.")
    expect(page.get_by_role("heading", level=2)).to_have_text("Version 1, the champion, suspended")


def test_the_summaries_give_no_figure_that_the_findings_page_rounds_or_hides(site, suspended, page):
    rows = suspended[1]
    assert (rows.finding[rows.flag == "underpayment"] == "Underpayment").sum() == 8
    enter(page, site)
    totals = []
    for path in ("/findings/1/report", "/findings"):
        page.goto(site + path)
        lines = page.locator("table", has_text="The report said").first.locator("tbody tr")
        totals.append([[cell.split()[0] for cell in line[:5]] for line in lines.evaluate_all(CELLS)])
    assert totals[0] == totals[1]

    page.goto(site)
    answer = page.locator(".answer", has_text="Are its flags right?")
    expect(answer).to_contain_text(f"Flags sent: {round(len(rows), -1):,}.")
    expect(answer).to_contain_text("flags for underpayment with an outcome, fewer than 10 were right.")
    expect(answer.locator("strong")).to_contain_text(f"{totals[0][0][4]} for overpayment")
    assert "underpayment" not in answer.locator("strong").inner_text()


def test_the_front_page_does_not_give_away_the_first_few_findings(scored, tmp_path):
    programme, rows = copy_of(scored[0], tmp_path / "programme"), scored[1]
    programme.findings(rows.query("flag == 'overpayment'")[["case_id"]][:3].assign(finding="Overpayment"))
    answers = answers_in_service(programme.record, programme.decision(1))
    (answer,) = (each for each in answers if each.question == "Are its flags right?")
    assert (answer.status, answer.plot) == ("Too few to show", None)
    assert "Worked: under 10." in answer.sentence


@pytest.mark.parametrize("path", ["/findings", "/findings/1/report"])
def test_on_a_telephone_no_column_is_out_of_sight(site, page, path):
    page.set_viewport_size({"width": 390, "height": 800})
    enter(page, site + path)
    edges = page.locator("td").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    assert 0 < max(edges) <= 390


def test_no_small_count_and_no_single_amount_can_be_solved_for_on_the_findings_page(site, suspended, page):
    rows = suspended[1].query("flag == 'overpayment'")
    kinds = rows.finding.map({"Overpayment": 0, "No error": 1, "Underpayment": 1, "no response": 2})
    counts = np.zeros((12, 2, 3))
    np.add.at(counts, (rows.month - 1, (rows.sex == "M").astype(int), kinds), 1)
    places = {f"{pd.Timestamp(2023, month + 1, 1):%B %Y}": (month, ALL) for month in range(12)}
    places |= {"women (sex)": (ALL, 0), "men (sex)": (ALL, 1), "overpayment": (ALL, ALL)}
    enter(page, f"{site}/findings/1/report")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    tables = page.locator("table", has_text="Must-work flags").all()[:3]
    lines = [line for table in tables for line in table.locator("tbody tr").evaluate_all(CELLS)]
    lines = [line for line in lines if line[0] in places]
    assert len(lines) == len(places)

    reader, money = Reader(counts), Reader(counts)
    money.learns(money.cells(ALL, ALL, 0))
    # A reader would notice if the counts were not rounded.
    is_exact = any(not line[1].endswith("0") for line in lines)
    for label, sent, worked, _, hit_rate, _, _, overpaid, _ in lines:
        cells = reader.cells(*places[label])
        for count in (sent, worked):
            reader.learns(cells) if is_exact else reader.learns_rounded(cells, count)
        if "%" in hit_rate:
            reader.learns_share(reader.cells(*places[label], 0), reader.cells(*places[label], slice(2)))
        if overpaid[0].isdigit():
            money.learns(money.cells(*places[label], 0))
    steps = page.locator("details", has_text="The counts behind it").first.locator("tbody tr")
    for step, *shown in steps.evaluate_all(CELLS):
        for sex, written in enumerate(shown):
            if (reached := written.partition(" of ")[0])[0].isdigit() and step in ("worked", "no response"):
                reader.learns_rounded(reader.cells(ALL, sex, 2 if step == "no response" else ALL), reached)
    assert counts[:, 0, 0].sum() == 1
    assert not any(reader.solves_small(reader.cells(ALL, 0, kind)) for kind in (0, 2))
    assert not money.solves_sum(money.cells(ALL, 0, 0))
    assert len(money.facts) > 10, "the months' sums give nothing away, and are shown"


def test_no_sum_of_a_few_amounts_can_be_solved_for_on_random_findings(scored, tmp_path):
    programme, rows = copy_of(scored[0], tmp_path / "programme"), scored[1]
    for seed in range(4):
        generator = np.random.default_rng(seed)
        chances = generator.choice([0.01, 0.1, 0.5], (13, 2))[rows.month, (rows.sex == "M").astype(int)]
        found = generator.random(len(rows)) < chances * np.where(rows.flag == "overpayment", 1, 0.1)
        results = rows.assign(finding=np.where(found, "Overpayment", "No error"), amount=found * (seed + 1))
        take(programme, results[["case_id", "finding", "amount"]])
        casework = describe_casework(VersionFlags(ModelVersion(workspace_of(programme).snapshot(), 1)))
        cells = rows[found].value_counts(["flag", "month", "sex"]).reset_index()
        reader = Reader(cells["count"].to_numpy())
        reader.learns(reader.cells(ALL))
        for each in (*casework.totals, *casework.months, *casework.groups):
            own = cells.flag == each.flag
            own &= cells.month == each.month.month if each.month else True
            own &= cells.sex == {"women": "F", "men": "M"}[each.group] if each.group else True
            if each.overpaid is not None:
                assert each.overpaid == cells["count"][own].sum() * (seed + 1)
                reader.learns(own.to_numpy(float))
        assert len(reader.facts) > 5
        for by in (["flag"], ["flag", "month"], ["flag", "sex"], ["flag", "month", "sex"]):
            for _, own in cells.groupby(by):
                assert own["count"].sum() >= 10 or not reader.solves_sum(reader.cells(own.index)), (seed, own)


@pytest.mark.parametrize(
    ("framework", "risks"), [("eu", "(d) Specific risks"), ("us", "C. Potential impacts")]
)
def test_the_regulators_draft_gives_the_failure_with_the_results_and_the_risks(suspended, framework, risks):
    draft = docx.Document(io.BytesIO(suspended[0].record.assessment(1, framework=framework)))
    text = "\n".join(each.text for each in draft.paragraphs)
    assert (
        "People in “women” (sex) are worse off." in text.partition(risks)[2].partition("[For the agency")[0]
    )
    assert "Critical alerts that are open: gate failed (1)." in text
    assert "no failure" not in text
    rows = [[cell.text for cell in row.cells] for table in draft.tables for row in table.rows]
    later, at_gate = (row for row in rows if row[0] == "Wrong flags, overpayment")
    version = ModelVersion(workspace_of(suspended[0]).snapshot(), 1)
    (check,) = version.latest_assessment("investigators").failed_blocks
    assert later[2] == f"{check.value:.2f} ({check.low:.2f} to {check.high:.2f})"
    assert later[3].startswith("investigators' findings")
    assert at_gate[3].startswith("failed since")


def test_a_notice_says_how_to_appeal_and_how_to_correct_a_fact(scored, page):
    page.set_content(notice_of(scored[0], scored[1].case_id[0]))
    section = page.locator("section", has_text="or you disagree")
    expect(section).to_contain_text("Write to the tribunal.")
    expect(section).to_contain_text("If a fact is wrong, ask the office")
