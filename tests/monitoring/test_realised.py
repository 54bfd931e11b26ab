import pytest

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import add, unfair_year

pytestmark = pytest.mark.slow


def open_topics(programme):
    return [(alert.kind, alert.subject) for alert in programme.alerts.open()]


def test_late_audits_give_a_window_its_realised_recall(promoted):
    audits = simulate_audits(2023, 1500)
    promoted.monitor(audits.query("key_week < '2023-07'").drop(columns="finding"))
    add(promoted, audits)
    (window,) = promoted.record.windows()
    assert window.audits == (audits.key_week < "2023-07").sum()
    assert set(window.realised_recall) == {"overpayment", "underpayment"}


def test_late_audits_can_suspend(promoted):
    add(promoted, unfair_year(2023))
    assert not promoted.service().serving


def test_audits_of_earlier_months_do_not_clear_a_recall_alert(promoted):
    year = simulate_audits(2023, 30_000)
    june = year[year.key_week.str[:7] == "2023-06"]
    promoted.monitor(june.assign(finding=june.finding.sample(frac=1, random_state=0).to_numpy()))
    assert ("recall", "overpayment") in open_topics(promoted)
    add(promoted, year[year.key_week < "2023-03"])
    assert ("recall", "overpayment") in open_topics(promoted)


def test_outcomes_of_flagged_cases_alone_are_not_taken_for_random_audits(promoted):
    cases = unfair_year(2023)
    result = promoted.monitor(cases.assign(finding=cases.finding.where(cases.job_contacts == 0)))
    assert "not shown to be a random sample" in " ".join(result.untested)
    assert promoted.service().serving


def test_a_files_own_random_audits_can_fail_the_champion(promoted):
    alerts = promoted.monitor(unfair_year(2023)).alerts
    assert ("gate_failed", "champion, version 1") in [(alert.kind, alert.subject) for alert in alerts]


def test_a_class_without_audited_errors_is_reported(promoted):
    result = promoted.monitor(simulate_audits(2023, 800).query("finding != 'Underpayment'"))
    assert "Recall of underpayment: no audited case has this error." in result.untested
