"""The worklist and the control list."""

import openpyxl
import pandas as pd
import pytest

from tests.scoring.support import month_of_cases, score
from tests.workspaces import add, configure

FORMULA = '=HYPERLINK("http://example.org")'


def worklist_of(programme, cases, name="cases.csv"):
    return pd.read_parquet(score(programme, cases, name, worklist="list.parquet").worklist)


def test_a_worklist_has_the_flagged_cases_ranked_within_class(promoted, tmp_path):
    programme = configure(
        promoted, worklist={"columns": ["Office"]}, labels={"job_contacts": {"label": "job search"}}
    )
    cases = month_of_cases().assign(office=lambda frame: "0" + frame.case_id.str[-1])
    result = programme.score(cases, out=tmp_path / "out.parquet", worklist=tmp_path / "list.parquet")
    listed, scores = pd.read_parquet(result.worklist), pd.read_parquet(result.out)
    expected = scores.query("flag == 'overpayment'").sort_values(
        "p_overpayment", ascending=False, kind="stable"
    )
    adverse = listed[: len(expected)]
    assert len(listed) == scores.flag.count()
    assert list(adverse.case_id) == list(expected.case_id)
    assert list(adverse["rank"]) == list(range(1, len(expected) + 1))
    assert listed.Office.equals("0" + listed.case_id.str[-1])
    assert "job search of 0 is lower than in 9 of 10 cases" in set(adverse.reason_1)


def test_text_stays_text_in_a_workbook(promoted):
    programme = configure(promoted, worklist={"columns": ["=office"]})
    cases = month_of_cases(cases=60).assign(**{"=office": FORMULA})
    sheet = openpyxl.load_workbook(score(programme, cases, worklist="list.xlsx").worklist).active
    assert sheet["E2"].value == FORMULA
    assert not any(cell.data_type == "f" or cell.hyperlink for row in sheet for cell in row)


def test_text_stays_text_in_csv(promoted):
    programme = configure(promoted, worklist={"columns": ["=office"]})
    cases = month_of_cases(cases=60).assign(case_id=lambda frame: "=" + frame.case_id, **{"=office": FORMULA})
    result = score(programme, cases, worklist="list.csv", control_list="control.csv", control=0.5)
    assert set(pd.read_csv(result.worklist)["'=office"]) == {f"'{FORMULA}"}
    assert set(pd.read_csv(result.control_list)["'=office"]) == {f"'{FORMULA}"}
    assert pd.read_csv(result.out).case_id.str.startswith("'=").all()


def test_by_default_nobody_is_sent_for_investigation_two_months_running(promoted):
    january = score(promoted, month_of_cases("2023-01-15"), worklist="list.csv")
    february = score(promoted, month_of_cases("2023-02-15"), worklist="list.csv")
    listed = pd.read_csv(february.worklist)
    assert february.flagged == january.flagged
    assert february.held_back == january.flagged["overpayment"]
    assert set(listed.flag) == {"underpayment"}
    assert set(listed.last_flagged[listed.flagged_before]) == {"2023-01-15"}


def test_a_person_is_known_by_the_columns_that_the_config_names(promoted):
    programme = configure(promoted, worklist={"person": "claimant"})
    january, february = (
        month_of_cases(period).assign(
            claimant=lambda frame: frame.case_id, case_id=lambda frame: frame.case_id + frame.key_week
        )
        for period in ("2023-01-15", "2023-02-15")
    )
    first, second = (score(programme, each, worklist="list.csv") for each in (january, february))
    assert first.flagged["overpayment"] == second.held_back


def test_a_worklist_that_is_taken_for_audits_is_pointed_to_findings(promoted):
    listed = worklist_of(promoted, month_of_cases())
    refused = add(promoted, listed.assign(finding="No error"))
    assert "`fairgate findings FILE`" in " ".join(refused.problems)


def test_a_mended_file_is_not_a_second_sending(promoted):
    cases = month_of_cases()
    first = worklist_of(promoted, cases)
    mended = worklist_of(promoted, cases[::-1], "mended.csv")
    assert set(mended.case_id) == set(first.case_id)
    assert not mended.flagged_before.any()


def test_a_mended_file_says_how_many_flags_that_were_sent_no_longer_stand(promoted):
    cases = month_of_cases()
    broken = cases.assign(job_contacts=cases.job_contacts.mask(cases.index < 15, 0))
    first = worklist_of(promoted, broken)
    score(promoted, broken[::-1], "again.csv")
    result = score(promoted, cases, "mended.csv", worklist="list.parquet")
    mended = pd.read_parquet(result.worklist)
    gone = set(zip(first.case_id, first.flag, strict=True)) - set(
        zip(mended.case_id, mended.flag, strict=True)
    )
    assert f"no longer stand: {len(gone)}." in str(result)
    assert result.withdrawn == len(gone) > 0
    assert score(promoted, month_of_cases("2023-02-15", seed=2), worklist="list.csv").withdrawn == 0


def test_a_mended_file_replaces_its_own_flags_of_other_periods(promoted):
    january, february = month_of_cases("2023-01-15"), month_of_cases("2023-02-15")
    first = worklist_of(promoted, pd.concat([january, february])).query("flag == 'overpayment'")
    january.loc[january.case_id == first.case_id[0], ["job_contacts", "separation"]] = [5, "Laid off"]
    mended = worklist_of(promoted, pd.concat([january, february])).set_index("case_id")
    assert set(first.key_week) == {"2023-01-15"}
    assert mended.key_week[first.case_id[0]] == "2023-02-15"


def test_a_repeat_gives_the_same_worklist_after_later_runs(promoted):
    first = worklist_of(promoted, month_of_cases("2023-01-15"))
    worklist_of(promoted, month_of_cases("2023-02-15"))
    pd.testing.assert_frame_equal(worklist_of(promoted, month_of_cases("2023-01-15")), first)


def test_a_mended_and_reordered_file_keeps_its_control_sample(promoted):
    cases = month_of_cases()
    first, second = (
        pd.read_csv(score(promoted, each, control=0.2, control_list="control.csv").control_list)
        for each in (cases, cases.assign(weekly_benefit=cases.weekly_benefit + 1)[::-1])
    )
    assert len(first) == pytest.approx(60, abs=20)
    assert set(first.case_id) == set(second.case_id)


@pytest.mark.slow
def test_the_control_list_is_blind(promoted):
    programme = configure(promoted, worklist={"columns": ["state"]})
    result = score(
        programme, month_of_cases(cases=3000), control=0.2, control_list="control.csv", reasons=False
    )
    listed, scores = pd.read_csv(result.control_list), pd.read_csv(result.out)
    assert list(listed) == ["case_id", "key_week", "state", "row"]
    assert list(listed.case_id) == list(scores.case_id[scores.control])
    assert list(scores.groupby(scores.flag.notna()).control.mean()) == pytest.approx([0.2, 0.2], abs=0.05)
    assert set(result.control_needed) == {"overpayment", "underpayment"}
