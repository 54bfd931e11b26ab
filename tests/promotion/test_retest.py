"""The champion meets every stored audit on its signed terms, or somebody is told."""

import pytest
import yaml

from fairgate.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion import retest
from fairgate.promotion.version import ModelVersion
from tests.promotion.edits import EDITS, marked_random
from tests.scoring.support import month_of_cases, score
from tests.workspaces import (
    WHY,
    add,
    add_years,
    configure,
    save,
    sign,
    small_config,
    unfair_year,
    workspace_of,
)

QUICK_EDITS = ("rename a class", "remove a group", "add selection")
RACE = {"race": {"column": "race", "reference": "White"}}


def open_alerts(programme):
    return {alert.kind: alert.severity for alert in programme.alerts.open()}


def regatings(programme):
    events = [entry.event for entry in programme.record.entries() if entry.event.kind == "reassessment"]
    return [each.judgements[0] for each in events if each.source == "corrected_audits"]


def undo_edits(programme):
    (programme.root / "fairgate.yaml").write_text(yaml.safe_dump(small_config(), sort_keys=False))


@pytest.mark.parametrize(
    "edit", [name if name in QUICK_EDITS else pytest.param(name, marks=pytest.mark.slow) for name in EDITS]
)
def test_no_edit_to_the_config_shields_the_champion(promoted, edit):
    programme = configure(promoted, **EDITS[edit])
    assert add(programme, marked_random(unfair_year(2023, 2000))).status == "accepted"
    assert not programme.service().serving
    assert open_alerts(programme)["gate_failed"] == "critical"


@pytest.mark.slow
def test_the_champion_must_meet_a_new_group_too(promoted):
    audits = simulate_audits(2023, 4000)
    audits.loc[audits.race == "Black", "job_contacts"] = 0
    add(configure(promoted, groups=RACE), audits)
    assert "Black" in promoted.service().suspension.reason


@pytest.mark.slow
def test_failing_on_signed_and_added_groups_gives_two_different_reasons(promoted):
    audits = unfair_year(2023, 15_000)
    audits.loc[audits.race == "Black", "job_contacts"] = 0
    add(configure(promoted, groups=RACE), audits)
    signed, added = promoted.service().suspensions
    assert "women" in signed.reason
    assert "Black" in added.reason


@pytest.mark.slow
def test_an_unfair_year_is_not_diluted_by_a_large_fair_one(promoted):
    promoted.ingest([unfair_year(2023, 2000), simulate_audits(2024, 20_000)])
    assert not promoted.service().serving


@pytest.mark.slow
def test_a_code_that_no_signed_group_covers_does_not_stop_the_test(promoted):
    audits = unfair_year(2023, 2000)
    audits.loc[:20, "sex"] = "X"
    add(configure(promoted, groups={"sex": {"values": {"other": ["X"]}}}), audits)
    assert not promoted.service().serving


@pytest.mark.slow
def test_audits_that_were_not_random_do_not_suspend_it(promoted):
    picked = unfair_year(2023, 2000).assign(chosen="by a tip", case_id=lambda rows: "tip " + rows.case_id)
    programme = configure(promoted, **EDITS["add selection"])
    programme.ingest([marked_random(simulate_audits(2023, 2000)), picked])
    assert programme.service().serving
    assert programme.service().untested == ()


def test_a_champion_that_cannot_be_tested_is_reported_and_tried_again(promoted):
    programme = configure(promoted, **EDITS["remove a group"])
    audits = unfair_year(2023, 2000)
    add(programme, audits.drop(columns="sex"))
    assert open_alerts(programme)["untested"] == "critical"
    assert "without sex" in programme.status().untested[0]
    assert "evidence" in [check.part for check in programme.operations.doctor().checks if not check.ok]
    assert programme.service_changes[-1].fault

    add(programme, audits, "with every column.csv")
    assert programme.service().untested == ()
    assert "untested" not in open_alerts(programme)
    assert not programme.service().serving


@pytest.mark.slow
def test_a_group_added_after_the_audits_is_untested_until_the_edit_is_undone(promoted):
    add_years(promoted, 2023, cases=1000)
    assert "without race" in configure(promoted, groups=RACE).retest().untested[0]
    head = promoted.record.head()
    promoted.retest()
    assert promoted.record.head() == head
    undo_edits(promoted)
    assert promoted.retest().untested == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"data": {"codes": {"sex": {"F": "M"}}}}, "women"),
        ({"data": {"missing": ["F"]}}, "women"),
        ({"data": {"selection": {"column": "chosen", "random": ["mistyped"]}}}, "selection"),
    ],
)
def test_an_edit_that_hides_the_evidence_leaves_it_untested(promoted, edit, cause):
    add(configure(promoted, **edit), marked_random(unfair_year(2023, 2000)))
    assert cause in promoted.service().untested[0]


