import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import HOSTILE, add, configure


@pytest.fixture(scope="module")
def audits():
    stored = pd.concat(simulate_audits(year, 4000) for year in (2020, 2021, 2022))
    return stored.assign(overpaid=stored.amount.where(stored.finding == "Overpayment", 0))


@pytest.fixture(scope="module")
def result(programme_at):
    return programme_at("stored").explore()


def test_rates_by_state(result, audits):
    expected = (audits[audits.state == "OH"].finding == "Overpayment").mean()
    assert result.rates["state"]["OH"]["overpayment"].value == pytest.approx(expected)


def test_rates_by_group_are_weighted(result, audits):
    women = audits[audits.sex == "F"]
    expected = np.average(women.finding == "Underpayment", weights=women.weight)
    assert result.rates["sex"]["women"]["underpayment"].value == pytest.approx(expected)


def test_the_report_gives_a_years_weighted_money(result, audits):
    year = audits[audits.key_week < "2021"]
    assert f"<td>{(year.overpaid * year.weight).sum():,.0f}</td>" in Path(result.report).read_text()


def test_the_report_gives_a_groups_money_per_case(result, audits):
    women = audits[audits.sex == "F"]
    assert (
        f"<td>{np.average(women.overpaid, weights=women.weight):.2f}</td>" in Path(result.report).read_text()
    )


def test_served_counts_only_the_served_cases(stored, audits):
    assert configure(stored, serves={"state": "OH"}).explore(served=True).rows == (audits.state == "OH").sum()


@pytest.mark.slow
def test_its_rules_work_as_a_screen(result, stored):
    decision = configure(stored, screen=result.model_dump(mode="json")["screen"]).retrain()
    rules = decision.baseline.classes["overpayment"]
    assert rules.precision > 1.5 * rules.error_rate


@pytest.mark.slow
class TestASmallStateAndMarkupInAValue:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, programme_at):
        programme, audits = programme_at("empty"), simulate_audits(2020, 6000)
        audits.loc[:29, "state"] = "Tiny"
        add(programme, audits.replace({"separation": {"Quit": HOSTILE}}))
        return programme.explore(by=["state", "separation"])

    def test_the_small_state_is_hidden_with_one_other(self, result):
        hidden = [state for state, rates in result.rates["state"].items() if rates["overpayment"] is None]
        assert "Tiny" in hidden
        assert len(hidden) == 2

    def test_text_stays_text_in_the_tables_and_the_rules(self, result, page):
        page.goto(Path(result.report).as_uri())
        assert page.locator("th", has_text=HOSTILE).count() > 0
        shown = yaml.safe_load(page.locator("pre").inner_text())
        assert shown == {"screen": result.model_dump(mode="json")["screen"]}


def test_the_report_uses_labels_and_units(stored):
    labels = {
        "job_contacts": {"label": "employers approached", "unit": "calls"},
        "state": {"label": "state of the claim", "codes": {"OH": "Ohio"}},
    }
    result = configure(stored, labels=labels).explore()
    page = Path(result.report).read_text()
    assert "<h2>By state of the claim</h2>" in page
    assert "<th>OH</th>" not in page
    assert "<th>Ohio</th>" in page
    assert re.search(r"employers approached: at most [\d.]+ calls", page)
    assert "OH" in result.rates["state"]
