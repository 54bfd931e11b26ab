"""`--worklist sql:TABLE`."""

import pandas as pd
import pytest

from fairgate.errors import FairgateError, UsageError
from fairgate.scoring import run
from fairgate.scoring.withdrawal import withdraw_list
from fairgate.storage.events import Actor
from tests.databases import agency_database, execute
from tests.scoring.support import month_of_cases, risky, runs, safe, send
from tests.workspaces import WHY, configure, save, workspace_of

CASES = risky(month_of_cases(), slice(0, 9))


@pytest.fixture
def database(tmp_path, monkeypatch):
    return agency_database(tmp_path, monkeypatch)


def to_table(programme, cases=CASES, table="sql:work", out=None):
    source = save(programme, cases)
    return run.score_file(workspace_of(programme), source, out, worklist=table, actor=Actor.system_user())


def take_back(programme, number):
    return withdraw_list(workspace_of(programme), number, reason=WHY, actor=Actor.system_user())


def standing(database):
    return sorted(pd.read_sql("SELECT case_id FROM work WHERE NOT withdrawn", database).case_id)


def test_it_holds_what_a_file_would_and_a_repeat_keeps_investigators_work(promoted, database):
    awkward = CASES.assign(case_id=CASES.case_id + "'); --%s")
    first = to_table(promoted, awkward)
    execute(database, "ALTER TABLE work ADD finding TEXT", "UPDATE work SET finding = 'No error'")
    before = pd.read_sql("work", database)
    assert (to_table(promoted, awkward).list, len(before)) == (1, first.sent)
    pd.testing.assert_frame_equal(pd.read_sql("work", database), before)
    columns = ["flag", "rank", "case_id", "probability", "must_work"]
    assert before[columns].to_numpy().tolist() == send(promoted, awkward)[1][columns].to_numpy().tolist()


def test_a_mended_file_marks_what_it_withdraws_and_lists_no_flag_twice(promoted, database):
    to_table(promoted)
    mended = to_table(promoted, safe(CASES, slice(0, 4)))
    rows = pd.read_sql("work", database)
    assert mended.withdrawn >= 5
    assert set(rows.case_id[rows.withdrawn]) == {each.case for each in mended.withdrawn_cases}
    assert rows.list[~rows.withdrawn].tolist() == [2] * mended.sent
    assert not rows.duplicated(["case_id", "flag"]).any()
    assert "marks `withdrawn`" in str(mended)
    assert to_table(promoted).sent == len(standing(database))


def test_a_withdrawn_list_is_marked_except_where_another_list_has_the_flag(promoted, database):
    to_table(promoted)
    to_table(promoted, CASES[:150])
    take_back(promoted, 1)
    assert standing(database)
    assert set(standing(database)) <= set(CASES.case_id[:150])
    take_back(promoted, 2)
    assert standing(database) == []


def test_a_later_list_in_a_file_marks_the_table_too(promoted, database):
    to_table(promoted)
    _, listed = send(promoted, safe(CASES, slice(0, 4)))
    assert standing(database) == sorted(listed.case_id)


def test_a_withdrawal_that_cannot_reach_the_table_says_so_and_can_be_repeated(
    promoted, database, monkeypatch
):
    to_table(promoted)
    with (
        monkeypatch.context() as patch,
        pytest.raises(FairgateError, match="on record, but is not yet marked"),
    ):
        patch.delenv("FAIRGATE_SOURCE_URL")
        take_back(promoted, 1)
    take_back(promoted, 1)
    assert standing(database) == []


def test_the_table_and_the_record_get_the_whole_list_or_neither(promoted, database, monkeypatch):
    first, later = to_table(promoted), month_of_cases("2023-12-15", seed=2)
    refuse = "CREATE TRIGGER full BEFORE INSERT ON work WHEN NEW.rank = 3 BEGIN SELECT RAISE(FAIL, 'x'); END"
    execute(database, refuse)
    with pytest.raises(FairgateError, match="The table 'work' failed"):
        to_table(promoted, later)
    execute(database, "DROP TRIGGER full")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run, "_record", lambda *_: 1 / 0)
        to_table(promoted, later)
    assert (len(runs(promoted)), len(standing(database))) == (1, first.sent)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "sql:cases"}, "lacks the worklist's columns"),
        ({"table": "sql:work; DROP TABLE cases"}, "Name the table"),
        ({"out": "sql:scores.csv"}, "Only --worklist can be a table"),
    ],
)
def test_no_other_table_is_touched(promoted, database, options, message):
    CASES.to_sql("cases", database, index=False)
    with pytest.raises(UsageError, match=message):
        to_table(promoted, **options)
    assert (runs(promoted), pd.read_sql("cases", database).shape) == ([], CASES.shape)


def test_a_column_that_the_table_lacks_is_named(promoted, database):
    to_table(promoted)
    with pytest.raises(UsageError, match="lacks the worklist's columns redetermined"):
        to_table(configure(promoted, worklist={"columns": ["redetermined"]}))


def test_an_output_cannot_become_a_part_of_the_cases(promoted, tmp_path):
    CASES.to_parquet(tmp_path / "cases", partition_cols=["sex"])
    with pytest.raises(UsageError, match="the file of cases"):
        promoted.score(tmp_path / "cases", out=tmp_path / "cases/scores.parquet")
    assert promoted.score(tmp_path / "cases", out=tmp_path / "scores.parquet").rows == len(CASES)


def test_a_list_without_flags_makes_a_table_that_later_lists_fit(promoted, database):
    unflagged = CASES[~CASES.case_id.isin(send(promoted, CASES)[1].case_id)]
    assert to_table(promoted, unflagged[:5]).sent == 0
    later = to_table(promoted, month_of_cases("2023-12-15", seed=2))
    rows = pd.read_sql("work", database)
    assert (rows.list == later.list).sum() == later.sent > 0
    assert [rows[name].dtype.kind for name in ("rank", "must_work", "probability")] == ["i", "b", "f"]


def test_it_is_made_with_the_score_columns_of_every_kind_of_model(promoted, database):
    to_table(promoted)
    assert {"probability", "outside_score", "rule_number", "expected_amount"} <= set(
        pd.read_sql("work", database)
    )
