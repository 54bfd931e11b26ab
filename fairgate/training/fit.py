"""Fit and calibrate one model. Early stopping, calibration and feature selection all use the hold-out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.config.training import Training
from fairgate.core.errors import DataError
from fairgate.fairness.intervals import Floats
from fairgate.model.booster import AmountModel, ranked_scores
from fairgate.model.calibration import PROBABILITY_FLOOR, Calibration, log_loss
from fairgate.model.cutoffs import Scores
from fairgate.model.encoding import Encoding, Rows
from fairgate.training.imbalance import rebalance

_KEPT_EACH_ROUND = 0.75


class Learner(Protocol):
    """What `fit_model` needs of a learning algorithm."""

    def fit(self, train: Rows, holdout: Rows) -> None:
        """Learn from `train`. The hold-out may decide when to stop, and nothing else."""

    def logits(self, features: pd.DataFrame) -> Floats:
        """Return log probabilities by case and class, up to an additive constant for each case."""

    def importances(self) -> Floats | None:
        """Return the learner's own importance for each feature, or None if it has no such measure."""


LearnerT = TypeVar("LearnerT", bound=Learner)


@dataclass(frozen=True, repr=False)
class FittedModel(Generic[LearnerT]):
    """A fitted learner, with the encoding of its input and the calibration of its output."""

    learner: LearnerT
    encoding: Encoding
    calibration: Calibration
    holdout_loss: float
    amount_models: tuple[AmountModel, ...] = ()

    def scores(self, features: pd.DataFrame) -> Scores:
        encoded = self.encoding.apply(features)
        probabilities = self.calibration.probabilities(self.learner.logits(encoded))
        return ranked_scores(probabilities, self.amount_models, encoded)

    def probabilities(self, features: pd.DataFrame) -> Floats:
        return self.scores(features).probabilities

    def uncalibrated_choice(self, features: pd.DataFrame) -> NDArray[np.intp]:
        """Return the arg-max class before calibration, as studies of imbalance strategies do."""
        return np.asarray(self.learner.logits(self.encoding.apply(features)).argmax(axis=1))

    def importances(self) -> dict[str, float]:
        """Return each feature's importance as a percentage, largest first. Empty if the learner has none."""
        values = self.learner.importances()
        return {} if values is None else self.as_percentages(values)

    def as_percentages(self, values: Floats) -> dict[str, float]:
        """Return each feature's percentage of the total of these values, largest first."""
        shares = (100 * values / (values.sum() or 1)).round(4).tolist()
        return dict(sorted(zip(self.encoding.names, shares, strict=True), key=lambda pair: -pair[1]))


def split_holdout(cases: Cases, settings: Training) -> tuple[Cases, Cases]:
    """Split cases into a training set and a hold-out."""
    held = holdout_mask(cases, settings)
    return cases.take(~held), cases.take(held)


def holdout_mask(cases: Cases, settings: Training) -> NDArray[np.bool_]:
    """Mark the hold-out: the latest part of the last year. All windows that end in that year share it."""
    last = np.flatnonzero(cases.years == cases.years.max())
    shuffled = np.random.default_rng(settings.seed).permutation(last)
    periods = cases.periods[shuffled]
    if np.isnat(periods).any() or periods.min() == periods.max():
        held = stratified_part(shuffled, cases.labels[shuffled], settings.holdout)
    else:
        size = max(1, round(settings.holdout * len(last)))
        held = shuffled[np.argsort(periods, kind="stable")][-size:]
    return np.isin(np.arange(len(cases)), held)


def stratified_part(positions: NDArray[np.intp], labels: NDArray[np.intp], share: float) -> NDArray[np.intp]:
    """Take the first `share` of the positions of each class."""
    by_class = (positions[labels == label] for label in np.unique(labels))
    return np.concatenate([members[: round(share * len(members))] for members in by_class])


