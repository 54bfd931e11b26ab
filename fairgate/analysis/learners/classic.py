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

_MAX_LEVELS = 50
_FLOOR = 1e-4


def normal_scores(rows: int, seed: int) -> Any:
    """Make a rank-based normal scaler, so that outliers do not dominate. Blanks get the median."""
    ranks = QuantileTransformer(n_quantiles=min(200, rows), output_distribution="normal", random_state=seed)
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), ranks)


@dataclass
class SklearnLearner:
    """A scikit-learn classifier, with the imputing and one-hot encoding that it needs."""

    model: Any
    seed: int
    linear: bool = False
    leaves: tuple[int, ...] = ()
    """The candidate numbers of leaves, chosen among on the hold-out."""

    def fit(self, train: Rows, holdout: Rows) -> None:
        self._columns = self._transformer(train.features)
        matrix = self._columns.fit_transform(train.features.to_numpy(np.float32))
        weights = train.weights / train.weights.mean()
        if self.leaves:
            losses = []
            for size in self.leaves:
                self.model.set_params(max_leaf_nodes=size).fit(matrix, train.labels, sample_weight=weights)
                losses.append(
                    log_loss(np.exp(self.logits(holdout.features)), holdout.labels, holdout.weights)
                )
            self.model.set_params(max_leaf_nodes=self.leaves[int(np.argmin(losses))])
        self.model.fit(matrix, train.labels, sample_weight=weights)
        names = self._columns.get_feature_names_out([f"{at}_" for at in range(train.features.shape[1])])
        self._owners = [_feature_position(name) for name in names]

    def logits(self, features: pd.DataFrame) -> Floats:
        probabilities = self.model.predict_proba(self._columns.transform(features.to_numpy(np.float32)))
        return np.asarray(np.log(np.maximum(probabilities, _FLOOR)))

    def importances(self) -> Floats | None:
        """Return a tree model's importances, summed over the columns derived from each feature."""
        if self.linear:
            return None
        return np.bincount(self._owners, self.model.feature_importances_).astype(float)

    def _transformer(self, features: pd.DataFrame) -> Any:
        numbers = [at for at, kind in enumerate(features.dtypes) if kind.kind == "f"]
        codes = [at for at in range(features.shape[1]) if at not in numbers]
        if self.linear:
            scaler = normal_scores(len(features), self.seed)
        else:
            scaler = SimpleImputer(strategy="median", keep_empty_features=True)
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MAX_LEVELS, dtype=np.float32
        )
        return ColumnTransformer(
            [
                ("numbers", scaler, numbers),
                ("blanks", MissingIndicator(features="all"), numbers),
                ("codes", one_hot, codes),
            ],
            sparse_threshold=1.0 if self.linear else 0.0,
        )


def _feature_position(column: str) -> int:
    """Return a column's source feature: 3 for "codes__3__7.0" and "blanks__missingindicator_3_"."""
    name = column.partition("__")[2].removeprefix("missingindicator_")
    return int(name.partition("_")[0])


def logistic(settings: Training) -> SklearnLearner:
    return SklearnLearner(LogisticRegression(max_iter=1000, tol=1e-3), settings.seed, linear=True)


def forest(settings: Training) -> SklearnLearner:
    trees = RandomForestClassifier(
        150, min_samples_leaf=5, max_samples=0.5, n_jobs=-1, random_state=settings.seed
    )
    return SklearnLearner(trees, settings.seed)


def cart(settings: Training) -> SklearnLearner:
    tree = DecisionTreeClassifier(min_samples_leaf=30, random_state=settings.seed)
    return SklearnLearner(tree, settings.seed, leaves=(4, 8, 16, 32, 64, 128))


class Stack:
    """CatBoost, logistic regression and a forest, combined by a regression on rows that they did not see."""

    def __init__(self, settings: Training) -> None:
        self._members: list[Learner] = [Booster(settings), logistic(settings), forest(settings)]
        self._combiner = LogisticRegression(max_iter=1000)
        self._seed = settings.seed

    def fit(self, train: Rows, holdout: Rows) -> None:
        # Keep duplicate rows on the same side of the split, or oversampling would leak the labels.
        copies = pd.util.hash_pandas_object(train.features, index=False).to_numpy()
        distinct = np.random.default_rng(self._seed).permutation(np.unique(copies, return_index=True)[1])
        held = np.isin(copies, copies[stratified_part(distinct, train.labels[distinct], 0.2)])
        if len(np.unique(train.labels[held])) < len(np.unique(train.labels)):
            held = np.ones(len(held), dtype=bool)
        unseen = train.take(np.flatnonzero(held))
        for member in self._members:
            member.fit(train if held.all() else train.take(np.flatnonzero(~held)), holdout)
        self._combiner.fit(
            self._member_logits(unseen.features), unseen.labels, unseen.weights / unseen.weights.mean()
        )

    def logits(self, features: pd.DataFrame) -> Floats:
        return np.asarray(
            np.log(np.maximum(self._combiner.predict_proba(self._member_logits(features)), 1e-9))
        )

    def importances(self) -> None:
        return None

    def _member_logits(self, features: pd.DataFrame) -> Floats:
        logits = [member.logits(features) for member in self._members]
        return np.hstack([each - each.mean(axis=1, keepdims=True) for each in logits])
