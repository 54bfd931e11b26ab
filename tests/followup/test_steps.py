"""The way from flag to appeal: what findings record, how groups compare, and what raises an alert."""

import io
from datetime import date, timedelta

import docx
import numpy as np
import pandas as pd
import pytest
import time_machine

from benchmarks import steps as simulation
from fairgate.core.clock import today
from fairgate.errors import DataError
from fairgate.followup.casework import describe_casework
from fairgate.followup.sent_flags import VersionFlags
from fairgate.followup.steps import SENT_ON, WAS_WORKED, flags_with_steps, overturned_findings, staff_gaps
from fairgate.gate.follow_up import FLAG, OUTCOME
from fairgate.intake.read import ID
from fairgate.promotion.version import ModelVersion
from fairgate.record.assessment.document import draft_assessment
from fairgate.record.assessment.topics import Topics
from fairgate.scoring.flags import RESULT_IN, RUN
from fairgate.scoring.worklist import OFFICE
from fairgate.site.metrics import exposition
from tests.scoring.support import month_of_cases, notice_of, risky, send, take
from tests.site.support import client_for
from tests.workspaces import WHY, configure, copy_of, sign, workspace_of

FINDINGS = {"appeal": "appeal", "date": "closed_on", "not_worked": ["NW"], "overturned": ["Reversed"]}


def months(name, count, seed=0):
    generator = np.random.default_rng(seed)
    lists = [simulation.month_of_work(simulation.SCENARIOS[name], at, generator).flags for at in range(count)]
    return pd.concat(lists, ignore_index=True)


def gaps(flags, day=date(2031, 6, 1), **options):
    found = staff_gaps(
        flags, simulation.POPULATION.policy, {"race": "0", "sex": "0"}, false_alarms=0.05, day=day, **options
    )
    return [each.subject for each in found]


def test_working_from_the_top_raises_no_alert_although_one_group_ranks_higher():
    flags = months("top-ranked-apart", 6)
    worked = flags[OUTCOME].notna().groupby(flags.race).mean()
    assert worked["1"] > 1.25 * worked["0"]
    assert gaps(flags) == []


def test_picking_one_group_is_named_until_it_has_stopped_for_six_months():
    picked, even = months("picks-90", 6), months("top", 12, seed=1)
    assert gaps(picked) == ["worked: over, race, 1", "worked: under, race, 1"]
    assert gaps(pd.concat([picked, even[even[SENT_ON].dt.month > 6]]), standing=gaps(picked)) == []


def test_a_warning_stands_while_its_ratio_is_beyond_the_limits():
    flags = months("top", 1)
    flags[WAS_WORKED] = flags.groupby([FLAG, "race"]).cumcount() % 5 < np.where(flags.race == "1", 2, 1)
    assert gaps(flags) == []
    assert gaps(flags, standing=["worked: over, race, 1"]) == ["worked: over, race, 1"]


@pytest.mark.parametrize("name", ["late", "late-offices"])
def test_an_office_that_reports_late_is_no_gap_until_its_results_are_overdue(name):
    flags = months(name, 3)
    flags.loc[flags[RESULT_IN] > flags[RUN], [WAS_WORKED, RESULT_IN]] = [False, np.nan]
    assert gaps(flags, day=date(2030, 3, 31)) == []
    assert "worked: over, race, 1" in gaps(flags, day=date(2030, 6, 1))


def test_a_list_is_tested_at_once_if_its_offices_have_reported_or_every_flag_is_closed():
    flags, day = months("picks-90", 3), date(2030, 3, 31)
    assert gaps(flags, day) == []
    assert "worked: over, race, 1" in gaps(flags.assign(**{OFFICE: "North"}), day)
    assert "worked: over, race, 1" in gaps(flags.assign(**{RESULT_IN: flags[RUN]}), day)


def test_recent_lists_are_tested_only_if_the_older_ones_were_reported_in_one_file():
    picked, day = months("picks-90", 4), date(2030, 4, 15)
    flags = pd.concat([months("top", 1), picked[picked[RUN] > 0]], ignore_index=True)
    assert "worked: over, race, 1" in gaps(flags, day)
    assert gaps(flags.assign(**{RESULT_IN: flags[RESULT_IN] + flags.index % 2}), day) == []


