"""Investigators' findings on a champion that was signed with its wrong flags open."""

import os
import zipfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import time_machine
from evidently.ui.workspace import Workspace as EvidentlyWorkspace

from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import now
from fairgate.errors import DataError, UsageError
from fairgate.flows import scheduled
from fairgate.followup.basis import add_findings
from fairgate.followup.casework import _expected_hit_rate, describe_casework
from fairgate.followup.casework_report import report_casework
from fairgate.followup.sent_flags import VersionFlags
from fairgate.promotion.version import ModelVersion
from fairgate.record.export import verify_pack
from fairgate.site.metrics import exposition
from tests.markers import files_holding
from tests.registry.support import client_of, run_of
from tests.scoring.support import month_of_cases, safe, score, send, take
from tests.site.support import client_for
from tests.support import command
from tests.workspaces import WHY, copy_of, save, sign, state_of, unaudited, workspace_of

pytestmark = pytest.mark.slow

CLEARED = "Wrong flags for overpayment: “women” (sex)"


@pytest.fixture(scope="module")
def scored(review_template, caseload, truth, tmp_path_factory):
    """The champion, and its worklist with what investigators would find."""
    programme = copy_of(review_template, tmp_path_factory.mktemp("scored") / "programme")
    sign(programme, 1)
    listed = pd.read_csv(score(programme, caseload, worklist="list.csv", reasons=False).worklist)
    return programme, listed[["case_id", "flag", "must_work"]].merge(truth, on="case_id")


@pytest.fixture
def programme(scored, tmp_path):
    return copy_of(scored[0], tmp_path / "programme")


@pytest.fixture(scope="module")
def worklist(scored):
    return scored[1]


@pytest.fixture(scope="module")
def worked(scored, worklist, tmp_path_factory):
    """Every flag has been worked."""
    programme = copy_of(scored[0], tmp_path_factory.mktemp("worked") / "programme")
    return programme, programme.findings(results(worklist))


def results(rows):
    return rows[["case_id", "finding", "amount"]]


def unfair(worklist):
    """No flagged woman has an error, and four flagged men in five have."""
    overpaid = (worklist.sex == "M") & (np.arange(len(worklist)) % 5 > 0)
    return worklist.assign(finding=np.where(overpaid, "Overpayment", "No error"), amount=100 * overpaid)


def casework_of(programme):
    return describe_casework(VersionFlags(ModelVersion(workspace_of(programme).snapshot(), 1)))


def test_the_figures_are_those_of_the_worklist(worked, worklist):
    programme, result = worked
    (casework,) = result.casework
    flags = worklist[worklist.flag == "overpayment"]
    right = flags.finding == "Overpayment"
    total = casework.totals[0]
    assert (result.matched, result.unmatched, result.outstanding) == (len(worklist), 0, 0)
    assert (total.sent, total.worked, total.must_work) == (len(flags), len(flags), flags.must_work.sum())
    assert total.hit_rate == pytest.approx(right.mean())
    assert total.promised == programme.decision(1).classes["overpayment"].precision
    assert total.overpaid == flags.amount[right].sum()
    assert total.owed == flags.amount[flags.finding == "Underpayment"].sum()
    by_month = {
        f"{each.month:%Y-%m}": each.hit_rate for each in casework.months if each.flag == "overpayment"
    }
    assert by_month == pytest.approx(right.groupby(flags.key_week.str[:7]).mean().to_dict())
    by_sex = {each.group: each.sent for each in casework.groups if each.flag == "overpayment"}
    assert by_sex == flags.sex.map({"F": "women", "M": "men"}).value_counts().to_dict()


def test_a_hit_rate_is_not_quoted_from_a_check_that_the_report_could_not_compute(scored):
    """A follow-up sample can hold one stray flag of a class, which gives its group a precision of zero."""
    report = ModelVersion(workspace_of(scored[0]).snapshot(), 1).decision
    (check,) = (each for each in report.checks if each.name == "precision/overpayment/sex/women")
    assert _expected_hit_rate(report, "overpayment", "sex", "women") == check.rate
    assert _expected_hit_rate(report, "overpayment", "sex", "men") == check.reference_rate
    check = check.model_copy(update={"status": "undefined", "value": None, "rate": None, "reference_rate": 0})
    report = report.model_copy(update={"checks": (check,)})
    assert _expected_hit_rate(report, "overpayment", "sex", "men") is None


