"""Cases in which only `wage` and `job` bear on the outcome."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairgate.analysis.learners import make_learner
from fairgate.audits.cases import Cases
from fairgate.config.training import Training
from fairgate.model.encoding import Encoding, Rows
from fairgate.training.fit import fit_model, split_holdout

CLASSES = ["correct", "over", "under"]
QUICK = Training(iterations=60, learning_rate=0.2, depth=4)


def planted(rows, seed=0):
    generator = np.random.default_rng(seed)
    features = pd.DataFrame({f"noise{at}": generator.normal(size=rows) for at in range(5)})
    features["wage"] = generator.normal(size=rows)
    features["job"] = pd.Categorical(generator.choice([*"abcd", None], rows))
    probabilities = softmax(
        np.column_stack([np.zeros(rows), 2 * features.wage - 3, 3.0 * (features.job == "b") - 4]), axis=1
    )
    labels = (generator.random(rows)[:, None] > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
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
