"""Fairlearn's two reductions, on the rows, features and trees of Fairgate's unchanged candidate.

They take two classes and no sample weights. So they get the one error class, and the one group against
everyone else, which is an easier task than Fairgate's. They are scored with the weights.
"""

import time

import numpy as np
import pandas as pd
from catboost import CatBoost
from fairlearn.reductions import ErrorRate, ExponentiatedGradient, FalsePositiveRateParity, GridSearch
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks.mitigation_data import Problem
from fairgate.audits.cases import Cases
from fairgate.model import booster
from fairgate.training.fit import split_holdout

RATIO_BOUND = 0.9
"""Fairlearn compares each group with everyone. This keeps two groups within 0.81 to 1.23 of each other."""


class Trees(ClassifierMixin, BaseEstimator):
    """CatBoost in a form that scikit-learn can clone."""

    def __init__(self, parameters: dict) -> None:
        self.parameters = parameters

    def fit(self, features: pd.DataFrame, labels: pd.Series, sample_weight: pd.Series) -> "Trees":
        rows = booster.pool(features, np.asarray(labels, dtype=int), np.asarray(sample_weight), threads=1)
        self.model_ = CatBoost(self.parameters | {"loss_function": "Logloss"}).fit(rows)
        return self

    def predict_proba(self, features: pd.DataFrame) -> np.ndarray:
        cases = booster.pool(features, threads=1)
        return self.model_.predict(cases, prediction_type="Probability", thread_count=1)

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(features).argmax(axis=1)


class Peers:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.unchanged = problem, problem.candidate.fitted
        plan, subject = problem.plan, problem.subject
        self.capacity = plan.capacities[subject.class_name]
        self.train, self.holdout = split_holdout(
            plan.cases(problem.candidate.trial.years), plan.config.training
        )
        self.features = self._encoded(self.train)
        self.labels = (self.train.labels == problem.label).astype(int)
        self.in_group = (self.train.groups[subject.attribute] == subject.group).to_numpy()
        parameters = booster.tree_parameters(plan.config.training, self.features)
        self.trees = Trees(parameters | {"iterations": self.unchanged.learner.trees})

    def exponentiated_gradient(self) -> dict:
        """Its errors are priced so that, with no constraint, it would flag the capacity.

        Its own flags are random, and need not fill the capacity. So `own` gives their expected figures,
        beside the unchanged model's recall at that workload. The main figures rank cases by the mean
        probability of its models, and cut at the capacity.
        """
        started, test = time.process_time(), self.problem.test
        cutoff = float(np.quantile(self._unchanged_scores(self.holdout), 1 - self.capacity))
        reduction = ExponentiatedGradient(
            self.trees,
            FalsePositiveRateParity(ratio_bound=RATIO_BOUND),
            objective=ErrorRate(costs={"fp": cutoff, "fn": 1 - cutoff}),
        )
        reduction.fit(self.features, self.labels, sensitive_features=self.in_group)
        seconds = time.process_time() - started
        used = [(reduction.predictors_[at], share) for at, share in reduction.weights_.items() if share > 0]
        scores = [(self._scores(model, test), share) for model, share in used]
        own = self.problem.score(sum(share * (each > 0.5) for each, share in scores), test)
        unchanged = self._at_capacity(self._unchanged_scores(test), test, own["flagged"])
        return self._at_capacity(sum(share * each for each, share in scores), test, self.capacity) | {
            "own": own | {"unchanged_recall": unchanged["recall"]},
            "fits": reduction.n_oracle_calls_,
            "seconds": seconds,
        }

    def grid_search(self) -> dict:
        """Fit its default grid of ten, and choose among the models on the hold-out.

        The choice is the best recall inside 0.8 to 1.25, or else the ratio that is nearest to that.
        """
        started = time.process_time()
        reduction = GridSearch(self.trees, FalsePositiveRateParity())
        reduction.fit(self.features, self.labels, sensitive_features=self.in_group)

        def figures(model: BaseEstimator, cases: Cases) -> dict[str, float]:
            return self._at_capacity(self._scores(model, cases), cases, self.capacity)

        def rank(model: BaseEstimator) -> tuple[float, float]:
            held = figures(model, self.holdout)
            return max(held["ratio"], 1 / max(held["ratio"], 1e-9), 1.25), -held["recall"]

        best = min(reduction.predictors_, key=rank)
        seconds = time.process_time() - started
        return figures(best, self.problem.test) | {"fits": len(reduction.predictors_), "seconds": seconds}

    def _encoded(self, cases: Cases) -> pd.DataFrame:
        return self.unchanged.encoding.apply(cases.features)

    def _scores(self, model: BaseEstimator, cases: Cases) -> np.ndarray:
        # Where its relabelling leaves one class, fairlearn puts a constant in the learner's place.
        if not isinstance(model, Trees):
            return np.asarray(model.predict(self._encoded(cases)), dtype=float)
        return model.predict_proba(self._encoded(cases))[:, 1]

    def _unchanged_scores(self, cases: Cases) -> np.ndarray:
        return self.unchanged.probabilities(cases.features)[:, self.problem.label]

    def _at_capacity(self, scores: np.ndarray, cases: Cases, capacity: float) -> dict[str, float]:
        order = np.lexsort((np.random.default_rng(0).random(len(cases)), -scores))
        flags = np.zeros(len(cases), dtype=bool)
        flags[order[np.cumsum(cases.weights[order]) <= capacity * cases.weights.sum()]] = True
        return self.problem.score(flags, cases)
