import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from fairgate.analysis.learners import MODELS, NEURAL, SCREEN, make_learner
from fairgate.analysis.learners.chaid import Chaid
from fairgate.audits.cases import Cases
from fairgate.config.training import Training
from fairgate.model.booster import Booster
from fairgate.model.cutoffs import Cutoffs
from fairgate.model.encoding import Encoding, Rows
from fairgate.training.auc import class_aucs
from fairgate.training.fit import fit_model, split_holdout
from fairgate.training.imbalance import rebalance
from fairgate.training.leakage import find_leaks
from tests.support import needs

CLASSES = ["correct", "over", "under"]
QUICK = Training(iterations=60, learning_rate=0.2, depth=4)


def planted(rows, seed=0):
    generator = np.random.default_rng(seed)
    features = pd.DataFrame({f"noise{at}": generator.normal(size=rows) for at in range(5)})
    features["wage"] = generator.normal(size=rows)
    features["job"] = pd.Categorical(generator.choice([*"abcd", None], rows))
    chances = softmax(
        np.column_stack([np.zeros(rows), 2 * features.wage - 3, 3.0 * (features.job == "b") - 4]), axis=1
    )
    labels = (generator.random(rows)[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    features.loc[::20, "wage"] = np.nan
    periods = np.full(rows, "NaT", "datetime64[s]")
    return Cases(
        features, features[[]], labels, np.ones(rows), np.zeros(rows, int), periods, np.ones(rows, bool), None
    )


def fit(name="catboost", **settings):
    settings = QUICK.model_copy(update=settings)
    return fit_model(
        lambda: make_learner(name, settings), *split_holdout(planted(4000), settings), CLASSES, settings
    )


def encoded(features, labels):
    return Rows(
        Encoding.learn(features).apply(features), np.asarray(labels, dtype=np.intp), np.ones(len(labels))
    )


@pytest.mark.parametrize("name", [name for name in MODELS if name != SCREEN])
def test_each_model_recovers_a_planted_signal(name):
    if name in NEURAL:
        needs("torch")
    fitted, test = fit(name), planted(3000, seed=1)
    chances = fitted.probabilities(test.features)
    assert min(roc_auc_score(test.labels == label, chances[:, label]) for label in (1, 2)) > 0.8
    assert set(list(fitted.importances())[:2]) <= {"wage", "job"}


@pytest.mark.parametrize("strategy", ["none", "balanced", "undersample", "oversample", "smotenc"])
def test_probabilities_come_back_to_the_true_rates(strategy):
    test = planted(8000, seed=1)
    mean = fit(imbalance=strategy).probabilities(test.features).mean(axis=0)
    assert mean == pytest.approx(np.bincount(test.labels) / 8000, abs=0.02)


def test_elimination_drops_noise():
    assert {"wage", "job"} <= set(fit(eliminate=True).encoding.names) < set(planted(1).features)


def test_a_shift_in_error_rates_does_not_stop_training_at_once():
    holdout = planted(3000, seed=1)
    holdout = holdout.take((holdout.labels > 0) | (np.arange(3000) % 12 == 0))
    assert fit_model(lambda: Booster(QUICK), planted(3000), holdout, CLASSES, QUICK).learner.trees > 10


def test_smotenc_copes_with_blanks_and_tiny_classes():
    features = pd.DataFrame(
        {"x": [*range(40), 100, 110, np.nan, 500.0], "c": pd.Categorical(["a"] * 30 + ["b"] * 14)}
    )
    for columns in (["c"], ["x"], ["x", "c"]):
        balanced = rebalance(encoded(features[columns], [0] * 40 + [1, 1, 1, 2]), "smotenc", seed=0)
        assert list(np.bincount(balanced.labels)) == [40, 40, 40]
    made = balanced.features[balanced.labels == 1]
    assert (made.x.min(), made.x.max(), made.c.nunique(), made.x.isna().any()) == (100, 110, 1, True)
    assert made.x.nunique() > 3


@given(st.integers(0, 1000), st.integers(1, 400))
def test_each_class_fills_its_capacity_however_scores_tie(seed, distinct):
    generator, capacities = np.random.default_rng(seed), {"over": 0.2, "under": 0.05}
    chances = generator.dirichlet([1, 1, 1], distinct)[generator.integers(distinct, size=2000)]
    weights, ids = generator.uniform(1, 3, 2000), np.arange(2000).astype(str).astype(object)

    def shares(cut_with, ids):
        cutoffs = Cutoffs.fill(chances, weights, cut_with, classes=CLASSES, capacities=capacities, seed=seed)
        return np.bincount(cutoffs.flags(chances, ids), weights, 3)[1:] / weights.sum()

    assert shares(ids, ids) == pytest.approx([0.2, 0.05], abs=0.001)
    assert (shares(None, None) <= [0.201, 0.051]).all()
    assert list(shares(None, ids)) == list(shares(np.full(2000, None), ids)) == list(shares(None, None))


def test_chaid_finds_an_interaction_and_merges_like_levels():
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
    splits = {
        node.feature: sorted(child.levels for child in node.children)
        for node in model.root.walk()
        if node.children
    }
    assert sum(not node.children for node in model.root.walk()) == 3
    assert splits["job"] == [(2, 4, 5, 7), (3, 6)]
    assert model.edges["x"][splits["x"][0][-1] - 1] == 6


def test_chaid_seldom_splits_on_noise():
    splits = 0
    for seed in range(40):
        model = Chaid()
        model.fit(encoded(planted(600, seed).features, np.random.default_rng([seed, 1]).random(600) < 0.2))
        splits += bool(model.root.children)
    assert splits <= 4


def test_the_leak_screens_auc_equals_scikit_learns():
    cases = planted(500)
    scores = cases.features.wage.fillna(0).round().to_numpy()
    expected = [
        max(auc, 1 - auc) for auc in (roc_auc_score(cases.labels == label, scores) for label in range(3))
    ]
    assert class_aucs(scores[None], cases.labels, np.arange(500), 3)[0] == pytest.approx(expected)


def test_the_leak_screen_finds_each_kind_and_spares_the_rest():
    cases = planted(3000)
    generator, errors = np.random.default_rng(5), cases.labels > 0
    paid = generator.integers(100, 900, 3000) * 1.0
    features = cases.features.assign(
        reversed=generator.normal(size=3000) - 5 * (cases.labels == 2),
        only_if_error=np.where(errors, generator.normal(size=3000), np.nan),
        code=pd.Categorical(
            np.where(cases.labels == 1, generator.choice([*"xy"], 3000), generator.choice([*"az"], 3000))
        ),
        paid=paid,
        owed=paid + np.array([0, -20, 20])[cases.labels],
        rare_values=pd.Categorical(np.arange(3000).astype(str)),
    )
    found = {leak.features for leak in find_leaks(features, cases.labels, CLASSES, 2020)}
    assert found == {("reversed",), ("only_if_error",), ("code",), ("paid", "owed")}


def test_the_leak_screen_is_not_fooled_by_chance_in_a_tiny_class():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 150))).add_prefix("x")
    assert find_leaks(features, np.repeat([0, 1, 2], [293, 5, 2]), CLASSES, 2020) == []
