import numpy as np

from fairgate.model.booster import Booster
from fairgate.training.fit import fit_model
from tests.training.planted import CLASSES, QUICK, planted


def test_a_shift_in_error_rates_does_not_stop_training_at_once():
    holdout = planted(3000, seed=1)
    holdout = holdout.take((holdout.labels > 0) | (np.arange(3000) % 12 == 0))
    assert fit_model(lambda: Booster(QUICK), planted(3000), holdout, CLASSES, QUICK).learner.trees > 10
