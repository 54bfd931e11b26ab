import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairgate.fairness.distributions import WeightedColumn, compare_column


def compared(before, after, kind=None):
    sides = [
        WeightedColumn(pd.Series(values, dtype=kind), np.ones(len(values))) for values in (before, after)
    ]
    return {shift.aspect: shift for shift in compare_column(*sides)}


def test_numbers_agree_with_scipy():
    generator = np.random.default_rng(0)
    before, after = generator.normal(size=3000), generator.normal(0.1, size=2000)
    shift = compared(before, after)["drift"]
    expected = stats.ks_2samp(before, after)
    assert shift.size == pytest.approx(expected.statistic)
    assert shift.p_value == pytest.approx(expected.pvalue, rel=0.1)


def test_codes_agree_with_scipy():
    counts = np.array([[500, 300, 200], [440, 330, 230]])
    shift = compared(*(np.repeat(["a", "b", "c"], row) for row in counts), "category")["drift"]
    assert shift.p_value == pytest.approx(stats.chi2_contingency(counts).pvalue)


def test_weights_undo_a_stratified_sample():
    sample = WeightedColumn(pd.Series(np.repeat([0.0, 1], 500)), np.repeat([9.0, 1], 500))
    population = WeightedColumn(pd.Series(np.repeat([0.0, 1], [9000, 1000])), np.ones(10_000))
    assert max(shift.size for shift in compare_column(sample, population)) == pytest.approx(0, abs=1e-9)


def test_new_codes_in_a_long_tail_are_expected():
    generator = np.random.default_rng(0)
    before, after = (generator.zipf(1.3, 2000).astype(str) for _ in range(2))
    shifts = compared(before, after, "category")
    assert shifts["unseen"].after > 0.1
    assert min(shift.p_value for shift in shifts.values()) > 0.01
