import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.alarms import monitor_files, monitor_year
from benchmarks.caseloads import CASELOADS, DIFFERENT, Excess, months
from fairgate.monitoring.months import _LOOKS_A_MONTH
from tests.monitoring.periods import cases, disparity, monitor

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
    assert measurement.sentence.startswith("Over the last")


def test_the_same_people_month_after_month_add_no_evidence(small_group_doubled):
    window = small_group_doubled[-1]
    again = [window.assign(id=window.id + month, day=pd.Timestamp(2024, month, 1)) for month in range(1, 13)]
    assert disparity(*again)[SMALL_GROUP].state == "unclear"
    assert disparity(pd.concat(again))[SMALL_GROUP].state == "unclear"


def test_people_who_are_not_named_are_taken_to_return(small_group_doubled):
    assert (
        disparity(*(each.drop(columns="person") for each in small_group_doubled))[SMALL_GROUP].state
        == "unclear"
    )


def test_a_broken_month_raises_nothing_in_the_clean_months_after_it():
    files = list(months(DIFFERENT, np.random.default_rng(3)))[:7]
    files[1] = flagged(files[1], men=0.08, women=0.9)
    found = [each.file.results.alarms for each in monitor_files(monitor(), files)]
    assert WOMEN in {each.subject for each in found[1]}
    assert not any(found[2:])


def test_eight_claims_of_three_households_raise_no_alarm():
    frame = cases(2000).assign(person=np.arange(2000)).query("race != '4'")
    few = frame[:8].assign(race="4", flag=1, person=[-1, -1, -1, -2, -2, -2, -3, -3])
    both = pd.concat([frame, few]).astype({"race": "category"})
    assert disparity(both)["race: 4 (over)"].state == "unclear"


def test_the_interval_agrees_with_a_bootstrap_of_households():
    generator = np.random.default_rng(0)
    households = cases(3000).assign(person=np.arange(3000))
    claims = households.loc[households.index.repeat(generator.integers(1, 5, 3000))]
    own = (
        claims.assign(hit=claims.flag == 1, women=claims.sex == "1")
        .groupby("person")
        .agg(hits=("hit", "sum"), size=("hit", "size"), women=("women", "first"))
    )
    times = generator.multinomial(3000, np.full(3000, 1 / 3000), 2000)
    women, men = (
        times @ (own.hits * side) / (times @ (own["size"] * side)) for side in (own.women, ~own.women)
    )
    shown = disparity(claims)[WOMEN].range
    assert [shown.low, shown.high] == pytest.approx(np.quantile(women / men, [0.025, 0.975]), rel=0.05)


def test_a_ratio_near_the_accepted_one_is_shown_as_outside_the_limits():
    accepted = monitor(Excess("sex", 1, 1.25))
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
    assert disparity(flagged(cases(people), men=0.08, women=0.08))[WOMEN].disproves(np.log(1.6)) == clears


def test_a_year_of_successive_sums_errs_no_more_often_than_is_allowed_for():
    level = 0.001
    monthly = np.random.default_rng(0).normal(size=(400_000, 12))
    sums = (monthly.cumsum(axis=1) / np.sqrt(np.arange(1, 13)))[:, 1:]
    assert (np.abs(sums) > stats.norm.isf(level / 2)).any(axis=1).mean() <= 12 * _LOOKS_A_MONTH * level


@pytest.mark.slow
def test_returning_caseloads_rarely_raise_a_false_alarm_in_a_year():
    years = [monitor_year(each, np.random.default_rng([7, run])) for each in CASELOADS for run in range(8)]
    assert np.mean([any(month.alarms for month in year) for year in years]) <= 0.05
