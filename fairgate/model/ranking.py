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

_PATH_STEPS = 32


@dataclass(frozen=True, repr=False)
class Scores:
    """Both are by case and class."""

    probabilities: Floats
    ranking: Floats
    """What the cut-offs apply to: the probability, or the expected amount for a class ranked by money."""

    @classmethod
    def of(cls, probabilities: Floats, models: Sequence[AmountModel], encoded: pd.DataFrame) -> "Scores":
        ranking = probabilities.copy() if models else probabilities
        for model in models:
            # Rounded as probabilities are, so that ties break alike on every machine.
            ranking[:, model.label] = (probabilities[:, model.label] * model.amounts(encoded)).round(8)
        return cls(probabilities, ranking)

    def take(self, among: NDArray[np.bool_]) -> "Scores":
        return Scores(self.probabilities[among], self.ranking[among])

    def in_class_order(self, order: Sequence[int]) -> "Scores":
        return Scores(self.probabilities[:, order], self.ranking[:, order])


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
