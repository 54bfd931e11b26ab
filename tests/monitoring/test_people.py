from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.caseloads import CHANGING, COMING_AND_GOING, DIFFERENT, SAME, WEEKLY, Caseload, months
from fairgate.intake.read import ID
from fairgate.monitoring.people import EVERYONE, times_across
from fairgate.monitoring.repeats import pearson_moments
from tests.monitoring.periods import cases, comparison, people_of


def year(caseload):
    return list(months(caseload, np.random.default_rng(3)))


def times(frames):
    return times_across([people_of(frame).turnover for frame in frames])


def true_times(ids):
    """How many rows a row's person has, on average: Kish's effect of clusters that are wholly alike."""
    rows = pd.concat(ids).value_counts()
    return (rows**2).sum() / rows.sum()


@pytest.mark.parametrize("columns", [[40, 25, 10, 5], [1] * 20 + [3] * 10 + [30]], ids=["dense", "sparse"])
def test_pearsons_moments_agree_with_random_tables(columns):
    tables = stats.random_table([50, 25, 4, 1], columns)
    drawn = tables.rvs(40_000, random_state=0)
    statistics = ((drawn - tables.mean()) ** 2 / tables.mean()).sum(axis=(1, 2))
    mean, variance = pearson_moments(drawn[0])
    assert mean == pytest.approx(statistics.mean(), rel=0.01)
    assert variance == pytest.approx(statistics.var(), rel=0.05)


@pytest.mark.parametrize("leaving", [0, 0.1, 0.3, 1])
def test_counts_without_ids_agree_with_following_each_id(leaving):
    frames = year(Caseload("", leaving=leaving))
    measured = times([frame.drop(columns="id") for frame in frames])
    assert measured[EVERYONE] == pytest.approx(true_times([frame.id for frame in frames]), rel=0.15)


def test_new_ids_and_changing_features_do_not_hide_the_same_people():
    assert times(year(CHANGING))[EVERYONE] == pytest.approx(12)


def test_a_small_group_that_stays_is_counted_once_among_others_who_do_not():
    frames = year(DIFFERENT)
    staying = frames[0][frames[0].race == "3"]
    measured = times([pd.concat([frame[frame.race != "3"], staying]) for frame in frames])
    assert measured["race: 3"] == pytest.approx(12)
    assert measured["race: 2"] < measured["race: 3"] / 2


def test_windows_with_too_little_to_tell_people_apart_are_the_same_people():
    frames = year(DIFFERENT)[:3]
    alike = [
        frame.assign(wage=1.0, hours=1.0, employers=1.0, county="0", race="0", age="0") for frame in frames
    ]
    assert times(alike)[EVERYONE] == 3


def test_what_is_kept_of_a_window_has_several_people_to_a_number():
    counts = people_of(year(SAME)[0]).turnover.counts
    assert min(np.mean(bins) for traits in counts.values() for bins in traits.values()) >= 4


def test_rows_with_one_id_are_one_person():
    people = people_of(next(months(WEEKLY, np.random.default_rng(0))))
    assert len(people.once.weights) == 2000
    assert people.once.keys[ID].is_unique
    assert people.times[EVERYONE] == pytest.approx(4)


def test_blank_ids_are_different_people():
    frame = cases(100).assign(id=["a", "a"] + [None] * 98)
    assert len(people_of(frame).once.weights) == 99


@pytest.mark.parametrize("caseload", [replace(SAME, ids="none"), CHANGING], ids=["no ids", "new ids"])
def test_a_year_of_the_same_people_in_one_file_counts_them_once(caseload):
    assert len(people_of(pd.concat(year(caseload))).once.weights) == pytest.approx(2000, rel=0.05)


def test_a_year_of_people_who_come_and_go_in_one_file_agrees_with_their_ids():
    frames = year(replace(COMING_AND_GOING, ids="kept"))
    people = people_of(pd.concat(frames).drop(columns="id"))
    assert people.times[EVERYONE] == pytest.approx(true_times([frame.id for frame in frames]), rel=0.1)


def test_a_year_of_different_people_in_one_file_keeps_every_row():
    assert len(people_of(pd.concat(year(DIFFERENT))).once.weights) == 24_000


def test_repeating_rows_gives_the_interval_of_the_people_alone():
    frame = cases().assign(id=range(2000))
    flags = comparison().count(people_of(pd.concat([frame] * 5))).flags
    rate = flags.sample(flags.everyone, "over").rate("selection_rate").at(0)
    flagged = (frame.flag == 1).sum()
    jeffreys = stats.beta(flagged + 0.5, 2000 - flagged + 0.5).interval(0.95)
    assert [rate.low, rate.high] == pytest.approx(list(jeffreys))