def test_each_flags_office_is_read_from_the_record(programme, caseload):
    sent = flags_with_steps(flags_of(programme))
    assert set(sent[OFFICE]) == set(caseload.state[caseload.case_id.isin(sent[ID])])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("top", []), ("overturned-high", ["high share"]), ("overturned-rising", ["rising share"])],
)
def test_a_high_or_rising_share_overturned_is_found(name, expected):
    found = overturned_findings(months(name, 12), limit=0.3, false_alarms=0.05)
    assert [each.subject for each in found] == expected


@pytest.fixture(scope="module")
def scored(review_template, caseload, truth, tmp_path_factory):
    """The champion, and its flags for overpayment with what investigators would find."""
    programme = copy_of(review_template, tmp_path_factory.mktemp("steps") / "programme")
    sign(programme, 1)
    programme = configure(programme, findings=FINDINGS)
    listed = send(programme, caseload)[1].query("flag == 'overpayment'")
    return programme, listed[["case_id", "rank"]].merge(truth[["case_id", "sex", "finding", "amount"]])


@pytest.fixture
def programme(scored, tmp_path):
    return copy_of(scored[0], tmp_path / "programme")


@pytest.fixture
def worklist(scored):
    return scored[1].copy()


def flags_of(programme):
    return VersionFlags(ModelVersion(workspace_of(programme).snapshot(), 1))


def total_of(programme):
    return describe_casework(flags_of(programme)).totals[0]


def test_unworked_and_unanswered_flags_are_missing_results_and_never_errors(programme, worklist):
    worklist.loc[:99, "finding"], worklist.loc[100:149, "finding"] = "nw", "No Response"
    worklist.loc[:149, "amount"] = 500
    take(programme, worklist)
    total, rest = total_of(programme), worklist[150:]
    assert (total.not_worked, total.no_response, total.worked, total.outstanding) == (
        100,
        50,
        len(rest) + 50,
        0,
    )
    assert total.hit_rate == pytest.approx((rest.finding == "Overpayment").mean())
    assert total.overpaid == rest.amount[rest.finding == "Overpayment"].sum()
    assert flags_of(programme).basis.missing == 150
    assert "closed it without checking it" in notice_of(programme, worklist.case_id[0])


def test_an_overturned_finding_is_a_wrong_flag_from_then_on(programme, worklist):
    def wrong_flags(taken):
        return next(
            each.rate for each in taken.versions[1].assessment.checks if each.test == "false_positive_rate"
        )

    before, earlier = wrong_flags(take(programme, worklist)), total_of(programme)
    won = worklist[worklist.finding == "Overpayment"][:200]
    taken = take(programme, won[["case_id"]].assign(appeal="Reversed"), "appeals.csv")
    assert (taken.received.appeals, taken.received.corrected, taken.received.pending) == (200, 0, 0)
    # The investigators' own system knows nothing of the appeals.
    assert take(programme, worklist[::-1].assign(appeal="no"), "again.csv").received.corrected == 0
    total = total_of(programme)
    assert total.hit_rate == pytest.approx(earlier.hit_rate - 200 / len(worklist))
    assert total.overpaid == pytest.approx(earlier.overpaid - won.amount.sum())
    assert wrong_flags(taken) > before
    assert [each.state for each in programme.explain(won.case_id.iloc[0])] == ["overturned"]
    assert programme.verify(replay=1).ok


def test_what_each_later_row_does_to_a_case(programme, worklist):
    case = worklist.case_id[0]
    rows = [
        ({"finding": "NW"}, "not_worked"),
        ({"finding": "no response"}, "no_response"),
        ({"finding": "Overpayment", "amount": 80}, "worked"),
        ({"finding": "NW", "amount": 0}, "worked"),
        ({"appeal": "pending"}, "appealed"),
        ({"finding": "No error", "appeal": "reversed"}, "overturned"),
        ({"appeal": "appealed"}, "overturned"),
        ({"finding": "Overpayment", "amount": 40, "appeal": "upheld"}, "upheld"),
        ({"finding": "No error", "appeal": "reversed"}, "upheld"),  # That file was seen before.
    ]
    for row, state in rows:
        take(programme, pd.DataFrame([{"case_id": case} | row]))
        assert [each.state for each in programme.explain(case)] == [state], row


