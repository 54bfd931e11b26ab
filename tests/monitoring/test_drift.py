import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.alarms import counted, monitor_files, monitor_with
from fairgate.monitoring.drift import ALL_FEATURES
from fairgate.scoring.comparison import Comparison
from tests.monitoring.periods import cases, monitor


def drift(reference, window):
    (found,) = monitor_files(monitor_with(reference, {"hours": 40}), [window])
    return found.file.results


def with_blanks(frame, share):
    return frame.assign(hours=frame.hours.mask(frame.index < share * len(frame)))


def test_more_blanks_in_a_leading_feature_are_critical():
    (alarm,) = drift(cases(seed=2), with_blanks(cases(), 0.4)).alarms
    assert alarm.topic == ("missing", "hours")
    assert alarm.critical


def test_fewer_blanks_are_a_warning():
    (alarm,) = drift(with_blanks(cases(seed=2), 0.4), cases()).alarms
    assert alarm.fewer_blanks
    assert not alarm.critical


def test_a_lost_link_between_two_features_is_caught():
    reference, window = (frame.assign(hours=frame.wage / 1000) for frame in (cases(seed=2), cases()))
    window["hours"] = np.random.default_rng(0).permutation(window.hours)
    assert [each.topic for each in drift(reference, window).alarms] == [("drift", ALL_FEATURES)]


@pytest.mark.parametrize("key", ["id", "person"])
def test_a_few_people_with_many_rows_are_not_drift(key):
    few = cases(60).assign(**{key: range(60)})
    assert drift(cases(seed=2), pd.concat([few] * 50)).alarms == []


def test_the_flag_rate_is_that_of_every_row():
    frame = cases().assign(person=np.arange(2000) // 4)
    rates = {each.topic: each.value for each in drift(cases(seed=2), frame).measurements}
    assert rates["flag_rate", "over"] == pytest.approx((frame.flag == 1).mean())


def test_a_constant_that_changes_is_drift():
    assert drift(cases(300, 2).assign(hours=40.0), cases(300).assign(hours=40.0)).alarms == []
    (alarm,) = drift(cases(300, 2).assign(hours=40.0), cases(300).assign(hours=38.0)).alarms
    assert alarm.topic == ("drift", "hours")


def test_a_blank_column_is_reported():
    (sentence,) = drift(cases(300, 2), with_blanks(cases(300), 1)).untested
    assert sentence.startswith("Drift in 'hours': too few cases have a value")


def test_a_file_that_is_too_small_is_reported():
    measured = drift(cases(300, 2), cases(20))
    assert measured.measurements == []
    assert "a test needs 30" in measured.untested[0]


@pytest.mark.parametrize("seed", range(5))
def test_binned_distances_agree_with_scipy_on_the_rows(seed):
    reference, window = cases(20_000, seed=0), cases(3000, seed=seed + 1)
    window["wage"] *= 1 + seed / 10
    window["county"] = window.county.mask(window.index < 100 * seed, "1")
    comparison = Comparison(monitor().reference, counted(monitor(), window).counts)
    found = {each.name: each for each in comparison.distances(["wage", "county"])}
    assert found["wage"].size == pytest.approx(
        stats.ks_2samp(reference.wage, window.wage).statistic, abs=0.012
    )
    table = [each.county.value_counts().sort_index() for each in (reference, window)]
    assert np.log(found["county"].p_value()) == pytest.approx(
        np.log(stats.chi2_contingency(table).pvalue), rel=0.15, abs=0.3
    )


@pytest.mark.parametrize("most", [1, 4, 12])
def test_the_effective_size_agrees_with_counting_each_persons_cases(most):
    claims = np.random.default_rng(most).integers(1, most + 1, 1500)
    frame = cases(1500).assign(person=range(1500))
    counts = counted(monitor(), frame.loc[frame.index.repeat(claims)]).counts
    assert counts.effective_size() == pytest.approx(claims.sum() ** 2 / (claims**2).sum(), rel=0.12)


@pytest.mark.parametrize(("days", "each"), [(1, 1), (2, 2), (28, 4), (365, 12)])
def test_people_who_are_not_named_are_assumed_to_return(days, each):
    frame = cases(2190).assign(day=pd.Timestamp(2023, 1, 1) + pd.to_timedelta(np.arange(2190) % days, "D"))
    assert counted(monitor(), frame).counts.effective_size() == pytest.approx(2190 / each, rel=0.1)
