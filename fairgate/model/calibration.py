"""Turn a learner's scores into probabilities at the true rates."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats


class Calibration(Record):
    """One scale for all classes and a shift for each: few enough to learn from a small hold-out."""

    scale: float
    shifts: tuple[float, ...]

    @classmethod
    def learn(
        cls, logits: Floats, labels: NDArray[np.intp], weights: Floats, *, expected: Floats
    ) -> "Calibration":
        """`expected` are the shifts that undo resampling. A weak prior holds to them where cases are few."""
        from scipy.optimize import minimize

        weights = weights / weights.mean()
        truth = np.eye(logits.shape[1])[labels]
        start = np.append(0, expected)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            scale = np.exp(parameters[0])
            log_chances = log_softmax(scale * logits + parameters[1:], axis=1)
            residuals = (np.exp(log_chances) - truth) * weights[:, None]
            gradient = np.append(scale * (residuals * logits).sum(), residuals.sum(axis=0))
            away = parameters - start
            return -(truth * log_chances).sum(axis=1) @ weights + away @ away / 2, gradient + away

        bounds = [(-5, 3)] + [(None, None)] * len(expected)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(scale=round(float(np.exp(best[0])), 6), shifts=tuple(best[1:].round(6).tolist()))

    def probabilities(self, logits: Floats) -> Floats:
        # Rounded, so that the last bit of the arithmetic cannot break a tie one way alone and another in a
        # file.
        rounded: Floats = softmax(self.scale * logits + np.array(self.shifts), axis=1).round(10)
        return rounded


def log_loss(probabilities: Floats, labels: NDArray[np.intp], weights: Floats) -> float:
    chances = probabilities[np.arange(len(labels)), labels]
    return float(np.average(-np.log(np.maximum(chances, 1e-10)), weights=weights))
