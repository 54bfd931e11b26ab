import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.alarms import monitor_year
from benchmarks.caseloads import CASELOADS, DIFFERENT, Excess, months
from fairgate.monitoring.disparity import _ADDED_LOOKS
from tests.monitoring.periods import cases, comparison, disparity, people_of

WOMEN, SMALL_GROUP = "sex: 1 (over)", "race: 3 (over)"


def flagged(frame, **shares):
    """Flag exactly these shares of the groups of `sex`, given as `men` and `women`."""
    place = frame.groupby("sex", observed=True).over.rank(pct=True)
    return frame.assign(
        flag=(place <= np.where(frame.sex == "0", shares["men"], shares["women"])).astype(int)
    )


@pytest.fixture(scope="module")
def small_group_doubled():
    return list(months(DIFFERENT, np.random.default_rng(0), Excess("race", 3, 2)))


def test_a_doubled_flag_rate_is_a_critical_alarm():
    measurement = disparity(flagged(cases(), men=0.08, women=0.16))[WOMEN]
    assert measurement.state == "alarm"
    assert measurement.critical


def test_a_small_groups_lasting_disparity_is_found_over_windows(small_group_doubled):
    assert disparity(small_group_doubled[-1])[SMALL_GROUP].state == "unclear"
    measurement = disparity(*small_group_doubled)[SMALL_GROUP]
    assert measurement.state == "alarm"
    assert measurement.sentence.startswith("Over the last 12 windows")


def test_repeating_a_window_adds_no_evidence(small_group_doubled):
    window = small_group_doubled[-1]
    renamed = [window.assign(id=window.id + month) for month in range(12)]
    assert disparity(*renamed)[SMALL_GROUP] == disparity(window)[SMALL_GROUP]


def test_repeating_people_in_a_file_adds_no_evidence(small_group_doubled):
    assert disparity(pd.concat([small_group_doubled[-1]] * 12))[SMALL_GROUP].state == "unclear"


def test_a_ratio_near_the_accepted_one_is_shown_as_outside_the_limits():
    accepted = comparison(Excess("sex", 1, 1.25))
    measurement = disparity(flagged(cases(20_000), men=0.08, women=0.08 * 1.3), accepted=accepted)[WOMEN]
    assert measurement.state == "as_accepted"
    assert measurement.verdict == "outside limits"
    assert "At 1.30 it is outside the limits" in measurement.sentence
    assert "at most 15% beyond what was accepted" in measurement.sentence


def test_a_ratio_that_chance_could_explain_is_shown_as_outside_the_limits():
    measurement = disparity(flagged(cases(400), men=0.08, women=0.12))[WOMEN]
    assert measurement.state == "unclear"
    assert measurement.verdict == "outside limits"
    assert "chance could explain it" in measurement.sentence


@pytest.mark.parametrize(("people", "clears"), [(150, False), (20_000, True)])
def test_it_takes_enough_people_to_clear_a_disparity(people, clears):
    window = comparison().count(people_of(flagged(cases(people), men=0.08, women=0.08)))
    assert (("disparity", WOMEN) in comparison().disparity(window, []).resolved) is clears


def test_a_year_of_successive_sums_errs_no_more_often_than_is_allowed_for():
    level = 0.001
    monthly = np.random.default_rng(0).normal(size=(400_000, 12))
    sums = (monthly.cumsum(axis=1) / np.sqrt(np.arange(1, 13)))[:, 1:]
    assert (np.abs(sums) > stats.norm.isf(level / 2)).any(axis=1).mean() <= 12 * _ADDED_LOOKS * level


@pytest.mark.slow
def test_returning_caseloads_rarely_raise_a_false_alarm_in_a_year():
    years = [monitor_year(each, np.random.default_rng([7, run])) for each in CASELOADS for run in range(8)]
    assert np.mean([any(month.alarms for month in year) for year in years]) <= 0.05
