import numpy as np
import pytest
from scipy import stats

from fairgate.fairness.intervals import difference_of_totals, mean_amount, share_of_total, total

NONE = np.zeros(0)


@pytest.mark.parametrize("count", [1, 7, 300])
def test_equal_parts_give_the_exact_poisson_limits(count):
    found = total(np.full(count, 50.0), unseen=50)
    assert found.low == pytest.approx(50 * stats.chi2.ppf(0.025, 2 * count) / 2)
    assert found.high == pytest.approx(50 * stats.chi2.ppf(0.975, 2 * count + 2) / 2)


def test_a_share_of_many_agrees_with_the_bootstrap():
    generator = np.random.default_rng(0)
    parts, inside = generator.lognormal(5, 1, 2000), generator.random(2000) < 0.4
    resampled = stats.bootstrap(
        (parts * inside, parts),
        lambda top, bottom, axis: top.sum(axis) / bottom.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=generator,
    )
    found = share_of_total(parts[inside], parts[~inside])
    assert (found.low, found.high) == pytest.approx(resampled.confidence_interval, abs=0.005)


def test_a_mean_of_many_is_near_students():
    amounts = np.random.default_rng(0).gamma(2, 100, 20_000)
    expected = stats.ttest_1samp(amounts, 0).confidence_interval()
    found = mean_amount(amounts, np.full(20_000, 3.0), unseen=900)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.05)


def test_a_share_of_none_or_all_is_not_taken_as_sure():
    parts = np.full(20, 10.0)
    nothing, everything = share_of_total(NONE, parts), share_of_total(parts, NONE)
    assert nothing.value == nothing.low == 0
    assert 0.1 < nothing.high < 0.25
    assert everything == pytest.approx((1, 1 - nothing.high, 1))


def test_a_share_of_no_money_is_undefined():
    assert np.isnan(share_of_total(np.zeros(3), NONE)).all()


def test_one_large_gain_shows_no_difference():
    found = difference_of_totals(np.array([9000.0]), np.full(10, 100.0), unseen=100)
    assert found.low < 0 < found.value


def test_a_side_with_few_small_parts_may_still_have_missed_a_large_one():
    found = difference_of_totals(np.array([5.0, 8.0]), np.full(9, 100.0), unseen=400)
    assert found.value < 0 < found.high
