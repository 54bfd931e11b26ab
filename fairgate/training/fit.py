"""Fit one model, with every choice made on the hold-out."""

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
from fairgate.model.calibration import Calibration, log_loss
from fairgate.model.encoding import Encoding, Rows
from fairgate.training.imbalance import rebalance

_KEPT_EACH_ROUND = 0.75


class Learner(Protocol):
    def fit(self, train: Rows, holdout: Rows) -> None:
        """The hold-out may decide when to stop, and nothing else."""

    def logits(self, features: pd.DataFrame) -> Floats:
        """Log probabilities by case and class, give or take a constant for each case."""

    def importances(self) -> Floats | None:
        """The learner's own measure for each feature, if it has one."""


LearnerT = TypeVar("LearnerT", bound=Learner)


@dataclass(frozen=True, repr=False)
class Fitted(Generic[LearnerT]):
    learner: LearnerT
    encoding: Encoding
    calibration: Calibration
    holdout_loss: float

    def probabilities(self, features: pd.DataFrame) -> Floats:
        return self.calibration.probabilities(self.learner.logits(self.encoding.apply(features)))

    def uncalibrated_choice(self, features: pd.DataFrame) -> NDArray[np.intp]:
        """Plain arg-max, as published comparisons of imbalance strategies report it."""
        return np.asarray(self.learner.logits(self.encoding.apply(features)).argmax(axis=1))

    def importances(self) -> dict[str, float]:
        """Percentages, largest first."""
        values = self.learner.importances()
        if values is None:
            return {}
        shares = (100 * values / (values.sum() or 1)).round(4).tolist()
        return dict(sorted(zip(self.encoding.names, shares, strict=True), key=lambda pair: -pair[1]))


def split_holdout(cases: Cases, settings: Training) -> tuple[Cases, Cases]:
    """The hold-out is the latest part of the last year, so every window that ends there shares it."""
    last = np.flatnonzero(cases.years == cases.years.max())
    shuffled = np.random.default_rng(settings.seed).permutation(last)
    periods = cases.periods[shuffled]
    if np.isnat(periods).any() or periods.min() == periods.max():
        held = stratified_part(shuffled, cases.labels[shuffled], settings.holdout)
    else:
        held = shuffled[np.argsort(periods, kind="stable")][-max(1, round(settings.holdout * len(last))) :]
    mask = np.isin(np.arange(len(cases)), held)
    return cases.take(~mask), cases.take(mask)


def stratified_part(positions: NDArray[np.intp], labels: NDArray[np.intp], share: float) -> NDArray[np.intp]:
    by_class = (positions[labels == label] for label in np.unique(labels))
    return np.concatenate([members[: round(share * len(members))] for members in by_class])


def require_classes(cases: Cases, classes: Sequence[str], place: str, fix: str) -> None:
    counts = np.bincount(cases.labels, minlength=len(classes))
    if absent := [name for name, count in zip(classes, counts, strict=True) if not count]:
        raise DataError(
            f"There is no case of {', '.join(absent)} in {place}. {fix}, or merge the class with another "
            "under `classes`."
        )


def fit_model(
    make: Callable[[], LearnerT], train: Cases, holdout: Cases, classes: Sequence[str], settings: Training
) -> Fitted[LearnerT]:
    years = ", ".join(map(str, np.unique(train.years)))
    place = f"the training window ({years}), once its hold-out is set aside"
    require_classes(train, classes, place, "Ingest more audits, lengthen `training.windows`")
    if not len(holdout):
        raise DataError(f"There are too few audits of {years} to set any aside. Ingest more.")
    best = _fit_once(make(), train, holdout, len(classes), settings)
    lowest = best
    while settings.eliminate and len(ranked := list(best.importances())) > 1:
        kept = set(ranked[: int(len(ranked) * _KEPT_EACH_ROUND)])
        narrower = replace(train, features=train.features[[name for name in train.features if name in kept]])
        trial = _fit_once(make(), narrower, holdout, len(classes), settings)
        if _is_worse(trial, lowest, holdout):
            break
        best, lowest = trial, min(lowest, trial, key=lambda each: each.holdout_loss)
    return best


def _is_worse(trial: Fitted[LearnerT], other: Fitted[LearnerT], holdout: Cases) -> bool:
    """By more than one standard error, case by case."""
    own, others = (
        each.probabilities(holdout.features)[np.arange(len(holdout)), holdout.labels]
        for each in (trial, other)
    )
    added = np.log(np.maximum(others, 1e-10) / np.maximum(own, 1e-10)) * holdout.weights
    return bool(added.mean() > added.std() / np.sqrt(len(added)))


def _fit_once(
    learner: LearnerT, train: Cases, holdout: Cases, classes: int, settings: Training
) -> Fitted[LearnerT]:
    encoding = Encoding.learn(train.features)
    rows, held = (Rows(encoding.apply(each.features), each.labels, each.weights) for each in (train, holdout))
    if not any(column.nunique(dropna=False) > 1 for _, column in rows.features.items()):
        raise DataError("No feature varies among the training audits. List other `features`, or ingest more.")
    balanced = rebalance(rows, settings.imbalance, seed=settings.seed)
    # Early stopping must weigh the classes as the training rows now do.
    tilt = balanced.class_shares(classes) / rows.class_shares(classes)
    learner.fit(balanced, Rows(held.features, held.labels, held.weights * tilt[held.labels]))
    logits = learner.logits(held.features)
    calibration = Calibration.learn(logits, held.labels, held.weights, expected=-np.log(tilt))
    loss = log_loss(calibration.probabilities(logits), held.labels, held.weights)
    return Fitted(learner, encoding, calibration, round(loss, 8))