def test_a_file_that_is_sent_again_after_a_config_edit_adds_its_appeals(programme, worklist):
    rows = worklist[:5].assign(finding="Overpayment", ruling="upheld")
    assert take(programme, rows).received.appeals == 0
    assert take(configure(programme, findings={"appeal": "ruling"}), rows).received.appeals == 5


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"appeal": "upheld"}, "no result to appeal against"),
        ({"finding": "NW", "appeal": "upheld"}, "no result to appeal against"),
        ({"finding": "Overpayment", "appeal": "won"}, "'appeal' is not a state of an appeal"),
        ({"finding": "dropped"}, "findings.not_worked"),
        ({"result": "Overpayment"}, "lacks the column 'finding'"),
        ({"finding": "No error", "closed_on": "01/02/2024"}, "different days of results"),
    ],
)
def test_a_bad_row_refuses_the_file(programme, worklist, columns, message):
    with pytest.raises(DataError, match=message):
        take(programme, worklist[:2][["case_id"]].assign(**columns))
    assert total_of(programme).outstanding == len(worklist)


def test_a_person_whose_flag_was_never_worked_is_sent_again(promoted):
    _, january = send(promoted, risky(month_of_cases(cases=300), slice(0, 20)))
    first, second = january.query("flag == 'overpayment'").case_id[:2]
    take(promoted, pd.DataFrame({"case_id": [first, second], "finding": ["not worked", "no response"]}))
    _, february = send(promoted, risky(month_of_cases("2023-02-15", cases=300), slice(0, 20)), "next.csv")
    assert (first in set(february.case_id), second in set(february.case_id)) == (True, False)


def test_closing_a_withdrawn_list_as_not_worked_does_not_keep_its_cases_off_the_next(promoted):
    cases = month_of_cases()
    _, listed = send(promoted, cases)
    promoted.withdraw(list=1, reason=WHY)
    take(promoted, listed[["case_id"]].assign(finding="not worked"))
    assert send(promoted, cases)[1].case_id.tolist() == listed.case_id.tolist()


@pytest.fixture(scope="module")
def picked(scored, tmp_path_factory):
    """Staff work nine in ten of women's flags and half as many of men's, and most appeals succeed."""
    programme, rows = copy_of(scored[0], tmp_path_factory.mktemp("picked") / "programme"), scored[1].copy()
    draws = np.random.default_rng(0).random((4, len(rows)))
    rows.loc[draws[1] < 0.1, "finding"] = "No response"
    rows.loc[draws[0] > np.where(rows.sex == "F", 0.9, 0.45), "finding"] = "NW"
    rulings = pd.Series(np.where(draws[3] < 0.7, "Reversed", "upheld"))
    rows["appeal"] = rulings.where((rows.finding == "Overpayment") & (draws[2] < 0.5))
    rows["closed_on"] = rows.sex.map({"F": today() + timedelta(days=30), "M": today() + timedelta(days=10)})
    return programme, rows, programme.findings(rows)


def test_each_step_has_its_own_ratio_and_the_ratio_so_far(picked, caseload):
    _, rows, result = picked
    steps = result.casework[0].steps[0]
    worked, found = rows.finding != "NW", ~rows.finding.isin(["NW", "No response", "No error", "Wrong issue"])
    silent, scored = rows.finding == "No response", caseload.sex.value_counts()
    expected = {}
    for stage, reached, among in [
        ("sent", rows.sex.notna(), rows.sex.notna()),
        ("worked", worked, rows.sex.notna()),
        ("no_response", silent, worked),
        ("error_found", found, worked & ~silent),
        ("appealed", rows.appeal.notna(), found),
        ("overturned", rows.appeal == "Reversed", rows.appeal.notna()),
    ]:
        counts = rows.sex[reached].value_counts()
        for test, rates in [("step", counts / rows.sex[among].value_counts()), ("reach", counts / scored)]:
            expected[stage, test] = round(rates["F"] / rates["M"], 2)
    ratios = {(each.stage, each.test): each.value for each in steps.checks if each.group == "women"}
    assert {key: ratios[key] for key in expected} == expected
    assert ratios["flagged", "step"] == ratios["sent", "reach"]
    assert ratios["worked", "equal_rank"] == pytest.approx(2, abs=0.2)
    assert "Most of the gap opens at “worked”" in steps.gaps[0]
    assert {each.group: each.median for each in steps.days} == {"women": 30, "men": 10}


