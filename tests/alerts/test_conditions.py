from datetime import timedelta

import pytest

from fairgate.alerts import conditions
from fairgate.alerts.store import AlertStore
from fairgate.core.clock import now, today
from fairgate.core.errors import UsageError
from fairgate.monitoring import report
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import WHY, add_years, configure, workspace_of


def open_topics(programme):
    return [(alert.kind, alert.subject) for alert in programme.alerts.open()]


def test_audits_that_do_not_arrive_are_stale_until_they_do(stored, monkeypatch):
    programme = configure(stored, monitoring={"audits_every_days": 10})
    assert open_topics(programme) == []
    with monkeypatch.context() as later:
        later.setattr(conditions, "today", lambda: today() + timedelta(11))
        assert open_topics(programme) == [("stale", "audits")]
    add_years(programme, 2023, cases=10)
    assert open_topics(programme) == []


@pytest.mark.slow
def test_a_comparison_of_two_files_does_not_count_as_watching_the_champion(promoted, monkeypatch):
    programme = configure(promoted, monitoring={"cases_every_days": 10})
    monkeypatch.setattr(conditions, "today", lambda: today() + timedelta(11))
    monkeypatch.setattr(report, "now", lambda: now() + timedelta(11))
    programme.monitor(simulate_audits(2023, 40), reference=simulate_audits(2022, 40))
    assert open_topics(programme) == [("stale", "cases")]


def test_a_review_alert_clears_once_signed(pending):
    assert open_topics(pending) == [("review_needed", "version 1")]
    pending.approve(1, reason=WHY)
    assert open_topics(pending) == []


def test_a_suspension_is_an_alert_until_it_is_lifted(promoted):
    promoted.suspend(reason="A complaint.")
    (alert,) = promoted.alerts.open()
    assert alert.kind == "suspended"
    assert "complaint" not in alert.message
    with pytest.raises(UsageError, match="clears when that changes"):
        promoted.alerts.close(alert.number, reason="Noise.")
    promoted.resume(reason="It was unfounded.")
    assert open_topics(promoted) == []


@pytest.mark.slow
def test_a_failed_version_is_not_said_to_be_mended_when_another_follows_it(stored):
    assert configure(stored, classes={"overpayment": {"min_recall": 0.95}}).retrain().verdict == "fail"
    configure(stored, classes={"overpayment": {"min_recall": None}}).retrain()
    cleared = [each for each in AlertStore(workspace_of(stored).database).all() if each.change == "cleared"]
    assert [each.message.partition(". ")[2] for each in cleared] == [
        "Version 1 still fails, but it is no longer the candidate."
    ]
