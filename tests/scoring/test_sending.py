"""Only a worklist sends, rests or withdraws a flag, and it knows each case however its id is spelt."""

import codecs
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import time_machine

from fairgate.core.clock import today
from fairgate.errors import DataError, UsageError
from fairgate.flows import scheduled
from fairgate.scoring import run
from tests.scoring.support import beside, month_of_cases, notice_of, risky, runs, safe, score, send, take
from tests.support import command
from tests.workspaces import WHY, add, configure, sign

JANUARY, FEBRUARY = month_of_cases("2023-01-15"), month_of_cases("2023-02-15")


def adverse(listed):
    return set(listed.case_id[listed.flag == "overpayment"])


def numbered(cases, width=6):
    return cases.assign(case_id=[f"{number + 1:0{width}d}" for number in range(len(cases))])


class TestARunWithoutAList:
    def test_starts_no_rest(self, promoted):
        january = score(promoted, JANUARY)
        february, _ = send(promoted, FEBRUARY)
        assert (february.held_back, february.list) == (0, 1)
        assert (january.list, january.sent) == (None, 0)

    def test_withdraws_nothing(self, promoted):
        _, listed = send(promoted, JANUARY)
        promoted.score(safe(JANUARY, JANUARY.index % 2 == 0))
        assert adverse(send(promoted, FEBRUARY)[1]) == set()
        case = next(each for each in JANUARY.case_id[::2] if each in adverse(listed))
        assert "not picked" not in notice_of(promoted, case)

    def test_does_not_keep_the_same_file_from_being_listed(self, promoted):
        score(promoted, JANUARY, reasons=False)
        result, listed = send(promoted, JANUARY)
        assert result.list == 1
        assert send(promoted, FEBRUARY)[0].held_back == len(adverse(listed))

    def test_has_flags_that_findings_can_close(self, promoted):
        flagged = pd.read_csv(score(promoted, JANUARY).out).dropna(subset="flag")
        assert take(promoted, flagged[["case_id"]][:5].assign(finding="No error")).received.new == 5
        assert [each.state for each in promoted.explain(flagged.case_id.iloc[0])] == ["worked"]
        assert send(promoted, JANUARY)[0].closed == 5


class TestAMendedFile:
    WRONG = risky(safe(JANUARY, JANUARY.index % 3 == 0), slice(0, 9))

    def test_stands_again_after_a_wrong_one(self, promoted):
        _, right = send(promoted, JANUARY)
        _, wrong = send(promoted, self.WRONG)
        result, again = send(promoted, JANUARY)
        assert adverse(again) == adverse(right)
        assert "not picked" not in notice_of(promoted, min(adverse(right) - adverse(wrong)))
        assert "not picked" in notice_of(promoted, min(adverse(wrong) - adverse(right)))
        assert result.list == 3
        assert send(promoted, JANUARY)[0].list == 3

    def test_ends_the_rests_of_the_flags_that_it_withdraws(self, promoted):
        _, wrong = send(promoted, self.WRONG)
        _, right = send(promoted, JANUARY)
        _, february = send(promoted, risky(FEBRUARY, slice(0, 9)))
        assert adverse(february) == adverse(wrong) - adverse(right) != set()

    def test_gives_the_cases_that_it_withdraws_again_if_it_is_repeated(self, promoted):
        _, wrong = send(promoted, self.WRONG)
        for _ in range(2):
            result, right = send(promoted, JANUARY)
            gone = wrong.merge(right, on=["case_id", "flag"], how="left_anti")
            sheet = pd.read_parquet(result.withdrawn_file)
            assert sorted(sheet.case_id) == sorted(each.case for each in result.withdrawn_cases)
            assert sorted(sheet.case_id) == sorted(gone.case_id) != []
            assert (result.list, set(sheet.sent_on_list), set(sheet.key_week)) == (2, {1}, {"2023-01-15"})
            Path(result.withdrawn_file).unlink()
        assert gone.case_id.iloc[0] not in str(result), "Prefect shows this text"


