"""Calibrate a learner's logits, so that its probabilities match the true error rates."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats

PROBABILITY_FLOOR = 1e-10


class Calibration(Record):
    """Temperature scaling with a bias for each class. A small hold-out can fit so few parameters."""

    scale: float
    shifts: tuple[float, ...]

    @classmethod
    def learn(
        cls, logits: Floats, labels: NDArray[np.intp], weights: Floats, *, expected: Floats
    ) -> "Calibration":
        """Fit the scale and the shifts to held-out cases.

        `expected` holds the shifts that undo resampling. A weak prior keeps the fit near them if cases are
        few.
        """
        from scipy.optimize import minimize

        weights = weights / weights.mean()
        truth = np.eye(logits.shape[1])[labels]
        # The parameters are the logarithm of the scale, and then the shifts.
        start = np.append(0, expected)

        def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            scale = np.exp(parameters[0])
            log_probabilities = log_softmax(scale * logits + parameters[1:], axis=1)
            residuals = (np.exp(log_probabilities) - truth) * weights[:, None]
            gradient = np.append(scale * (residuals * logits).sum(), residuals.sum(axis=0))
            from_prior = parameters - start
            misfit = -(truth * log_probabilities).sum(axis=1) @ weights
            return misfit + from_prior @ from_prior / 2, gradient + from_prior

        bounds = [(-5, 3)] + [(None, None)] * len(expected)
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(scale=round(float(np.exp(best[0])), 6), shifts=tuple(best[1:].round(6).tolist()))

    def probabilities(self, logits: Floats) -> Floats:
        # Rounded, so that a tie breaks the same way whether a case is scored alone or in a file.
        rounded: Floats = softmax(self.scale * logits + np.array(self.shifts), axis=1).round(10)
        return rounded


def log_loss(probabilities: Floats, labels: NDArray[np.intp], weights: Floats) -> float:
    """Return the weighted log loss, with a floor under each probability so that one case cannot dominate."""
    from sklearn import metrics

    # Only the true class's probability counts. Given whole rows, scikit-learn would warn of those that a
    # learner's own floor or single precision has moved off a sum of 1.
    of_truth = np.maximum(probabilities[np.arange(len(labels)), labels], PROBABILITY_FLOOR)
    happened = np.ones(len(labels), dtype=int)
    return float(metrics.log_loss(happened, of_truth, sample_weight=weights, labels=[0, 1]))
