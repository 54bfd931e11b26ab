"""How results show in a notebook."""

from html import escape

import pytest

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import HOSTILE


@pytest.fixture(scope="module")
def results(programme_at):
    programme = programme_at("promoted")
    suspended = programme.suspend(reason=HOSTILE)
    return {
        "batches": programme.validate(simulate_audits(2019, 50).assign(**{HOSTILE: 1})),
        "service": suspended,
        "status": programme.status(),
        "signing": programme.resume(reason="Settled."),
    }


@pytest.mark.parametrize("kind", ["batches", "service", "status", "signing"])
def test_users_text_stays_text(results, kind):
    shown = results[kind]._repr_html_()
    assert escape(HOSTILE) in shown
    assert HOSTILE not in shown


def test_a_result_reads_the_same_at_a_prompt_as_in_print(results):
    assert repr(results["status"]) == str(results["status"])
    assert str(results["status"]).startswith("ui-audits-demo\n")


def test_status_says_what_lifts_a_suspension(results):
    assert "`fairgate resume" in str(results["status"])


def test_status_asks_only_for_the_latest_year_to_be_closed(stored):
    assert "close-year" in str(stored.status())
    stored.close_year(2022)
    assert "close-year" not in str(stored.status())


def test_a_decision_prints_a_table_then_each_finding_briefly_then_the_next_step(programme_at):
    decision = programme_at("stored", gate={"limits": None}).retrain()
    lines = str(decision).splitlines()
    assert lines[1].split()[:4] == ["Class", "Flagged", "Errors", "found"]
    figures = decision.classes["overpayment"]
    assert lines[2].split()[:3] == ["overpayment", f"{figures.flagged:.1%}", f"{figures.recall:.1%}"]
    assert decision.findings
    for finding in decision.findings:
        detail = lines[lines.index(f"- [{finding.leads_to}] {finding.title}.") + 1]
        assert any(f"{decision.checks[place].value:.2f} times" in detail for place in finding.checks)
    assert max(len(line.split()) for line in lines) <= 25
    assert "`fairgate approve 1" in lines[lines.index(f"Report: {decision.report}") + 1]