def test_a_mistyped_weight_is_quarantined_and_hides_nothing(promoted):
    audits = unfair_year(2023, 2000)
    slip = audits.index[(audits.sex == "F") & (audits.job_contacts > 2) & (audits.finding == "No error")][0]
    audits.loc[slip, "weight"] = 3_000_000
    assert add(promoted, audits).quarantined == 1
    assert not promoted.service().serving


@pytest.mark.slow
def test_a_weight_that_drowns_its_group_leaves_the_champion_untested(promoted):
    audits = unfair_year(2023, 2000)
    slip = audits[(audits.sex == "F") & (audits.job_contacts > 2) & (audits.finding == "No error")][:1]
    # Sent alone, the row has no other weights beside it to give it away.
    promoted.ingest([audits.drop(slip.index), slip.assign(weight=3_000_000)])
    assert "women" in promoted.service().untested[0]
    assert open_alerts(promoted)["untested"] == "critical"


@pytest.mark.slow
def test_audits_that_a_crash_left_unmet_are_met_before_anything_is_scored(promoted, monkeypatch, tmp_path):
    with monkeypatch.context() as crashed:
        crashed.setattr(retest, "retest", lambda *_: None)
        add(promoted, unfair_year(2023, 2000))
    assert promoted.service().untested
    with pytest.raises(UsageError, match="suspended"):
        promoted.score(save(promoted, simulate_audits(2024, 100)), out=tmp_path / "scores.csv")
    assert not (tmp_path / "scores.csv").exists()


@pytest.mark.slow
def test_a_policy_that_was_signed_with_alert_only_alerts(stored):
    programme = configure(stored, gate={"on_champion_failure": "alert"})
    sign(programme, programme.retrain().version)
    add(programme, unfair_year(2023, 2000))
    assert programme.service().serving
    assert open_alerts(programme)["gate_failed"] == "critical"
    assert programme.service_changes[-1].fault


@pytest.mark.slow
def test_corrected_audits_put_the_champion_through_the_gate_again_once(promoted):
    add(promoted, simulate_audits(2022, 4000)[:3].assign(amount=1), replace=True)
    promoted.retest()
    assert [each.verdict for each in regatings(promoted)] == ["pass"]


@pytest.mark.slow
def test_regatings_share_one_error_rate(promoted):
    for amount in (1, 2):
        add(promoted, simulate_audits(2022, 4000)[:3].assign(amount=amount), f"{amount}.csv", replace=True)
    assert [each.share for each in regatings(promoted)] == pytest.approx([1 / 2, 1 / 6])


@pytest.mark.slow
@pytest.mark.parametrize("edit", [{}, EDITS["rename a class"]], ids=["as signed", "after an edit"])
def test_corrections_that_fail_the_gate_suspend_the_champion(promoted, edit):
    audits = simulate_audits(2022, 4000)
    add(configure(promoted, **edit), audits.assign(finding=audits.finding[::-1].to_numpy()), replace=True)
    assert regatings(promoted)[-1].verdict == "fail"
    assert not promoted.service().serving
    assert open_alerts(promoted) == {"gate_failed": "critical"}


def test_withdrawing_its_test_year_suspends_the_champion(promoted):
    assert promoted.withdraw(3, reason=WHY).suspended


@pytest.mark.slow
def test_a_retest_takes_flag_rates_from_the_lists_of_the_audits_own_months(promoted):
    def scored_cases():
        alone = ModelVersion(workspace_of(promoted).snapshot(), 1).model.test_on_later_audits().tests[0]
        return alone.inputs.evidence.everyone.caseload is not None

    add(promoted, simulate_audits(2023, 200).assign(key_week="2023-01-20"))
    score(promoted, month_of_cases("2023-02-15", 1000, seed=2), worklist="february.csv")
    score(promoted, month_of_cases("2023-01-15", 1000))
    assert not scored_cases()
    listed = score(promoted, month_of_cases("2023-01-15", 1000), worklist="january.csv")
    assert scored_cases()
    promoted.withdraw(list=listed.list, reason=WHY)
    assert not scored_cases()
