import numpy as np
from scipy.stats import norm

from fairgate.fairness.intervals import NINETY_FIVE, clearing
from fairgate.fairness.looks import Look


def test_the_shares_of_any_number_of_looks_add_up_to_one_at_most():
    assert 0.99 < sum(Look.number(number).share for number in range(1, 1000)) <= 1


def test_a_first_sample_clears_on_the_usual_interval():
    assert clearing(Look.number(1)) == NINETY_FIVE


def test_a_second_sample_clears_on_a_wider_interval():
    assert clearing(Look.number(2)).miss < NINETY_FIVE.miss / 2


def test_a_confidence_sequence_holds_over_a_thousand_looks_where_a_fixed_interval_does_not():
    results = 20 * np.arange(1, 1001)
    steps = np.random.default_rng(0).normal(size=(2000, len(results)))
    z_scores = np.abs(steps.cumsum(axis=1)) / np.sqrt(np.arange(1, len(results) + 1))
    boundary = norm.isf([Look(results=count).miss(0.05) / 2 for count in results])

    assert 0.02 < (z_scores > boundary).any(axis=1).mean() <= 0.05
    assert (z_scores > 1.96).any(axis=1).mean() > 0.4
