"""Logistic regression, a random forest, CART and a stack, from scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer
from sklearn.tree import DecisionTreeClassifier

from fairgate.config.training import Training
from fairgate.fairness.intervals import Floats
from fairgate.model.booster import Booster
from fairgate.model.calibration import log_loss
from fairgate.model.encoding import Rows
from fairgate.training.fit import Learner, stratified_part

_MOST_LEVELS = 50
_FLOOR = 1e-4


def normal_scores(rows: int, seed: int) -> Any:
    """Numbers by rank, so that a few huge wages do not swamp the rest; blanks at the middle."""
    ranks = QuantileTransformer(n_quantiles=min(200, rows), output_distribution="normal", random_state=seed)
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), ranks)


@dataclass
class Classic:
    model: Any
    seed: int
    linear: bool = False
    leaves: tuple[int, ...] = ()
    """Sizes of tree for the hold-out to choose from."""

    def fit(self, train: Rows, holdout: Rows) -> None:
        features = train.features
        numbers = [at for at, kind in enumerate(features.dtypes) if kind.kind == "f"]
        codes = [at for at in range(features.shape[1]) if at not in numbers]
        scaler = (
            normal_scores(len(features), self.seed)
            if self.linear
            else SimpleImputer(strategy="median", keep_empty_features=True)
        )
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MOST_LEVELS, dtype=np.float32
        )
        self._columns = ColumnTransformer(
            [
                ("numbers", scaler, numbers),
                ("blanks", MissingIndicator(features="all"), numbers),
                ("codes", one_hot, codes),
            ],
            sparse_threshold=float(self.linear),
        )
        matrix = self._columns.fit_transform(features.to_numpy(np.float32))

        def fitted_loss(**parameters: int) -> float:
            self.model.set_params(**parameters).fit(
                matrix, train.labels, sample_weight=train.weights / train.weights.mean()
            )
            return log_loss(np.exp(self.logits(holdout.features)), holdout.labels, holdout.weights)

        best = min(self.leaves, key=lambda size: fitted_loss(max_leaf_nodes=size), default=0)
        fitted_loss(**({"max_leaf_nodes": best} if best else {}))
        names = self._columns.get_feature_names_out([f"{at}_" for at in range(features.shape[1])])
        self._owners = [
            int(name.partition("__")[2].removeprefix("missingindicator_").partition("_")[0]) for name in names
        ]

    def logits(self, features: pd.DataFrame) -> Floats:
        chances = self.model.predict_proba(self._columns.transform(features.to_numpy(np.float32)))
        return np.asarray(np.log(np.maximum(chances, _FLOOR)))

    def importances(self) -> Floats | None:
        return (
            None if self.linear else np.bincount(self._owners, self.model.feature_importances_).astype(float)
        )


def logistic(settings: Training) -> Classic:
    return Classic(LogisticRegression(max_iter=1000, tol=1e-3), settings.seed, linear=True)


def forest(settings: Training) -> Classic:
    trees = RandomForestClassifier(
        150, min_samples_leaf=5, max_samples=0.5, n_jobs=-1, random_state=settings.seed
    )
    return Classic(trees, settings.seed)


def cart(settings: Training) -> Classic:
    tree = DecisionTreeClassifier(min_samples_leaf=30, random_state=settings.seed)
    return Classic(tree, settings.seed, leaves=(4, 8, 16, 32, 64, 128))


class Stack:
    """CatBoost, logistic regression and a forest, combined by a regression on rows that they did not see."""

    def __init__(self, settings: Training) -> None:
        self._members: list[Learner] = [Booster(settings), logistic(settings), forest(settings)]
        self._combiner = LogisticRegression(max_iter=1000)
        self._seed = settings.seed

    def fit(self, train: Rows, holdout: Rows) -> None:
        # Rows are held back whole with their copies, or oversampling would show the members the answers.
        copies = pd.util.hash_pandas_object(train.features, index=False).to_numpy()
        distinct = np.random.default_rng(self._seed).permutation(np.unique(copies, return_index=True)[1])
        held = np.isin(copies, copies[stratified_part(distinct, train.labels[distinct], 0.2)])
        if len(np.unique(train.labels[held])) < len(np.unique(train.labels)):
            held = np.ones(len(held), dtype=bool)
        unseen = train.take(np.flatnonzero(held))
        for member in self._members:
            member.fit(train if held.all() else train.take(np.flatnonzero(~held)), holdout)
        self._combiner.fit(
            self._opinions(unseen.features), unseen.labels, unseen.weights / unseen.weights.mean()
        )

    def logits(self, features: pd.DataFrame) -> Floats:
        return np.asarray(np.log(np.maximum(self._combiner.predict_proba(self._opinions(features)), 1e-9)))

    def importances(self) -> None:
        return None

    def _opinions(self, features: pd.DataFrame) -> Floats:
        logits = [member.logits(features) for member in self._members]
        return np.hstack([each - each.mean(axis=1, keepdims=True) for each in logits])
