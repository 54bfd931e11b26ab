"""A flag's state, and what a list does with it, on made-up records."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from fairgate.intake.read import PERIOD, YEAR
from fairgate.scoring.flags import (
    ACTION,
    APPEAL,
    CLOSED_AS,
    CODE,
    DAY,
    KEY,
    LIST,
    RESTS,
    RESULT_IN,
    RUN,
    STATE,
    FlagRecords,
    flag_states,
    with_days,
    with_result_columns,
)
from fairgate.scoring.worklist import plan_list

JANUARY = "2025-01-01"
KINDS = {KEY: "str", RESTS: "str", DAY: "datetime64[s]", RUN: int, LIST: float, ACTION: "str", "flag": "str"}
KINDS |= {"probability": float, RESULT_IN: int, CODE: "str"}


def table(rows):
    return pd.DataFrame(list(rows), columns=list(KINDS)).fillna({RUN: 0, RESULT_IN: 0}).astype(KINDS)


def flag(run=1, action="sent", *, day=JANUARY, case="1", person="a", kind="over", probability=0.5):
    """A run's list has the number of its entry."""
    listed = np.nan if action == "flagged" else run
    return {KEY: case, DAY: day, RESTS: person, RUN: run, LIST: listed, ACTION: action, "flag": kind} | {
        "probability": probability
    }


def records(*flags, rescored_in=(), result_in=None, withdrawn=None, closed_as=None, appeal=None):
    """`rescored_in` and `result_in` are ledger entries about case 1 of January."""
    rescored = table(flag(run) for run in rescored_in)[[KEY, DAY, RUN]]
    results = table([flag() | {RESULT_IN: result_in, CODE: "No error"}] if result_in else [])
    results = with_result_columns(results[[KEY, DAY, RESULT_IN, CODE]])
    results = results.fillna(
        {name: value for name, value in [(CLOSED_AS, closed_as), (APPEAL, appeal)] if value}
    )
    own = table(flags).drop(columns=[RESULT_IN, CODE])
    return FlagRecords(own, rescored, results, withdrawn or {})


@pytest.mark.parametrize(
    ("flags", "later", "expected"),
    [
        ([flag(action="flagged")], {}, ["flagged"]),
        ([flag(action="held_back")], {}, ["held_back"]),
        ([flag()], {}, ["sent"]),
        ([flag()], {"withdrawn": {1: 2}}, ["withdrawn"]),
        ([flag()], {"rescored_in": [2]}, ["withdrawn"]),
        ([flag(), flag(2)], {"rescored_in": [2]}, ["sent", "sent"]),
        ([flag(), flag(2, kind="under")], {"rescored_in": [2]}, ["withdrawn", "sent"]),
        ([flag(), flag(3)], {"rescored_in": [2, 3]}, ["withdrawn", "sent"]),
        ([flag(), flag(2)], {"rescored_in": [2], "withdrawn": {2: 3}}, ["sent", "withdrawn"]),
        ([flag(), flag(2, "flagged", kind="under")], {}, ["sent", "flagged"]),
        ([flag(day="2025-01-15")], {"rescored_in": [2], "result_in": 3}, ["sent"]),
        ([flag(case="2")], {"rescored_in": [2], "result_in": 3}, ["sent"]),
        ([flag()], {"result_in": 2}, ["worked"]),
        ([flag()], {"result_in": 2, "closed_as": "not_worked"}, ["not_worked"]),
        ([flag()], {"result_in": 2, "closed_as": "not_worked", "withdrawn": {1: 3}}, ["not_worked"]),
        ([flag()], {"result_in": 3, "closed_as": "not_worked", "withdrawn": {1: 2}}, ["withdrawn"]),
        ([flag(action="held_back")], {"result_in": 2, "closed_as": "not_worked"}, ["held_back"]),
        ([flag()], {"result_in": 2, "closed_as": "no_response"}, ["no_response"]),
        ([flag()], {"result_in": 2, "appeal": "appealed"}, ["appealed"]),
        ([flag()], {"result_in": 2, "appeal": "upheld", "withdrawn": {1: 3}}, ["upheld"]),
        ([flag()], {"result_in": 2, "closed_as": "no_response", "appeal": "overturned"}, ["overturned"]),
        ([flag()], {"result_in": 2, "rescored_in": [3], "withdrawn": {1: 4}}, ["worked"]),
        ([flag()], {"rescored_in": [2], "result_in": 3}, ["worked"]),
        ([flag(action="flagged")], {"result_in": 2}, ["worked"]),
        ([flag(action="flagged"), flag(2)], {"result_in": 3}, ["flagged", "worked"]),
        ([flag(), flag(3, "flagged")], {"withdrawn": {1: 2}, "result_in": 4}, ["worked", "flagged"]),
        ([flag(), flag(2)], {"rescored_in": [2], "result_in": 3}, ["worked", "worked"]),
        ([flag(), flag(2, kind="under")], {"rescored_in": [2], "result_in": 3}, ["withdrawn", "worked"]),
        (
            [flag(), flag(3, "closed", kind="under")],
            {"result_in": 2, "rescored_in": [3]},
            ["worked", "closed"],
        ),
    ],
)
def test_a_flags_state_follows_from_the_lists_and_findings(flags, later, expected):
    assert flag_states(records(*flags, **later))[STATE].tolist() == expected


