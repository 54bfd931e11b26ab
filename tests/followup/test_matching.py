"""Each result lies on its own flag, whatever a spreadsheet has done to the list on the way."""

import openpyxl
import pandas as pd
import pytest

from fairgate.audits import score_index
from fairgate.core.errors import DataError
from tests.scoring.support import beside, month_of_cases, risky, safe, score, send, take
from tests.workspaces import WHY, configure


@pytest.fixture
def programme(promoted):
    return configure(promoted, worklist={"rest_days": 0})


def cases(*flagged, unflagged=()):
    """Each case is an id and a period."""
    parts = [(risky, each) for each in flagged] + [(safe, each) for each in unflagged]
    return pd.concat(
        change(month_of_cases(day, 1)).assign(case_id=case, key_week=day) for change, (case, day) in parts
    )


def findings(*rows):
    return pd.DataFrame(rows, columns=["case_id", "key_week", "finding"])


def worked(programme, case):
    return [each.period for each in programme.explain(case) if each.state == "worked"]


def test_an_id_without_its_zeros_or_its_day_finds_its_case(programme):
    send(programme, cases(("007", "2024-01-15"), ("008", "2024-01-15"), ("009", "2024-01-15")))
    rows = findings(("7", None, "No error"), ("008", "2024-01", "No error"), ("9", "2024", "No error"))
    assert take(programme, rows).received.new == 3
    assert worked(programme, "007") == ["2024-01-15"]


def test_only_a_whole_number_can_have_lost_its_zeros(programme):
    send(programme, cases(("01A", "2024-01-15"), ("02", "2024-01-15")))
    rows = findings(("1A", None, "No error"), ("2", None, "No error"))
    assert take(programme, rows).received.unmatched_rows == (2,)


def test_a_row_that_fits_two_cases_is_refused_and_its_period_settles_it(programme):
    send(programme, cases(("7", "2024-01-15"), ("7", "2024-02-15")))
    with pytest.raises(DataError, match="more than one case"):
        take(programme, findings(("7", None, "No error")))
    take(programme, findings(("7", "2024-02-15", "No error")))
    assert worked(programme, "7") == ["2024-02-15"]


def test_a_result_for_the_fifteenth_does_not_overwrite_that_for_the_first(programme):
    send(programme, cases(("7", "2024-06-01"), ("8", "2024-06-01"), unflagged=[("7", "2024-06-15")]))
    take(programme, findings(("7", "2024-06-01", "Overpayment")))
    received = take(programme, findings(("7", "2024-06-15", "No error"), ("8", None, "No error"))).received
    assert (received.corrected, received.unmatched_rows) == (0, (2,))


def test_a_result_for_an_unflagged_case_is_not_stored_against_a_later_flag(programme):
    send(programme, cases(("7", "2024-06-15"), ("8", "2024-06-15"), unflagged=[("7", "2024-06-01")]))
    received = take(programme, findings(("7", "2024-06-01", "No error"), ("8", None, "No error"))).received
    assert (received.new, received.unmatched_rows) == (1, (2,))


@pytest.mark.parametrize("day", ["2024-01-15", "2024-03-15"])
def test_where_007_and_7_are_two_people_neither_takes_the_others_result(programme, day):
    send(programme, cases(("007", "2024-01-15"), ("8", "2024-01-15"), unflagged=[("7", day)]))
    take(programme, findings(("007", None, "Overpayment")))
    received = take(programme, findings(("7", None, "No error"), ("8", None, "No error"))).received
    assert (received.corrected, received.unmatched_rows) == (0, (2,))


def test_a_result_without_a_period_goes_to_the_flag_that_stands(programme):
    send(programme, cases(("7", "2024-01-15")))
    programme.withdraw(list=1, reason=WHY)
    send(programme, cases(("7", "2024-02-15")))
    take(programme, findings(("7", None, "No error")))
    assert worked(programme, "7") == ["2024-02-15"]


def test_a_result_is_corrected_under_another_spelling(programme):
    send(programme, cases(("007", "2024-01-15")))
    take(programme, findings(("007", None, "No error")))
    send(programme, cases(("7", "2024-01-15")))
    received = take(programme, findings(("7", None, "Overpayment"))).received
    assert (received.new, received.corrected) == (0, 1)


def test_findings_do_not_wait_for_their_own_lock_to_rebuild_the_index(programme, monkeypatch):
    send(programme, cases(("007", "2024-01-15")))
    monkeypatch.setattr(score_index, "GROUP", 1)
    monkeypatch.setattr(score_index, "_write", lambda *_: pytest.fail("It began a second transaction."))
    assert take(programme, findings(("7", None, "No error"))).received.new == 1


class TestAListThatComesBackFromExcel:
    def test_with_ids_cut_to_fifteen_digits_is_refused(self, programme):
        send(programme, cases(("4000123456781047", "2024-01-15"), ("4000123456781040", "2024-01-15")))
        book, path = openpyxl.Workbook(), beside(programme, "findings.xlsx")
        book.active.append(["case_id", "finding"])
        book.active.append([4000123456781040, "Overpayment"])
        book.save(path)
        with pytest.raises(DataError, match="may have lost digits"):
            take(programme, str(path))

    def test_with_its_long_ids_whole_is_matched(self, programme):
        result = score(
            programme, cases(*((f"400012345678104{last}", "2024-01-15") for last in "07")), worklist="l.xlsx"
        )
        book = openpyxl.load_workbook(result.worklist)
        column = book.active.max_column + 1
        for row, text in enumerate(["finding", "No error", "Overpayment"], start=1):
            book.active.cell(row, column, text)
        book.save(result.worklist)
        assert take(programme, result.worklist).received.new == 2

    def test_with_the_apostrophe_that_guarded_an_id_is_matched(self, programme):
        ids = ["-Xq47", "kXq48", "'s-Xq49", "=1+1"]
        result = score(programme, cases(*((case, "2024-01-15") for case in ids)), worklist="list.csv")
        listed = pd.read_csv(result.worklist)
        assert "'-Xq47" in set(listed.case_id)
        assert take(programme, listed.assign(finding="No error")).received.new == len(ids)

    @pytest.mark.parametrize("written", ["2/1/2024", "01/02/2024", "01.02.2024"])
    def test_with_its_dates_in_either_order_is_matched(self, programme, written):
        send(programme, cases(("E1", "2024-02"), ("E2", "2024-02")))
        rows = findings(("E1", written, "Overpayment"), ("E2", written, "No error"))
        assert take(programme, rows).received.new == 2

    @pytest.mark.parametrize("flagged", [True, False])
    def test_with_dates_that_fit_a_case_in_both_orders_is_refused(self, programme, flagged):
        other = [("E1", "2024-01-02")]
        send(programme, cases(("E1", "2024-02-01"), *other * flagged, unflagged=other * (not flagged)))
        with pytest.raises(DataError, match="set `date_order`"):
            take(programme, findings(("E1", "2/1/2024", "No error")))