def test_a_point_that_was_accepted_as_open_is_shown_as_cleared(worked):
    programme, result = worked
    site = client_for(programme, "viewer")
    assert CLEARED in result.cleared
    assert programme.status().serving
    assert CLEARED in str(programme.status())
    for path in ("/", "/decisions/1", "/findings/1/report"):
        assert CLEARED in site.get(path).text
    front = site.get("/").text
    for each in programme.record.casework()[0].totals:
        assert f"{each.hit_rate:.0%}, report {each.promised:.0%}" in front
    assert f"{programme.record.casework()[0].money['overpaid']:,.0f} overpaid" in front
    assert "Version 1, the champion" in site.get("/findings").text
    assert "count as evidence" in site.get("/findings").text
    assert "investigators&#39; findings" in site.get("/findings/1/investigators").text
    assert "sandbox" in site.get("/findings/1/evidently").headers["Content-Security-Policy"]
    assert site.get("/findings/1/sample").status_code == 404
    assert client_for(programme).get("/findings").status_code == 303


def test_what_the_findings_leave_open_is_named(worked):
    _, result = worked
    assert result.verdict == "review"
    assert "- [open] Errors found for underpayment: “women” (sex)" in str(result)
    assert f"[open] {CLEARED}" not in str(result)


def test_the_figures_reach_the_metrics_mlflow_and_evidently(worked):
    programme, result = worked
    (casework,), workspace = result.casework, workspace_of(programme)
    line = f'{{class="overpayment",programme="ui-audits-demo"}} {casework.totals[0].hit_rate}'
    assert f"fairgate_findings_hit_rate{line}" in exposition(programme).decode().splitlines()
    run = run_of(workspace, 1).info.run_id
    history = client_of(workspace).get_metric_history(run, "findings/worked.overpayment")
    assert sorted(each.value for each in history) == sorted(each.worked for each in casework.months[:12])
    dashboards = EvidentlyWorkspace.create(str(workspace.store / "evidently"))
    (project,) = dashboards.search_project("ui-audits-demo: findings")
    assert len(dashboards.list_runs(project.id)) == 12


def test_a_look_replays_and_is_in_the_evidence_pack(worked, tmp_path):
    programme, _ = worked
    verified = programme.verify(replay=1)
    assert verified.ok
    assert "The stored rows give the count tables of the look" in str(verified)
    pack = tmp_path / "pack.zip"
    pack.write_bytes(programme.record.evidence_pack(1))
    assert "Later looks whose count tables give their verdicts: 1." in verify_pack(pack).notes
    with zipfile.ZipFile(pack) as whole, zipfile.ZipFile(tmp_path / "altered.zip", "w") as altered:
        for name in whole.namelist():
            altered.writestr(name, whole.read(name) + b" " * name.startswith("looks/"))
    assert not verify_pack(tmp_path / "altered.zip").ok


def test_findings_never_become_audits(worked, scored):
    before, after = (StoredAudits(workspace_of(each).snapshot()) for each in (scored[0], worked[0]))
    assert after.years == before.years == [2021, 2022]
    assert after.data_hash(after.years) == before.data_hash(before.years)


def test_a_purge_reaches_findings_unless_they_are_held(worked, worklist, tmp_path):
    programme = copy_of(worked[0], tmp_path / "programme")
    erased, held = worklist.case_id[:2]
    programme.hold(ids=[held], reason=WHY)
    assert programme.purge(ids=[erased, held], reason=WHY).erased_from["findings"] == 1
    assert take(programme, results(worklist)).received.unmatched_rows == (2,)
    assert files_holding(programme.root, erased) == []
    assert files_holding(programme.root / "store" / "findings", held)
    assert casework_of(programme).basis.missing == 1
    programme.purge(before=date(2024, 1, 1), reason=WHY)
    assert programme.verify(replay=1).ok


def test_a_proven_disparity_suspends_the_champion_once(programme, worklist):
    file = save(programme, results(unfair(worklist)), "findings.csv")
    done = command(programme.root, "findings", file, "--json")
    assert done.code == 5
    assert done.json["verdict"] == "fail"
    assert "treats groups unequally" in Path(done.json["report"]).read_text(encoding="utf-8")
    assert programme.status().suspended
    programme.resume(reason=WHY)
    take(programme, results(unfair(worklist)))
    assert programme.status().serving


