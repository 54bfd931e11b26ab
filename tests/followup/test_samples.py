"""From a review to an answer, through the API."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import time_machine

from fairgate.alerts.overdue import overdue_results
from fairgate.core.clock import now
from fairgate.errors import DataError, UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.record.export import verify_pack
from fairgate.reports.public import public_decision
from tests.markers import files_holding
from tests.support import command
from tests.workspaces import WHY, add, add_years, configure, save, sign, state_of, workspace_of

pytestmark = pytest.mark.slow


def draw(programme, caseload, version=1, audits=1500, name="sheet.csv"):
    out = Path(save(programme, caseload)).with_name(name)
    result = programme.sample(version, out.with_name("cases.csv"), audits=audits, out=out)
    return result, pd.read_excel(out) if name.endswith("xlsx") else pd.read_csv(out)


def audited(sheet, truth):
    return truth.loc[truth.case_id.isin(sheet.case_id), ["case_id", "finding", "amount"]]


def unfair(sheet, truth):
    """No woman in the sample has an error. Nearly every man with few job contacts, and so a flag, has."""
    rows = truth[truth.case_id.isin(sheet.case_id)]
    overpaid = (rows.sex == "M") & (rows.job_contacts <= 1) & (np.arange(len(rows)) % 10 > 0)
    return rows[["case_id"]].assign(
        finding=np.where(overpaid, "Overpayment", "No error"), amount=100 * overpaid
    )


def wrong_flags(result):
    (check,) = (c for c in result.checks if (c.test, c.class_) == ("false_positive_rate", "overpayment"))
    return check


def test_no_audit_is_spent_on_a_version_that_nobody_can_approve(in_review, caseload):
    add(in_review, simulate_audits(2021, 5, seed=9))
    with pytest.raises(UsageError, match="audits have changed"):
        draw(in_review, caseload)
    assert state_of(in_review).samples == {}


def test_a_follow_up_settles_the_wrong_flags_in_a_new_decision(in_review, caseload, truth):
    first = in_review.decision(1)
    assert wrong_flags(first).status == "inconclusive"
    assert "What a follow-up sample can settle" in Path(first.report).read_text(encoding="utf-8")
    sample, sheet = draw(in_review, caseload)
    assert (sample.sample, sample.cases, sample.flagged) == (1, 1500, 1200)
    assert list(sheet) == ["case_id", "key_week", "state", "finding", "amount"]
    assert sheet.finding.isna().all()

    result = in_review.findings(audited(sheet, truth)[["case_id", "finding"]], sample=1)
    assert (result.matched, result.unmatched, result.outstanding, result.version) == (1500, 0, 0, 2)
    assert wrong_flags(result).status == "pass"
    assert any("Wrong flags" in line or "wrong" in line.lower() for line in result.cleared)
    second = in_review.decision(2)
    assert second.provenance.model_hash == first.provenance.model_hash
    assert (in_review.decision(1).standing, second.standing) == ("superseded", "pending")
    assert in_review.verify(replay=2).ok

    sign(in_review, 2)
    scores = in_review.score(caseload)
    whole = truth[truth.finding != "Overpayment"].assign(flagged=scores.flag == "overpayment")
    rates, check = (
        whole.groupby(whole.sex.map({"F": "women", "M": "men"})).flagged.mean(),
        wrong_flags(result),
    )
    assert check.low < rates[check.group] / rates[check.reference] < check.high
    assert check.rate == pytest.approx(rates[check.group], rel=0.1)


def test_the_new_decision_keeps_the_money_and_the_comparison_with_practice(in_review, caseload, truth):
    _, sheet = draw(in_review, caseload)
    in_review.findings(audited(sheet, truth), sample=1)
    first, second = in_review.decision(1), in_review.decision(2)
    assert second.classes["overpayment"].money == first.classes["overpayment"].money
    assert second.classes["overpayment"].money_found == first.classes["overpayment"].money_found > 0
    assert second.practice == first.practice != ()
    first_points = Path(second.report).read_text(encoding="utf-8").partition("<nav>")[0]
    assert "Money found." in first_points
    assert "For overpayment, the model" in first_points


def test_sizes_are_compared_without_drawing_anything(in_review, caseload):
    entries = len(state_of(in_review).entries)
    plan = in_review.sample(1, caseload)
    assert plan.sample is None
    assert plan.open_checks == 1
    assert 0 < plan.sizes[0].chance_all_cleared < plan.sizes[-1].chance_all_cleared
    assert len(state_of(in_review).entries) == entries
    assert "No sample" not in str(plan)
    assert "No sample of this caseload is likely to settle one" in str(in_review.sample(1, caseload[:300]))


def test_a_sample_cannot_be_drawn_again_but_its_sheet_can_be_written_again(in_review, caseload):
    _, sheet = draw(in_review, caseload)
    again, same = draw(in_review, caseload)
    assert again.sample == 1
    assert same.equals(sheet)
    with pytest.raises(UsageError, match="cannot be dropped or drawn again"):
        draw(in_review, caseload, audits=1400)
    assert "1,500 of its 1,500 results are still outstanding" in in_review.review(1).points[-1]


def test_a_weighted_caseload_counts_for_its_effective_cases(in_review, caseload, truth):
    weights = np.resize([1, 9], len(caseload))
    _, sheet = draw(in_review, caseload.assign(weight=weights), audits=300)
    in_review.findings(audited(sheet, truth), sample=1)
    assert state_of(in_review).decision(2).caseload_cases == round(weights.sum() ** 2 / (weights**2).sum())


def test_a_gap_that_is_no_longer_shown_but_not_cleared_stays_with_the_signer(programme_at, caseload, truth):
    programme, audits = programme_at("empty"), simulate_audits(2022, 1000).assign(weight=1)
    is_clear = audits.finding == "No error"
    risky = audits[is_clear & (audits.job_contacts == 0)].index[:5]
    others = audits[is_clear & (audits.job_contacts > 2)].index[:4]
    add_years(programme, 2021)
    add(programme, audits.assign(sex=audits.sex.mask(audits.index.isin([*risky, *others]))))
    assert any("“unknown”" in finding.message for finding in programme.retrain().findings)

    _, sheet = draw(programme, caseload.assign(sex=caseload.sex.mask(caseload.index < 300)))
    result = programme.findings(audited(sheet, truth)[:300], sample=1)
    assert not any("“unknown”" in finding.message for finding in result.findings)
    gap = "Wrong flags for overpayment: “unknown” (sex)"
    assert gap in " ".join(programme.decision(2).to_acknowledge)
    assert f"[open] {gap}" in str(result)
    assert gap in Path(result.report).read_text(encoding="utf-8")
    assert gap not in public_decision(programme.decision(2)).model_dump_json()


def test_a_filled_sheet_is_not_written_over(in_review, caseload, truth):
    _, sheet = draw(in_review, caseload)
    save(in_review, audited(sheet, truth), "sheet.csv")
    with pytest.raises(UsageError, match="must not be written over"):
        draw(in_review, caseload)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cases: cases.drop(columns="sex"), "lacks sex"),
        (lambda cases: cases.assign(job_contacts=0), "looks broken"),
        (lambda cases: cases.assign(case_id=None), "has a blank id"),
        (lambda cases: cases.assign(key_week=cases.key_week.str.replace("2023", "2021")), "before 2022"),
    ],
)
def test_nobody_is_drawn_from_a_caseload_that_cannot_be_used(in_review, caseload, change, message):
    with pytest.raises(DataError, match=message):
        draw(in_review, change(caseload[:3000]))
    assert not state_of(in_review).samples


def test_results_come_in_parts_with_pending_cases_and_corrections(in_review, caseload, truth):
    _, sheet = draw(in_review, caseload, name="sheet.xlsx")
    results = audited(sheet, truth)
    stranger = pd.DataFrame({"case_id": ["nobody"], "finding": ["No error"]})
    part = pd.concat([results[:700], results[700:800].assign(finding=None), stranger])
    first = in_review.findings(part, sample=1)
    assert (first.matched, first.unmatched, first.pending, first.outstanding) == (800, 1, 100, 800)
    assert wrong_flags(first).status == "inconclusive"

    wrong = results[700:].assign(finding="No error", amount=0)
    in_review.findings(wrong, sample=1)
    corrected = in_review.findings(results, sample=1)
    assert corrected.corrected == (results[700:].finding != "No error").sum()
    for older in (results, wrong):
        again = in_review.findings(older, sample=1)
        assert (again.version, again.new, again.corrected) == (4, 0, 0)
    assert all(in_review.verify(replay=version).ok for version in (2, 3, 4))
    assert in_review.retrain().version == 4


def test_a_failure_cannot_be_escaped(in_review, caseload, truth):
    _, sheet = draw(in_review, caseload)
    assert in_review.findings(unfair(sheet, truth), sample=1).verdict == "fail"
    for version in (1, 2):
        with pytest.raises(UsageError):
            sign(in_review, version)
        with pytest.raises(UsageError, match="A sample is drawn for"):
            draw(in_review, caseload, version, name="other.csv")

    other_cutoffs = in_review.retrain(caseload=caseload)
    assert other_cutoffs.standing == "superseded"
    assert "follow-up audits" in other_cutoffs.obstacle
    same_bytes = configure(in_review, about={"owner": "Another"}).retrain()
    assert (same_bytes.verdict, same_bytes.follow_up.samples[0].sample) == ("fail", 1)
    assert not in_review.status().pending


def test_a_second_sample_that_is_never_audited_does_not_hide_the_failure_of_the_first(
    in_review, caseload, truth
):
    _, sheet = draw(in_review, caseload, audits=600)
    in_review.findings(audited(sheet, truth)[:320], sample=1)
    _, second = draw(in_review, caseload, 2, name="second.csv")
    assert not second.case_id.isin(sheet.case_id).any()
    assert in_review.findings(unfair(sheet, truth), sample=1).verdict == "fail"


def test_a_champion_is_cleared_or_suspended_by_its_sample(in_review, caseload, truth):
    _, sheet = draw(in_review, caseload)
    sign(in_review, 1)
    fair = in_review.findings(audited(sheet, truth), sample=1)
    assert fair.version == 1
    assert fair.cleared
    assert in_review.decision(1).standing == "champion"
    done = command(
        in_review.root, "findings", save(in_review, unfair(sheet, truth)), "--sample", "1", "--json"
    )
    assert (done.code, done.json["verdict"]) == (5, "fail")
    assert in_review.decision(1).standing == "suspended"


def test_samples_and_findings_fall_under_purge_holds_and_export(in_review, caseload, truth, tmp_path):
    _, sheet = draw(in_review, caseload)
    results = audited(sheet, truth)
    in_review.findings(results, sample=1)
    erased, held = sheet.case_id[:2]
    in_review.hold(ids=[held], reason=WHY)
    done = in_review.purge(ids=[erased, held], reason=WHY)
    assert (done.erased_from, done.kept_under_hold) == ({"samples": 1, "caseloads": 1, "findings": 1}, 3)
    assert in_review.findings(results, sample=1).unmatched == 1
    assert not files_holding(in_review.root, erased)
    assert files_holding(in_review.root, held)
    assert in_review.verify(replay=2).ok

    in_review.purge(before=date(2024, 1, 1), reason=WHY)
    pack = tmp_path / "pack.zip"
    assert command(in_review.root, "export", "2", "--out", str(pack)).code == 0
    assert verify_pack(pack).ok


def test_choosing_by_group_takes_a_reason_which_the_report_shows(in_review, caseload, truth):
    configure(in_review, follow_up={"more_from_small_groups": "Advice <b>12</b>"})
    _, sheet = draw(in_review, caseload)
    result = in_review.findings(audited(sheet, truth), sample=1)
    assert "Advice &lt;b&gt;12" in Path(result.report).read_text(encoding="utf-8")
    assert in_review.decision(2).standing == "pending"


def test_results_of_other_cases_or_with_unknown_outcomes_store_nothing(in_review, caseload, truth):
    _, sheet = draw(in_review, caseload)
    results = audited(sheet, truth)
    with pytest.raises(UsageError, match="no sample 2"):
        in_review.findings(results, sample=2)
    with pytest.raises(DataError, match="No row"):
        in_review.findings(results.assign(case_id="x" + results.case_id), sample=1)
    with pytest.raises(DataError, match="neither `classes`"):
        in_review.findings(results.assign(finding="Fraud?"), sample=1)
    assert not state_of(in_review).findings


def test_a_sample_whose_results_stay_overdue_raises_an_alert(in_review, caseload):
    draw(in_review, caseload, audits=300)
    snapshot = workspace_of(in_review).snapshot()
    assert list(overdue_results(snapshot)) == []
    with time_machine.travel(now() + timedelta(91)):
        (alert,) = (each for each in in_review.alerts.open() if each.kind == "untested")
    assert "still lacks 300 of its 300 results" in alert.message
    assert "wrong flags of version 1 cannot be tested by sex" in alert.message


def test_a_sample_draws_one_case_of_each_household_and_says_if_none_is_named(in_review, caseload):
    households = caseload.assign(household_id=np.arange(len(caseload)) // 10 + 1)
    assert configure(in_review, data={"person": "household_id"}).sample(1, households).caseload == 2000
    assert "about 12 of its cases count as one" in str(
        configure(in_review, data={"person": None}).sample(1, caseload)
    )
