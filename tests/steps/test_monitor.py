from pathlib import Path

import numpy as np
import pytest
from evidently.ui.workspace import Workspace as EvidentlyWorkspace

from fairgate.core.errors import UsageError
from fairgate.monitoring.watch import monitor_file
from fairgate.ops.due import follow_up
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.decide import retrain
from fairgate.storage.windows import Windows
from tests.workspaces import HOSTILE, add, add_years, configure, save, sign, unfair_year


def window(cases=3000, seed=1):
    return simulate_audits(2023, cases, seed=seed).drop(columns=["finding", "amount"])


def monitor(workspace, frame, name="window.csv", **options):
    return monitor_file(workspace, save(workspace, frame, name), **options)


def topics(result):
    return {alert.topic for alert in result.alerts if alert.change != "cleared"}


def test_an_unchanged_window_is_quiet_and_its_recall_is_an_estimate(promoted):
    result = monitor(promoted, window())
    assert (result.alerts, result.window.realised_recall) == ([], {})
    assert 0.2 < result.window.expected_recall["overpayment"] < 0.45
    assert b"an estimate" in promoted.files.get(result.window.report)


def test_faults_are_named_by_importance_and_without_values(promoted):
    cases = window().drop(columns="job_contacts")
    cases["weekly_benefit"] *= 100
    cases.loc[:300, "state"] = "Atlantis"
    result = monitor(promoted, cases)
    assert {("missing", "job_contacts"), ("drift", "weekly_benefit"), ("unseen", "state")} <= topics(result)
    assert (result.alerts[0].subject, result.alerts[0].severity) == ("job_contacts", "critical")
    assert "Atlantis" not in str(result.alerts)
    (cents,) = (alert.message for alert in result.alerts if alert.subject == "weekly_benefit")
    assert "median is about 100 times" in cents
    assert cents.endswith("Seen in window.csv, with version 1.")
    assert "lacks job_contacts, so `score` refuses it" in result.untested[-1]


def test_a_change_between_columns_is_caught_by_the_classifier(empty):
    reference, cases = window(seed=2), window()
    cases["weekly_benefit"] = np.random.default_rng(0).permutation(cases.weekly_benefit)
    result = monitor(empty, cases, reference=save(empty, reference, "reference.csv"))
    assert topics(result) == {("drift", "all features together")}
    with pytest.raises(UsageError, match="--reference"):
        monitor(empty, cases)


def test_a_lasting_problem_alerts_once_then_when_it_worsens_or_clears(promoted):
    changes = []
    for seed, blank in enumerate([0.2, 0.22, 0.6, 0]):
        cases = window(1000, seed)
        result = monitor(promoted, cases.assign(occupation=cases.occupation.mask(cases.index < 1000 * blank)))
        changes.append([alert.change for alert in result.alerts if alert.topic == ("missing", "occupation")])
    assert changes == [["raised"], [], ["worsened"], ["cleared"]]


def test_disparity_needs_no_outcomes(promoted):
    result = monitor(promoted, unfair_year(2023).drop(columns="finding"))
    assert ("disparity", "sex: women (overpayment)") in topics(result)
    assert not promoted.state().suspended
    too_few_to_clear = monitor(promoted, window(150))
    assert "sex: women (overpayment)" in [alert.subject for alert in too_few_to_clear.ongoing]


def test_a_small_groups_lasting_disparity_is_found_over_windows_but_not_by_repeating_one(stored):
    workspace = add_years(
        configure(stored, groups={"race": {"column": "race", "reference": "White"}}), 2020, 2021, 2022
    )
    sign(workspace, retrain(workspace))
    year = simulate_audits(2023, 4800, seed=1).drop(columns="finding")
    year.loc[(year.race == "Asian") & (year.index % 4 == 0), "job_contacts"] = 0
    months = [cases for _, cases in year.groupby(year.key_week.str[:7])]
    topic = ("disparity", "race: Asian (overpayment)")
    assert not any(topic in topics(monitor(workspace, months[0][step:], f"{step}.csv")) for step in range(4))
    alert = next(a for cases in months[1:] for a in monitor(workspace, cases).alerts if a.topic == topic)
    assert alert.message.startswith("Over the last")


def test_late_audits_give_realised_recall_and_can_suspend(promoted):
    audits = unfair_year(2023)
    key = monitor(promoted, audits.query("key_week < '2023-07'").drop(columns="finding")).window.key
    add(promoted, audits)
    follow_up(promoted)
    updated = Windows(promoted.database).get(key)
    assert updated.audits == (audits.key_week < "2023-07").sum()
    assert set(updated.realised_recall) == {"overpayment", "underpayment"}
    assert promoted.state().suspended


def test_outcomes_of_flagged_cases_alone_are_not_taken_for_random_audits(promoted):
    cases = unfair_year(2023)
    result = monitor(promoted, cases.assign(finding=cases.finding.where(cases.job_contacts == 0)))
    assert "not shown to be a random sample" in " ".join(result.untested)
    assert not promoted.state().suspended
    assert ("gate_failed", "champion, version 1") in topics(monitor(promoted, cases))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda cases: cases.assign(employers=None), "Drift in 'employers': too few cases have a value"),
        (lambda cases: cases[cases.finding != "Underpayment"], "Recall of underpayment: no audited case"),
        (lambda cases: cases[:20], "the window has 20 cases"),
        (lambda cases: cases[:1].drop(columns=["sex", "key_week", "case_id"]), "no group"),
    ],
)
def test_what_cannot_be_tested_is_reported(promoted, spoil, message):
    result = monitor(promoted, spoil(simulate_audits(2023, 800)))
    assert message in " ".join(result.untested)
    assert b"What could not be tested" in promoted.files.get(result.window.report)


def test_a_constant_column_is_reported(empty):
    reference = save(empty, window(300, 2).assign(state="NE"), "reference.csv")
    result = monitor(empty, window(300).assign(state="NE"), reference=reference)
    assert result.untested == ["Drift in 'state': it has one and the same value throughout."]


def test_evidently_keeps_text_as_text_and_agrees_with_the_alerts(stored, page):
    workspace = configure(stored, groups={"sex": {"values": {"men": ["M"], "women": None, HOSTILE: ["F"]}}})
    sign(workspace, retrain(workspace))
    cases = simulate_audits(2023, 2000)
    cases.loc[:600, "state"] = HOSTILE
    cases.loc[601, "state"] = "one person's value"
    monitor(workspace, cases)
    result = monitor(workspace, cases)
    path = Path(workspace.files.locate(result.window.evidently))
    assert "one person" not in path.read_text()
    page.goto(path.as_uri())
    page.locator(".xtick text", has_text=HOSTILE).first.wait_for()
    assert page.locator("tr", has_text=f"sex: {HOSTILE} (overpayment)").count() == 1
    assert page.locator("b").count() == 0
    assert page.locator("td", has_text="ALARM").count() == len(result.ongoing) > 0
    dashboard = EvidentlyWorkspace.create(str(workspace.store / "evidently"))
    (project,) = dashboard.list_projects()
    assert (len(dashboard.list_runs(project.id)), len(project.dashboard.model().panels)) == (1, 5)