def test_cases_that_investigators_chose_only_describe(programme, worklist):
    top = unfair(worklist).groupby("flag").head(900)
    path = programme.root / "inbox" / "findings" / "week.csv"
    path.parent.mkdir(parents=True)
    top[["case_id", "finding"]].to_csv(path, index=False)
    os.utime(path, (0, 0))
    scheduled.findings(str(programme.root))
    (casework,) = programme.record.casework()
    assert (casework.totals[0].worked, casework.totals[0].overpaid, casework.basis) == (900, None, None)
    assert b"only describe" in programme.record.findings_page(1, "report")
    assert programme.service().versions[0].looks == ()


def test_the_marked_flags_are_evidence_whatever_else_was_picked(programme, worklist):
    take(programme, results(unfair(worklist)[~worklist.must_work][:900]))
    judged = take(programme, results(worklist[worklist.must_work])).versions[1].assessment
    assert not judged.failed_blocks
    assert programme.service().versions[0].looks[0].results == worklist.must_work.sum()


@pytest.mark.parametrize("again", ["list.csv", None])
def test_a_file_that_is_scored_again_counts_once(programme, worklist, caseload, again):
    take(programme, results(worklist))
    before = casework_of(programme)
    score(programme, caseload[::-1], reasons=False, worklist=again)
    after = casework_of(programme)
    assert after.totals == before.totals
    assert after.basis.results == before.basis.results


def evidence_of(programme):
    flags = VersionFlags(ModelVersion(workspace_of(programme).snapshot(), 1))
    return add_findings(flags.version.random_inputs.evidence, flags.runs, flags.basis)[0]


@pytest.mark.parametrize("later", ["what-if", "without groups", "mended", "withdrawn", "year to date"])
def test_worked_flags_stay_evidence_whatever_is_scored_later(programme, worklist, caseload, later):
    take(programme, results(unfair(worklist)))
    programme.resume(reason=WHY)
    before = evidence_of(programme)
    without_womens_flags = safe(caseload, caseload.sex == "F")
    match later:
        case "what-if":
            programme.score(without_womens_flags, reasons=False)
        case "without groups":
            send(programme, caseload.drop(columns="sex"))
        case "mended":
            send(programme, without_womens_flags)
        case "withdrawn":
            programme.withdraw(list=1, reason=WHY)
        case "year to date":
            send(programme, pd.concat([caseload, unaudited(2024, 3000, seed=8)]))
    assert evidence_of(programme) == before
    assert take(programme, results(unfair(worklist))).versions[1].assessment.failed_blocks


def test_results_that_come_after_a_file_without_groups_are_evidence(programme, worklist, caseload):
    send(programme, caseload.drop(columns="sex"))
    assert take(programme, results(unfair(worklist))).versions[1].assessment.failed_blocks


def test_a_file_that_is_scored_again_with_its_groups_makes_its_results_evidence(promoted, caseload):
    _, listed = send(promoted, caseload[:3000].drop(columns="sex"))
    take(promoted, listed[["case_id"]].assign(finding="No error"))
    assert casework_of(promoted).basis is None
    send(promoted, caseload[:3000])
    assert casework_of(promoted).basis.results == (listed.flag == "overpayment").sum()


def test_the_worked_top_of_a_withdrawn_list_is_not_evidence(programme, worklist):
    take(programme, results(unfair(worklist)[:300]))
    programme.withdraw(list=1, reason=WHY)
    casework = casework_of(programme)
    assert (casework.totals[0].sent, casework.totals[0].worked, casework.basis) == (300, 300, None)


def test_a_withdrawn_list_is_no_longer_outstanding(programme, worklist):
    programme.findings(results(worklist[:300]))
    programme.withdraw(list=1, reason=WHY)
    assert sum(each.outstanding for each in programme.record.casework()[0].totals) == 0
    assert "Withdrew list 1" in client_for(programme, "viewer").get("/history").text


def test_flags_that_were_never_listed_are_evidence_once_they_are_worked(promoted, caseload):
    flagged = pd.read_csv(score(promoted, caseload[:3000], reasons=False).out).query("flag == 'overpayment'")
    take(promoted, flagged[["case_id"]].assign(finding="No error"))
    assert casework_of(promoted).basis.results == len(flagged)


