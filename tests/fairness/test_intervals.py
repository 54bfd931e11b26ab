import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import binom
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from benchmarks import gate_coverage
from fairgate.fairness.intervals import ConfidenceLevel, paired_difference, proportion, ratio, unweighted


def share(hits, cases, *level):
    return proportion(unweighted(hits), unweighted(cases - hits), *level)


@pytest.mark.parametrize(("hits", "cases"), [(1, 10), (30, 400), (399, 400)])
def test_unweighted_limits_equal_statsmodels(hits, cases):
    low, high = proportion_confint(hits, cases, method="jeffreys")
    interval = share(hits, cases)
    assert interval.low == pytest.approx(low)
    assert interval.high == pytest.approx(high)


@pytest.mark.parametrize(("hits", "cases"), [(1, 10), (30, 400), (399, 400)])
def test_widened_limits_leave_the_right_mid_p_in_each_tail(hits, cases):
    _, low, high = share(hits, cases, ConfidenceLevel(1e-4, exact=True))
    above = binom.sf(hits, cases, low) + binom.pmf(hits, cases, low) / 2
    below = binom.cdf(hits - 1, cases, high) + binom.pmf(hits, cases, high) / 2
    assert above == pytest.approx(5e-5, rel=0.01)
    assert below == pytest.approx(5e-5, rel=0.01)


def test_a_ratio_is_near_the_score_interval():
    low, high = confint_proportions_2indep(90, 1000, 150, 3000, compare="ratio", method="score")
    interval = ratio(share(90, 1000), share(150, 3000))
    assert interval.low == pytest.approx(low, rel=0.005)
    assert interval.high == pytest.approx(high, rel=0.005)


@given(st.integers(1, 30), st.integers(0, 30))
def test_the_closed_form_solves_its_defining_equation(hits, other_hits):
    top, bottom = share(hits, 40), share(other_hits, 60)

    def low_of_difference(factor):
        return (
            top.value
            - factor * bottom.value
            - np.hypot(top.value - top.low, factor * (bottom.high - bottom.value))
        )

    assert ratio(top, bottom).low == pytest.approx(brentq(low_of_difference, 0, 1e4))


def test_an_empty_cell_still_gives_width():
    interval = ratio(share(0, 50), share(40, 1000))
    assert interval.value == 0
    assert interval.low == 0
    assert 1 < interval.high < 3


def test_the_paired_interval_is_that_of_bonett_and_price():
    gained, lost = (12 + 1) / (200 + 2), (5 + 1) / (200 + 2)
    margin = 1.959964 * np.sqrt((gained + lost - (gained - lost) ** 2) / 202)
    interval = paired_difference(unweighted(12), unweighted(5), unweighted(183))
    assert interval.value == pytest.approx(7 / 200)
    assert interval.low == pytest.approx(gained - lost - margin)
    assert interval.high == pytest.approx(gained - lost + margin)


@pytest.mark.parametrize("design", ["plain", "weighted", "two_samples", "with_caseload"])
def test_intervals_cover_the_truth(design):
    held = gate_coverage.coverage(getattr(gate_coverage, design), (8000,), trials=250)
    assert 0.93 <= np.mean(held[True]) <= 0.97
