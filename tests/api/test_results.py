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