def test_flags_that_a_mended_file_withdrew_do_not_count_towards_a_groups_flag_rate(
    programme, worklist, caseload
):
    faulty = worklist.case_id[worklist.sex == "F"][:200]
    result, listed = send(programme, safe(caseload, caseload.case_id.isin(faulty)))
    take(programme, results(worklist[worklist.case_id.isin(listed.case_id)]))
    evidence = evidence_of(programme)
    flagged = np.asarray(evidence.everyone.caseload)[0, evidence.classes.index("overpayment")]
    assert flagged == pytest.approx(result.flagged["overpayment"])


def test_a_correction_takes_the_place_of_a_result(programme, worklist):
    wrong = worklist[(worklist.flag == "overpayment") & (worklist.finding == "No error")][:1]
    take(programme, results(wrong))
    assert take(programme, results(wrong.assign(finding="Overpayment", amount=432))).received.corrected == 1
    total = casework_of(programme).totals[0]
    assert (total.worked, total.hit_rate) == (1, 1)
    assert total.overpaid is None, "one case's amount is not shown"


def test_a_file_without_a_flag_that_was_sent_is_refused(programme, worklist, truth):
    with pytest.raises(DataError, match="is a case that was flagged"):
        take(programme, results(truth[~truth.case_id.isin(worklist.case_id)]))
    assert state_of(programme).findings == {}


def test_an_id_that_was_sent_twice_needs_its_period(promoted):
    for period in ("2023-01-15", "2023-09-15"):
        listed = pd.read_csv(score(promoted, month_of_cases(period), worklist="list.csv").worklist)
    rows = listed[:5].assign(finding="No error")
    with pytest.raises(DataError, match="Give each case's period"):
        take(promoted, rows[["case_id", "finding"]])
    take(promoted, rows)
    assert [each.worked for each in casework_of(promoted).months[:2]] == [0, 5]


def test_findings_need_scored_cases(promoted, truth):
    with pytest.raises(UsageError, match="--sample N"):
        promoted.findings(results(truth[:5]))


def test_blind_auditors_are_kept_apart_and_compared(programme, worklist, caseload, truth, tmp_path):
    programme.sample(1, save(programme, caseload), audits=1500, out=tmp_path / "sheet.csv")
    audited = truth[truth.case_id.isin(pd.read_csv(tmp_path / "sheet.csv").case_id)]
    with pytest.raises(DataError, match="--sample 1"):
        take(programme, results(audited))
    january = worklist[worklist.key_week < "2023-02"]
    programme.findings(results(january).assign(finding="Overpayment", amount=100))
    programme.findings(results(audited), sample=1)
    (casework,) = programme.record.casework()
    both = january[(january.flag == "overpayment") & january.case_id.isin(audited.case_id)]
    right = (both.finding == "Overpayment").sum()
    blind = casework.blind[0]
    assert (blind.audited, blind.overlap) == (1200, len(both))
    assert (blind.both, blind.only_investigators, blind.only_auditors) == (right, len(both) - right, 0)
    assert blind.p_value == pytest.approx(2 * 0.5 ** (len(both) - right))
    assert casework.totals[0].hit_rate == 1
    assert b"more often than blind auditors" in programme.record.findings_page(1, "report")
    assert f"blind follow-up audits. {CLEARED}" in str(programme.status())
    assert "The stored rows give the count tables of the look" in str(programme.verify(replay=1))


def test_a_file_of_cases_without_groups_is_described(promoted):
    cases = month_of_cases().drop(columns="sex")
    listed = pd.read_csv(score(promoted, cases, worklist="list.csv").worklist)
    take(promoted, listed[["case_id"]].assign(finding="No error"))
    casework = casework_of(promoted)
    assert sum(each.worked for each in casework.totals) == len(listed)
    assert (casework.groups, casework.ungrouped, casework.basis) == ((), ("sex",), None)
    assert "no file of cases had the groups' columns" in casework.use


def test_nothing_is_left_to_describe_once_every_flag_is_purged(programme, worklist):
    take(programme, results(worklist))
    programme.purge(before=date(2024, 1, 1), reason=WHY)
    casework = report_casework(workspace_of(programme), 1)
    assert (casework.totals, casework.basis) == ((), None)


def test_marked_flags_that_stay_unworked_raise_an_alert(programme, worklist):
    programme.findings(results(worklist[:50]))
    assert "untested" not in [each.kind for each in programme.alerts.open()]
    with time_machine.travel(now() + timedelta(91)):
        (alert,) = (each for each in programme.alerts.open() if each.kind == "untested")
    assert "flags marked `must_work` have no result" in alert.message
    assert "cannot be tested by sex" in alert.message
