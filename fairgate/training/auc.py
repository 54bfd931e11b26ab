"""The AUCs of many rankings at once. The leak check needs thousands, too many to ask for one by one."""

import numpy as np
from numpy.typing import NDArray

from fairgate.fairness.intervals import Floats


def class_aucs(scores: Floats, labels: NDArray[np.intp], sample: NDArray[np.intp], classes: int) -> Floats:
    """Give the AUC of each row of `scores` for each class against the rest, in the better direction.

    `scores` has a column for each case in `sample`, which holds positions in `labels`. The sample is weighted
    back to the classes' true sizes. A blank score ties with every other.
    """
    sizes = np.bincount(labels, minlength=classes)
    sampled = np.bincount(labels[sample], minlength=classes)
    # Each sampled case's weight, in the column of its class.
    members = np.eye(classes)[labels[sample]] * (sizes / np.maximum(sampled, 1))
    weights = np.where(np.isnan(scores), 0, members.sum(axis=1))
    pairs = np.maximum(sizes * (len(labels) - sizes), 0.5)
    aucs: Floats = 0.5 + np.abs(_net_wins(scores, weights) @ members) / (2 * pairs)
    return aucs


def _net_wins(scores: Floats, weights: Floats) -> Floats:
    """For each case in each row, the weight that scores below it, less the weight that scores above it."""
    order = np.argsort(scores, axis=1)
    scores = np.take_along_axis(scores, order, axis=1)
    weights = np.take_along_axis(weights, order, axis=1)
    running = np.cumsum(weights, axis=1)
    differs = scores[:, 1:] != scores[:, :-1]
    edge = np.ones((len(scores), 1), dtype=bool)
    # Tied cases share what lies below the first of them, and what lies above the last.
    below_first = np.where(np.hstack([edge, differs]), running - weights, 0)
    above_last = np.where(np.hstack([differs, edge]), running[:, -1:] - running, 0)
    below = np.maximum.accumulate(below_first, axis=1)
    above = np.maximum.accumulate(above_last[:, ::-1], axis=1)[:, ::-1]
    wins = np.empty_like(below)
    np.put_along_axis(wins, order, np.where(weights > 0, below - above, 0), axis=1)
    return wins
