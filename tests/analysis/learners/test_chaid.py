import numpy as np
import pandas as pd
import pytest

from fairgate.analysis.learners.chaid import Chaid
from tests.training.planted import encoded, planted


@pytest.fixture(scope="module")
def tree():
    """Errors are common only where `job` is b or e, and `x` is above 6."""
    generator = np.random.default_rng(0)
    features = pd.DataFrame(
        {
            "job": pd.Categorical(generator.choice([*"abcdef"], 6000)),
            "x": generator.integers(10, size=6000) * 1.0,
        }
    )
    risky = features.job.isin(["b", "e"]) & (features.x > 6)
    model = Chaid()
    model.fit(encoded(features, generator.random(6000) < np.where(risky, 0.6, 0.1)))
    return model


def branches(tree, feature):
    (node,) = (node for node in tree.root.walk() if node.feature == feature)
    return sorted(list(child.levels) for child in node.children)


def test_an_interaction_gives_three_leaves(tree):
    assert sum(not node.children for node in tree.root.walk()) == 3


def test_like_levels_are_merged(tree):
    assert branches(tree, "job") == [[2, 4, 5, 7], [3, 6]]


def test_a_number_is_split_where_the_rate_changes(tree):
    last_low_level = branches(tree, "x")[0][-1]
    assert tree.edges["x"][last_low_level - 1] == 6


def test_chaid_seldom_splits_on_noise():
    splits = 0
    for seed in range(40):
        model = Chaid()
        model.fit(encoded(planted(600, seed).features, np.random.default_rng([seed, 1]).random(600) < 0.2))
        splits += bool(model.root.children)
    assert splits <= 4