def require_classes(cases: Cases, classes: Sequence[str], place: str, fix: str) -> None:
    """Raise unless every class has a case. `place` and `fix` are inserted into the message."""
    counts = np.bincount(cases.labels, minlength=len(classes))
    absent = [name for name, count in zip(classes, counts, strict=True) if not count]
    if absent:
        raise DataError(
            f"There is no case of {', '.join(absent)} in {place}. {fix}, or merge the class with another "
            "under `classes`."
        )


def fit_model(
    make: Callable[[], LearnerT], train: Cases, holdout: Cases, classes: Sequence[str], settings: Training
) -> FittedModel[LearnerT]:
    """Fit and calibrate a learner created by `make`.

    With `settings.eliminate`, drop the least important features until the hold-out loss gets worse.
    """
    years = ", ".join(map(str, np.unique(train.years)))
    place = f"the training window ({years}), once its hold-out is set aside"
    require_classes(train, classes, place, "Ingest more audits, lengthen `training.windows`")
    if not len(holdout):
        raise DataError(f"There are too few audits of {years} to set any aside. Ingest more.")
    fitted = _fit_once(make(), train, holdout, len(classes), settings)
    lowest_loss = fitted
    while settings.eliminate:
        ranked = list(fitted.importances())
        if len(ranked) < 2:
            break
        kept = set(ranked[: int(len(ranked) * _KEPT_EACH_ROUND)])
        narrower = replace(train, features=train.features[[name for name in train.features if name in kept]])
        trial = _fit_once(make(), narrower, holdout, len(classes), settings)
        if _is_worse(trial, lowest_loss, holdout):
            break
        fitted = trial
        if trial.holdout_loss < lowest_loss.holdout_loss:
            lowest_loss = trial
    return fitted


def recalibrate(fitted: FittedModel[LearnerT], holdout: Cases) -> FittedModel[LearnerT]:
    """Calibrate a model again, on a hold-out whose weights differ from those used in fitting."""
    logits = fitted.learner.logits(fitted.encoding.apply(holdout.features))
    expected = np.array(fitted.calibration.shifts)
    return _calibrate(fitted.learner, fitted.encoding, logits, holdout, expected)


def _is_worse(trial: FittedModel[LearnerT], other: FittedModel[LearnerT], holdout: Cases) -> bool:
    """Return whether the trial's log loss is higher by over one standard error of the paired difference."""
    added_loss = (
        np.log(_true_class_probabilities(other, holdout) / _true_class_probabilities(trial, holdout))
        * holdout.weights
    )
    return bool(added_loss.mean() > added_loss.std() / np.sqrt(len(added_loss)))


def _true_class_probabilities(fitted: FittedModel[LearnerT], cases: Cases) -> Floats:
    probabilities = fitted.probabilities(cases.features)[np.arange(len(cases)), cases.labels]
    return np.asarray(np.maximum(probabilities, PROBABILITY_FLOOR))


def _fit_once(
    learner: LearnerT, train: Cases, holdout: Cases, classes: int, settings: Training
) -> FittedModel[LearnerT]:
    encoding = Encoding.learn(train.features)
    rows = Rows(encoding.apply(train.features), train.labels, train.weights)
    held = Rows(encoding.apply(holdout.features), holdout.labels, holdout.weights)
    if not any(column.nunique(dropna=False) > 1 for _, column in rows.features.items()):
        raise DataError("No feature varies among the training audits. List other `features`, or ingest more.")
    balanced = rebalance(rows, settings.imbalance, seed=settings.seed)
    # Early stopping must use the same class balance as the rebalanced training rows.
    share_factors = balanced.class_shares(classes) / rows.class_shares(classes)
    learner.fit(balanced, Rows(held.features, held.labels, held.weights * share_factors[held.labels]))
    return _calibrate(learner, encoding, learner.logits(held.features), holdout, -np.log(share_factors))


def _calibrate(
    learner: LearnerT, encoding: Encoding, logits: Floats, holdout: Cases, expected: Floats
) -> FittedModel[LearnerT]:
    calibration = Calibration.learn(logits, holdout.labels, holdout.weights, expected=expected)
    loss = log_loss(calibration.probabilities(logits), holdout.labels, holdout.weights)
    return FittedModel(learner, encoding, calibration, round(loss, 8))