def planned(new, *earlier, rest_days=180, rescores=False, **later):
    known = records(*earlier, **later)
    return plan_list(
        table(new)[[KEY, DAY, RESTS, "flag", "probability"]],
        flag_states(known),
        rescored=table([flag()] if rescores else []),
        closed=known.results,
        helpful=["under"],
        rest_days=rest_days,
    )


def claims(*days, **options):
    """New cases of one person."""
    return [flag(day=day, case=f"new {at}", **options) for at, day in enumerate(days)]


def sent(*arguments, **options):
    return (planned(*arguments, **options).flags[ACTION] == "sent").tolist()


@pytest.mark.parametrize(
    ("day", "is_sent"),
    [
        (JANUARY, False),
        ("2025-01-02", False),
        ("2025-06-29", False),
        ("2025-06-30", True),
        ("2024-12-01", False),
    ],
)
def test_a_person_rests_around_the_day_that_they_were_sent_for(day, is_sent):
    assert sent(claims(day), flag()) == [is_sent]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (flag(person="b"), {}),
        (flag(action="held_back"), {}),
        (flag(kind="under"), {}),
        (flag(action="flagged"), {"result_in": 2}),
        (flag(), {"withdrawn": {1: 2}}),
        (flag(), {"rescored_in": [2]}),
        (flag(), {"rescores": True}),
    ],
)
def test_only_an_unhelpful_flag_that_was_sent_and_stands_starts_a_rest(earlier, later):
    assert sent(claims("2025-02-01"), earlier, **later) == [True]


@pytest.mark.parametrize("later", [{"withdrawn": {1: 2}}, {"rescores": True}])
def test_someone_who_was_investigated_rests_although_the_flag_was_taken_back(later):
    plan = planned(claims("2025-02-01"), flag(), result_in=3, **later)
    assert plan.flags[ACTION].tolist() == ["held_back"]
    assert plan.withdrawn.empty


def test_a_helpful_flag_is_never_held_back():
    assert all(sent(claims("2025-02-01", "2025-03-01", kind="under"), flag()))


def test_no_rest_sends_every_flag():
    assert all(sent(claims(JANUARY, JANUARY, "2025-03-01"), flag(), rest_days=0))


def test_cases_without_a_person_are_not_taken_for_one():
    assert all(sent(claims("2025-02-01", "2025-03-01", person=None), flag(person=None)))


@pytest.mark.parametrize(
    ("before", "now", "is_sent"), [(None, "a", False), ("a", None, False), ("a", "b", True)]
)
def test_the_id_stands_for_a_person_only_where_none_is_named(before, now, is_sent):
    assert sent([flag(day="2025-02-01", person=now)], flag(person=before)) == [is_sent]


def test_a_case_is_not_taken_for_the_person_with_its_number():
    assert sent([flag(case="7", person=None), flag(case="8", person="7")]) == [True, True]


def test_a_person_rests_within_one_file_too():
    assert sent(claims("2025-08-01", "2025-02-01", JANUARY, "2025-07-01")) == [False, False, True, True]


def test_of_a_persons_claims_on_one_day_the_likeliest_is_sent():
    assert sent([flag(case=str(each), probability=each) for each in (0.3, 0.6, 0.4)]) == [False, True, False]


def test_an_open_flag_stays_on_the_list_and_is_marked():
    plan = planned([flag(), flag(case="2", person="b")], flag(), rescores=True)
    assert plan.flags.already_sent.tolist() == [True, False]
    assert len(plan.sent) == 2
    assert plan.withdrawn.empty


def test_a_closed_case_is_never_listed_again():
    assert planned([flag(kind="under")], flag(), result_in=2).flags[ACTION].tolist() == ["closed"]


def test_a_flag_that_is_open_on_two_lists_is_withdrawn_once():
    assert planned([], flag(), flag(2), rescored_in=[2], rescores=True).withdrawn[LIST].tolist() == [1]


def test_the_mark_gives_the_latest_other_period():
    earlier = [flag(action="held_back", day="2024-03-01"), flag(day="2024-01-01"), flag()]
    marked = planned([flag(), flag(case="2", person="b")], *earlier).flags
    assert marked.last_flagged.tolist() == [pd.Timestamp("2024-03-01"), pd.NaT]


def test_ranks_run_within_a_class_and_skip_those_held_back():
    new = zip("abcd", ["over", "over", "under", "over"], [0.9, 0.3, 0.2, 0.6], strict=True)
    flags = [flag(day="2025-02-01", case=who, person=who, kind=kind, probability=p) for who, kind, p in new]
    assert planned(flags, flag()).flags["rank"].tolist() == [pd.NA, 2, 1, 1]


def test_a_flag_is_dated_by_its_period_its_year_or_the_month_of_scoring():
    periods = pd.DataFrame({PERIOD: pd.to_datetime(["2024-05-06", None, None]), YEAR: [2024, 2023, np.nan]})
    days = with_days(periods, date(2025, 3, 9))[DAY]
    assert days.astype("str").tolist() == ["2024-05-06", "2023-01-01", "2025-03-01"]


@pytest.mark.parametrize(
    ("result", "action"),
    [({"closed_as": "not_worked"}, "sent"), ({"closed_as": "no_response"}, "held_back"), ({}, "held_back")],
)
def test_only_a_flag_that_was_never_worked_ends_its_rest(result, action):
    assert planned(claims("2025-02-01"), flag(), result_in=2, **result).flags[ACTION].tolist() == [action]