class TestWithdrawingAList:
    def test_lets_a_file_with_corrected_dates_be_sent(self, promoted):
        _, wrong = send(promoted, JANUARY)
        empty, _ = send(promoted, FEBRUARY)
        assert "`fairgate withdraw --list 1`" in str(empty)
        promoted.withdraw(list=1, reason=WHY)
        assert adverse(send(promoted, FEBRUARY)[1]) == adverse(wrong)

    def test_gives_its_open_cases(self, promoted):
        _, listed = send(promoted, JANUARY)
        take(promoted, listed[["case_id"]][:3].assign(finding="No error"))
        out = beside(promoted, "drop.csv")
        for options in ([], ["--out", out]):
            done = command(promoted.root, "withdraw", "--list", 1, "--reason", WHY, "--json", *options).json
            assert {each["case"] for each in done["withdrawn_cases"]} == set(listed.case_id[3:])
            assert (done["withdrawn"], done["worked"]) == (len(listed) - 3, 3)
        assert set(pd.read_csv(out).case_id) == set(listed.case_id[3:])
        assert [each.event.kind for each in promoted.record.entries()].count("list_withdrawal") == 1
        assert "was taken off it" in notice_of(promoted, listed.case_id[3])
        assert [(each.sent, each.withdrawn) for each in promoted.status().lists] == [(len(listed), True)]
        assert promoted.verify().ok

    def test_lets_the_same_file_be_sent_again(self, promoted):
        _, first = send(promoted, JANUARY)
        promoted.withdraw(list=1, reason=WHY)
        result, again = send(promoted, JANUARY)
        assert result.list == 2
        pd.testing.assert_frame_equal(again, first)

    def test_leaves_a_flag_that_another_list_has(self, promoted):
        send(promoted, JANUARY[:150])
        _, both = send(promoted, JANUARY)
        withdrawn = promoted.withdraw(list=2, reason=WHY).withdrawn_cases
        assert {each.case for each in withdrawn} == set(both.case_id[~both.already_sent])

    @pytest.mark.parametrize(
        ("call", "cause"), [({"list": 2}, "no list 2"), ({}, "either"), ({"batch": 1, "list": 1}, "either")]
    )
    def test_needs_one_list_that_exists(self, promoted, call, cause):
        send(promoted, JANUARY)
        with pytest.raises(UsageError, match=cause):
            promoted.withdraw(**call, reason=WHY)


def test_a_year_to_date_file_leaves_closed_cases_off_and_marks_open_ones(promoted):
    _, january = send(promoted, JANUARY)
    closed, still_open = january.case_id[::2], january.case_id[1::2]
    take(promoted, closed.to_frame().assign(finding="No error"))
    result, listed = send(promoted, pd.concat([JANUARY, month_of_cases("2023-02-15", seed=2)]))
    assert set(listed.case_id).isdisjoint(closed)
    assert set(listed.case_id[listed.already_sent]) == set(still_open)
    assert (result.closed, result.already_sent, result.withdrawn) == (len(closed), len(still_open), 0)
    assert set(send(promoted, JANUARY)[1].case_id) == set(still_open)


@pytest.mark.parametrize("one_machine", [True, False])
def test_two_lists_at_once_send_nobody_twice(promoted, monkeypatch, one_machine):
    if not one_machine:
        monkeypatch.setattr(run, "FileLock", lambda _: nullcontext())
    with ThreadPoolExecutor() as threads:
        started = [
            threads.submit(score, promoted, cases, f"{at}.csv", out=None, worklist=f"{at}.csv", reasons=False)
            for at, cases in enumerate([JANUARY, FEBRUARY])
        ]
    results = [each.result() for each in started]
    assert sorted(each.held_back for each in results) == [0, results[0].flagged["overpayment"]]


def test_a_csv_list_starts_with_the_mark_that_excel_needs(promoted):
    result = score(promoted, JANUARY, worklist="list.csv", control_list="control.csv", control=0.1)
    starts = [Path(each).read_bytes()[:3] for each in (result.worklist, result.control_list, result.out)]
    assert [each == codecs.BOM_UTF8 for each in starts] == [True, True, False]


class TestLeadingZeros:
    @pytest.mark.parametrize("widths", [(6, 1), (1, 6)])
    def test_end_no_rest(self, promoted, widths):
        january, _ = send(promoted, numbered(JANUARY, widths[0]))
        assert send(promoted, numbered(FEBRUARY, widths[1]))[0].held_back == january.flagged["overpayment"]

    def test_make_no_new_case(self, promoted):
        _, first = send(promoted, numbered(JANUARY))
        result, again = send(promoted, numbered(JANUARY, 1))
        assert again.already_sent.all()
        assert (result.withdrawn, list(again.must_work)) == (0, list(first.must_work))

    def test_tell_two_cases_apart_once_a_file_has_both(self, promoted):
        january = safe(risky(numbered(JANUARY), 6), 0)
        january.loc[0, "case_id"] = "7"
        assert adverse(send(promoted, january)[1]) >= {"000007"}
        assert "7" in adverse(send(promoted, risky(FEBRUARY[:1]).assign(case_id="7"))[1])
        assert adverse(send(promoted, risky(FEBRUARY[6:7]).assign(case_id="000007"))[1]) == set()

    def test_still_end_no_rest_after_a_trial_run_with_both_spellings(self, promoted):
        january, _ = send(promoted, numbered(JANUARY))
        score(promoted, pd.concat([numbered(JANUARY), numbered(JANUARY, 1)]))
        assert send(promoted, numbered(FEBRUARY, 1))[0].held_back == january.flagged["overpayment"]

    def test_do_not_hide_a_models_own_picks(self, promoted):
        cases = numbered(month_of_cases(cases=3000))
        _, listed = send(promoted, cases)
        picks = cases[cases.case_id.isin(listed.case_id)]
        # Investigators have corrected the facts, so only the kept scores show that these were flagged.
        audits = safe(picks).assign(
            case_id=picks.case_id.str.lstrip("0"), finding="No error", amount=0, weight=1
        )
        assert "flagged 100%" in " ".join(add(promoted, audits).problems)


