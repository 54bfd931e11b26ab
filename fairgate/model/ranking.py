"""What cases are ranked by, and how far each feature moves it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from fairgate.fairness.intervals import Floats
from fairgate.model.amounts import AmountModel
from fairgate.model.booster import Booster
from fairgate.model.calibration import Calibration
from fairgate.model.cutoffs import NEVER

_PATH_STEPS = 32


@dataclass(frozen=True, repr=False)
class Scores:
    """Both are by case and class."""

    probabilities: Floats
    """NaN for a submitted model."""
    ranking: Floats
    """What the cut-offs apply to: a probability, an expected amount, or a submitted model's own score."""

    @classmethod
    def of(cls, probabilities: Floats, models: Sequence[AmountModel], encoded: pd.DataFrame) -> "Scores":
        ranking = probabilities.copy() if models else probabilities
        for model in models:
            # Rounded as probabilities are, so that ties break alike on every machine.
            ranking[:, model.label] = (probabilities[:, model.label] * model.amounts(encoded)).round(8)
        return cls(probabilities, ranking)

    @classmethod
    def without_probabilities(cls, ranking: Floats) -> "Scores":
        return cls(np.full_like(ranking, np.nan), ranking)

    @property
    def has_probabilities(self) -> bool:
        return not np.isnan(self.probabilities).all()

    def likelihood(self, label: int) -> Floats:
        """Return finite numbers that order the cases by how likely they are to be of this class."""
        if self.has_probabilities:
            return self.probabilities[:, label]
        return np.unique(self.ranking[:, label], return_inverse=True)[1].astype(float)

    def take(self, among: NDArray[np.bool_]) -> "Scores":
        return Scores(self.probabilities[among], self.ranking[among])

    def in_class_order(self, order: Sequence[int]) -> "Scores":
        """Reorder the classes. -1 stands for one that the model does not look for."""
        unknown = np.array(order) < 0
        probabilities, ranking = self.probabilities[:, order], self.ranking[:, order]
        probabilities[:, unknown], ranking[:, unknown] = np.nan, NEVER
        return Scores(probabilities, ranking)


def feature_effects(
    booster: Booster,
    calibration: Calibration,
    amount_models: Sequence[AmountModel],
    encoded: pd.DataFrame,
    *,
    labels: NDArray[np.intp],
    unflagged: int,
) -> Floats:
    """By case and feature: the logarithm of the factor by which it moves the case's score for its label.

    That score is the odds of the class against no error, or the expected amount if it is ranked by money.
    """
    values = calibration.scale * booster.contributions(encoded)
    effects: Floats = values[np.arange(len(values)), labels] - values[:, unflagged]
    for model in amount_models:
        own = labels == model.label
        if own.any():
            logits = calibration.scale * booster.logits(encoded[own]) + np.array(calibration.shifts)
            on_probability = _on_log_probability(values[own], logits, model.label)
            effects[own] = on_probability + model.contributions(encoded[own])
    return effects


def _on_log_probability(values: Floats, logits: Floats, label: int) -> Floats:
    """Turn SHAP values of the logits into shares of the change in one class's log probability.

    Its slope is averaged along the line from the average case's logits to this case's, so that they add up.
    """
    moved = values.sum(axis=2)
    steps = (np.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS
    mean_probabilities = np.mean([softmax(logits - step * moved, axis=1) for step in steps], axis=0)
    return np.asarray(values[:, label] - (mean_probabilities[:, :, None] * values).sum(axis=1))
