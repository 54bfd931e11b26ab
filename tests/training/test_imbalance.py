import numpy as np
import pandas as pd
import pytest

from fairgate.training.imbalance import rebalance
from tests.training.planted import encoded, fit, planted


@pytest.mark.parametrize("strategy", ["none", "balanced", "undersample", "oversample", "smotenc"])
def test_probabilities_come_back_to_the_true_rates(strategy):
    test = planted(8000, seed=1)
    mean = fit(imbalance=strategy).probabilities(test.features).mean(axis=0)
    assert mean == pytest.approx(np.bincount(test.labels) / 8000, abs=0.02)


def with_tiny_classes(columns):
    features = pd.DataFrame(
        {"x": [*range(40), 100, 110, np.nan, 500.0], "c": pd.Categorical(["a"] * 30 + ["b"] * 14)}
    )
    return rebalance(encoded(features[columns], [0] * 40 + [1, 1, 1, 2]), "smotenc", seed=0)


@pytest.mark.parametrize("columns", [["c"], ["x"], ["x", "c"]], ids=str)
def test_smotenc_fills_up_tiny_classes(columns):
    assert list(np.bincount(with_tiny_classes(columns).labels)) == [40, 40, 40]


@pytest.fixture
def made_up():
    balanced = with_tiny_classes(["x", "c"])
    return balanced.features[balanced.labels == 1]


def test_smotenc_makes_new_numbers_between_those_of_the_class(made_up):
    assert made_up.x.nunique() > 3
    assert made_up.x.min() == 100
    assert made_up.x.max() == 110


def test_smotenc_keeps_to_the_categories_of_the_class(made_up):
    assert made_up.c.nunique() == 1


def test_smotenc_copies_blanks(made_up):
    assert made_up.x.isna().sum() > 1