def test_the_alerts_name_the_step_and_the_champion_stays(picked):
    programme, _, result = picked
    alerts = {each.kind: each for each in programme.alerts.open()}
    assert alerts["staff_gap"].subject == "worked: overpayment, sex, women, version 1"
    assert "step “overturned”" in alerts["overturned"].message
    assert "step “worked”" in str(result)
    assert programme.status().serving


def test_it_is_on_the_site_in_the_metrics_and_in_the_regulators_draft(picked):
    programme, _, result = picked
    site, casework = client_for(programme, "viewer"), result.casework[0]
    assert "choices open a gap" in site.get("/").text
    assert "worked, at equal rank" in site.get("/findings/1/report").text
    ratio = next(each.value for each in casework.steps[0].checks if each.test == "equal_rank" and each.value)
    labels = 'attribute="sex",class="overpayment",group="women",programme="ui-audits-demo"'
    line = f'fairgate_findings_stage_ratio{{{labels},stage="worked",test="equal_rank"}} {ratio}'
    assert line in exposition(programme).decode().splitlines()
    for framework in ("eu", "us"):
        draft = docx.Document(io.BytesIO(draft_assessment(Topics(flags_of(programme).version), framework)))
        assert casework.warnings[0].message in [each.text for each in draft.paragraphs]
        assert any(cell.text.startswith(f"{ratio:.2f} (") for table in draft.tables for cell in table._cells)


def test_the_alert_clears_once_the_other_flags_are_worked(picked, scored, tmp_path):
    programme = copy_of(picked[0], tmp_path / "programme")
    with time_machine.travel(today() + timedelta(days=30)):
        programme.findings(scored[1][picked[1].finding == "NW"])
    assert "staff_gap" not in [each.kind for each in programme.alerts.open()]


def test_small_counts_are_hidden(programme, worklist):
    worklist.loc[worklist.sex.eq("F").cumsum().le(7) & worklist.sex.eq("F"), "finding"] = "No response"
    take(programme, worklist)
    checks = describe_casework(flags_of(programme)).steps[0].checks
    silent = [each for each in checks if each.stage == "no_response"]
    assert {(each.value, each.low, each.high, each.reached, each.rate) for each in silent} == {(None,) * 5}
    assert all((count or 0) % 10 == 0 for each in checks for count in (each.reached, each.among))


def test_scoring_the_same_cases_again_changes_no_ratio(programme, worklist, caseload):
    take(programme, worklist[::2])
    before = describe_casework(flags_of(programme)).steps
    send(programme, caseload[::-1], "again.csv")
    assert describe_casework(flags_of(programme)).steps == before


def test_flags_over_the_limit_are_flagged_but_not_sent(promoted):
    programme = configure(promoted, worklist={"limit": {"overpayment": 100}})
    result, listed = send(programme, month_of_cases(cases=3000))
    take(programme, listed[["case_id"]].assign(finding="No error"))
    checks = describe_casework(flags_of(programme)).steps[0].checks
    sent, worked = (
        next(each for each in checks if (each.stage, each.test, each.group) == (stage, "step", "women"))
        for stage in ("sent", "worked")
    )
    assert sent.among + sent.reference_among == pytest.approx(result.flagged["overpayment"], abs=10)
    assert sent.reached + sent.reference_reached == pytest.approx(100, abs=10)
    assert (worked.reached, worked.value) == (sent.reached, 1)
