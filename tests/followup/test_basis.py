"""Which of investigators' findings count as evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.findings import SCENARIOS, quarter_of_work
from benchmarks.population import Population
from fairgate.evaluation.predictions import assess
from fairgate.followup.basis import (
    COUNTED_ELSEWHERE,
    MARKED,
    RESCORED_IN,
    SENT,
    WITHDRAWN,
    WorkedRun,
    add_findings,
    choose_basis,
)
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME, CellCounts
from fairgate.intake.read import PERSON
from fairgate.storage.run_counts import RunCounts

POPULATION = Population(broad=False)


def run(worked, *, flags=200, marked=0, first_person=0, must_work=0.1, erased=0, flag="over"):
    """The first `worked` flags have a result, and the first `marked` are marked. Groups take turns."""
    place = np.arange(flags)
    rows = pd.DataFrame(
        {
            "race": (place % 2).astype(str),
            FLAG: flag,
            OUTCOME: pd.Series(np.where(place % 4 < 2, flag, "correct")).where(place < worked),
            PERSON: first_person + place,
            SENT: True,
            MARKED: place < marked,
            COUNTED_ELSEWHERE: False,
            WITHDRAWN: False,
            RESCORED_IN: np.nan,
        }
    )
    unflagged = pd.DataFrame({"race": ["0", "1"], FLAG: "correct", CASES: 5 * flags})
    counts = RunCounts(
        cases=CellCounts.of(pd.concat([rows.assign(**{CASES: 1}), unflagged]), ["race"]),
        sent=CellCounts.of(rows, ["race"]),
        marked=CellCounts.of(rows[rows[MARKED]], ["race"]),
        must_work=must_work,
    )
    return WorkedRun(counts, rows.iloc[erased:])


def chosen(*runs):
    basis = choose_basis(runs, ["over"])
    return basis and (basis.part, basis.first_run, basis.last_run, basis.results, basis.missing)


def added(*runs, population=POPULATION):
    audits = population.evidence(1000, np.random.default_rng(0))
    return add_findings(audits, runs, choose_basis(runs, ["over"]))


def wrong_flags(evidence, look, population=POPULATION):
    checks = assess(evidence, population.policy, None, look=look).checks
    return next(c for c in checks if (c.test, c.class_, c.group) == ("false_positive_rate", "over", "1"))


@pytest.mark.parametrize(
    ("worked", "expected"), [(300, ("all", 1, 1, 300, 0)), (255, ("all", 1, 1, 255, 45)), (149, None)]
)
def test_half_of_the_flags_need_a_result(worked, expected):
    assert chosen(run(worked, flags=300)) == expected


def test_a_few_results_only_describe():
    assert chosen(run(99, flags=99)) is None


def test_the_marked_flags_count_where_the_rest_were_picked():
    assert chosen(run(600, flags=1500, marked=150)) == ("must_work", 1, 1, 150, 0)


def test_runs_that_were_ignored_at_first_or_are_still_being_worked_wait():
    assert chosen(run(0), run(200), run(195), run(60)) == ("all", 2, 3, 395, 5)


def test_runs_cannot_be_picked_for_having_results():
    assert chosen(*[run(50, flags=50), run(0, flags=50)] * 5) == ("all", 1, 9, 250, 200)


def test_an_erased_flag_counts_as_one_without_a_result():
    assert chosen(run(200, erased=7)) == ("all", 1, 1, 193, 7)


def test_the_shares_of_all_starts_and_parts_add_up_to_one_at_most():
    shares = [added(*[run(0)] * ignored, run(200))[1].share for ignored in range(3)]
    assert shares == pytest.approx([1 / 4, 1 / 12, 1 / 24])


def test_people_who_are_flagged_every_month_count_once():
    once, _ = added(run(200))
    thrice, _ = added(run(200), run(200), run(200))
    others, _ = added(run(200), run(200, first_person=200))
    assert (once.followed_results, thrice.followed_results, others.followed_results) == (200, 200, 400)
    assert np.asarray(thrice.everyone.caseload) == pytest.approx(np.asarray(once.everyone.caseload))


def test_marks_are_weighted_by_their_chance():
    evidence, _ = added(
        run(100, flags=1000, marked=100), run(100, marked=100, must_work=0.5, first_person=1000)
    )
    assert np.asarray(evidence.everyone.followed).sum(axis=(0, 1, 2))[1] == 100 * 10 + 100 * 2


def test_an_attribute_that_no_file_had_keeps_its_random_audits():
    evidence, _ = added(run(200), population=Population())
    assert [table.name for table in evidence.tables if table.followed] == ["race"]


def test_flags_of_another_class_do_not_stand_for_the_unflagged_cases():
    over, under = run(200), run(200, flag="under", first_person=200)
    in_error = WorkedRun(under.counts, under.flags.assign(**{OUTCOME: "over"}))
    rates = [
        wrong_flags(*added(over, each, over, population=Population()), Population()).rate
        for each in (under, in_error)
    ]
    assert rates[0] == rates[1]


@pytest.mark.slow
def test_missing_results_that_would_hide_a_doubled_rate_do_not_clear_it():
    scenario, generator = SCENARIOS["missing"], np.random.default_rng(0)
    runs = [quarter_of_work(scenario, quarter, generator) for quarter in range(4)]
    check = wrong_flags(*added(*runs, population=scenario.population))
    assert 0.8 < check.value < 1.25
    assert check.high > 2
    assert check.status == "inconclusive"


def test_the_marked_flags_count_where_they_promise_more_than_a_list_with_gaps():
    assert chosen(run(12_000, flags=20_000, marked=2000)) == ("must_work", 1, 1, 2000, 0)


def test_unnamed_people_under_new_ids_count_once():
    months = [
        replace(run(200, first_person=200 * month), unnamed_months=frozenset([str(month)]))
        for month in range(4)
    ]
    one, four = (wrong_flags(added(*runs)[0], None) for runs in (months[:1], months))
    assert (four.low, four.high) == pytest.approx((one.low, one.high))
