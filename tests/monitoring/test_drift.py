from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.alarms import as_period
from fairgate.config.monitoring import Monitoring
from fairgate.monitoring.drift import ALL_FEATURES, measure_drift
from tests.monitoring.periods import cases, comparison, people_of


def drift(reference, window):
    return measure_drift(as_period(reference), as_period(window), Monitoring(), {"hours": 40})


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


def test_a_change_between_columns_is_caught_by_the_classifier():
    reference, window = (frame.assign(hours=frame.wage / 1000) for frame in (cases(seed=2), cases()))
    window["hours"] = np.random.default_rng(0).permutation(window.hours)
    assert [each.topic for each in drift(reference, window).alarms] == [("drift", ALL_FEATURES)]


def test_a_few_people_with_many_rows_are_not_drift():
    few = cases(60).assign(id=range(60))
    assert comparison().drift(people_of(pd.concat([few] * 50))).alarms == []


def test_the_flag_rate_is_that_of_every_row():
    frame = cases().assign(id=np.arange(2000) // 4)
    rates = {each.topic: each.value for each in comparison().drift(people_of(frame)).measurements}
    assert rates["flag_rate", "over"] == pytest.approx((frame.flag == 1).mean())


def test_a_constant_column_is_reported():
    measured = drift(cases(300, 2).assign(hours=40.0), cases(300).assign(hours=40.0))
    assert measured.untested == ["Drift in 'hours': it has one and the same value throughout."]


def test_a_blank_column_is_reported():
    (sentence,) = drift(cases(300, 2), with_blanks(cases(300), 1)).untested
    assert sentence.startswith("Drift in 'hours': too few cases have a value")


def test_a_window_that_is_too_small_is_reported():
    measured = drift(cases(300, 2), cases(20))
    assert measured.measurements == []
    assert "the window has 20 cases" in measured.untested[0]


def test_a_purged_reference_is_reported():
    (sentence,) = replace(comparison(), reference=None).drift(people_of(cases(100))).untested
    assert "purged" in sentence
