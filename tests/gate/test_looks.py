import numpy as np
import pytest
from scipy.stats import norm

from fairgate.gate.alpha_spending import Look


def test_the_shares_of_any_number_of_looks_add_up_to_one_at_most():
    assert 0.99 < sum(Look.number(number).share for number in range(1, 1000)) <= 1


def test_the_boundary_for_retests_is_obrien_and_flemings():
    def boundary(results):
        return norm.isf(Look(share=0.47, results=results, planned=1500).tail(0.03 / 7))

    assert [boundary(1500), boundary(1000)] == pytest.approx([3.10, 3.10 * 1.5**0.5], abs=0.01)
    assert boundary(1501) > 4


def test_retests_keep_their_error_rate_even_beyond_the_plan():
    results = 10 * np.arange(1, 601)
    steps = np.random.default_rng(0).normal(size=(4000, len(results)))
    z_scores = steps.cumsum(axis=1) / np.sqrt(np.arange(1, len(results) + 1))
    boundary = norm.isf([Look(results=count, planned=2000).tail(0.05) for count in results])

    assert 0.03 < (z_scores > boundary).any(axis=1).mean() <= 0.055


def test_a_confidence_sequence_holds_over_a_thousand_looks_where_a_fixed_interval_does_not():
    results = 20 * np.arange(1, 1001)
    steps = np.random.default_rng(0).normal(size=(2000, len(results)))
    z_scores = np.abs(steps.cumsum(axis=1)) / np.sqrt(np.arange(1, len(results) + 1))
    boundary = norm.isf([Look(results=count).miss(0.05) / 2 for count in results])

    assert 0.02 < (z_scores > boundary).any(axis=1).mean() <= 0.05
    assert (z_scores > 1.96).any(axis=1).mean() > 0.4
