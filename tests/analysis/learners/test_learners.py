from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fairgate.analysis.learners import MODELS, NEURAL, SCREEN
from tests.support import needs
from tests.training.planted import fit, planted

WITH_IMPORTANCES = ["catboost", "forest", "cart", "chaid"]
LEARNERS = [
    pytest.param(name, marks=pytest.mark.slow) if name in NEURAL else name
    for name in MODELS
    if name != SCREEN
]


@cache
def fitted(name):
    if name in NEURAL:
        needs("torch")
    return fit(name)


@pytest.mark.parametrize("name", LEARNERS)
def test_each_model_recovers_a_planted_signal(name):
    cases = planted(3000, seed=1)
    probabilities = fitted(name).probabilities(cases.features)
    for label in (1, 2):
        assert roc_auc_score(cases.labels == label, probabilities[:, label]) > 0.8


@pytest.mark.parametrize("name", LEARNERS)
def test_each_model_leans_most_on_the_planted_features(name):
    model = fitted(name)
    features = planted(1000, seed=1).features
    before = model.probabilities(features)
    moved = {}
    for feature in features:
        shuffled = features.assign(**{feature: features[feature].array[::-1]})
        moved[feature] = np.abs(model.probabilities(shuffled) - before).mean()
    assert set(sorted(moved, key=moved.get)[-2:]) == {"wage", "job"}


@pytest.mark.parametrize("name", WITH_IMPORTANCES)
def test_a_models_own_importances_put_the_planted_features_first(name):
    assert set(list(fitted(name).importances())[:2]) == {"wage", "job"}


@pytest.mark.parametrize("name", ["logistic", "stack"])
def test_a_model_without_a_measure_gives_no_importances(name):
    assert fitted(name).importances() == {}