class TestTwoOfficesThatNumberTheirCasesAlike:
    NORTH, SOUTH = (numbered(month_of_cases(seed=seed)) for seed in (1, 2))

    @pytest.mark.parametrize("rows", [300, 30])
    def test_the_second_file_is_refused_and_nothing_changes(self, promoted, rows):
        _, north = send(promoted, self.NORTH)
        before = notice_of(promoted, north.case_id[0])
        with pytest.raises(DataError, match=r"south\.csv was not scored.*other claimants.*`data\.id`"):
            send(promoted, self.SOUTH[:rows], "south.csv")
        assert notice_of(promoted, north.case_id[0]) == before
        assert len(runs(promoted)) == 1

    def test_named_people_show_it_even_where_the_facts_agree(self, promoted):
        programme = configure(promoted, data={"person": "household"})
        send(programme, self.NORTH.assign(household="N" + self.NORTH.case_id))
        with pytest.raises(DataError, match="other claimants"):
            send(programme, self.NORTH.assign(household="S" + self.NORTH.case_id))

    def test_each_fix_that_the_message_names_works(self, promoted):
        send(promoted, self.NORTH)
        assert send(promoted, self.SOUTH.assign(case_id="S" + self.SOUTH.case_id))[0].withdrawn == 0
        promoted.withdraw(list=1, reason=WHY)
        assert send(promoted, self.SOUTH)[0].already_sent == 0

    def test_a_file_with_several_columns_mended_is_not_taken_for_another_office(self, promoted):
        send(promoted, self.NORTH)
        shuffled = {name: np.roll(self.NORTH[name], 1) for name in ("weekly_benefit", "occupation", "state")}
        assert send(promoted, self.NORTH.assign(**shuffled))[0].already_sent

    @pytest.mark.slow
    def test_the_inbox_tries_the_second_file_again_once_the_list_is_withdrawn(self, promoted):
        path = promoted.root / "inbox" / "cases" / "south.csv"
        path.parent.mkdir(parents=True)
        self.SOUTH.to_csv(path, index=False)
        os.utime(path, (0, 0))
        send(promoted, self.NORTH)
        scheduled.score(str(promoted.root))
        scheduled.monitor(str(promoted.root))
        assert "data_refused" in [each.kind for each in promoted.alerts.open()]
        promoted.withdraw(list=1, reason=WHY)
        scheduled.score(str(promoted.root))
        assert [each.file for each in promoted.status().lists] == ["cases.csv", "south.csv"]
        assert "data_refused" not in [each.kind for each in promoted.alerts.open()]


def test_cases_without_ids_are_listed_once_and_can_be_withdrawn(promoted):
    programme = configure(promoted, data={"id": None, "person": "household"})
    cases = JANUARY.rename(columns={"case_id": "household"})
    (first, listed), (again, _) = send(programme, cases), send(programme, cases)
    assert (again.list, again.sent) == (first.list, len(listed))
    assert {each.row for each in programme.withdraw(list=1, reason=WHY).withdrawn_cases} == set(listed.row)


@pytest.mark.slow
def test_cases_without_a_period_belong_to_the_month_of_their_scoring(stored):
    programme = configure(stored, features={"dates": None}, worklist={"rest_days": 0})
    sign(programme, programme.retrain().version)
    cases = JANUARY.drop(columns="key_week")
    _, listed = send(programme, cases)
    result = listed[["case_id"]][:1].assign(finding="No error")
    take(programme, result)
    assert send(programme, cases[::-1])[0].closed == 1
    with time_machine.travel(today() + timedelta(days=40)):
        later, _ = send(programme, cases[:-1])
        assert (later.closed, later.already_sent, later.withdrawn) == (0, 0, 0)
        with pytest.raises(DataError, match="the month in which it was scored"):
            take(programme, result)
        assert take(programme, result.assign(key_week=f"{today():%Y-%m}")).received.new == 1
