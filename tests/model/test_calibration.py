import math

import numpy as np
import pytest

from fairgate.model.calibration import log_loss

pytestmark = pytest.mark.filterwarnings("error")


def test_the_log_loss_is_weighted_and_needs_no_case_of_every_class():
    probabilities = np.array([[0.5, 0.3, 0.2], [0.1, 0.8, 0.1]])
    expected = -(3 * math.log(0.5) + math.log(0.8)) / 4
    assert log_loss(probabilities, np.array([0, 1]), np.array([3.0, 1.0])) == pytest.approx(expected)


def test_the_log_loss_takes_rounded_probabilities_without_a_warning():
    assert log_loss(np.full((1, 3), 0.3333), np.array([2]), np.ones(1)) == pytest.approx(-math.log(0.3333))


def test_a_probability_of_zero_costs_no_more_than_the_floor():
    assert log_loss(np.array([[1.0, 0.0]]), np.array([1]), np.ones(1)) == pytest.approx(-math.log(1e-10))
