"""Descriptive measures of a model on the test year: capacity curves, calibration and AUC."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from fairgate.audits.cases import Cases
from fairgate.fairness.intervals import Floats
from fairgate.model.cutoffs import Scores
from fairgate.model.results import CalibrationBin, CapacityPoint, ClassQuality, Quality

_CURVE_POINTS = 30
_BINS = 10


def measure_quality(
    cases: Cases,
    scores: Scores,
    *,
    classes: Sequence[str],
    capacities: Mapping[str, float],
    importances: dict[str, float],
) -> Quality:
    """Measure each error class's capacity curve, calibration and arg-max figures."""
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        cases.labels,
        scores.probabilities.argmax(axis=1),
        labels=range(len(classes)),
        sample_weight=cases.weights,
        zero_division=np.nan,
    )
    by_class, known = {}, scores.has_probabilities
    for name, capacity in capacities.items():
        label = classes.index(name)
        errors = cases.labels == label
        by_class[name] = ClassQuality(
            capacity=capacity,
            capacity_curve=_capacity_curve(
                errors, scores.ranking[:, label], cases.weights, curve_end(capacity)
            ),
            calibration=_calibration(errors, scores.probabilities[:, label], cases.weights) if known else (),
            argmax_recall=None if np.isnan(recall[label]) or not known else recall[label],
            argmax_precision=None if np.isnan(precision[label]) or not known else precision[label],
        )
    return Quality(
        classes=by_class, argmax_macro_f1=np.nanmean(f1) if known else None, importances=importances
    )


def curve_end(capacity: float) -> float:
    """Return the largest proportion flagged that a capacity curve shows."""
    return min(1, max(3 * capacity, 0.1))


def weighted_auc(errors: NDArray[np.bool_], scores: Floats, weights: Floats) -> float | None:
    """Return the AUC with sampling weights, or None unless there are cases with and without the error."""
    if errors.all() or not errors.any():
        return None
    return float(metrics.roc_auc_score(errors, scores, sample_weight=weights))


def _by_score(scores: Floats, *amounts: Floats) -> list[Floats]:
    """Return cumulative sums from the highest score down. Tied cases enter together."""
    _, places = np.unique(-scores, return_inverse=True)
    return [np.append(0, np.cumsum(np.bincount(places, amount))) for amount in amounts]


def _capacity_curve(
    errors: NDArray[np.bool_], scores: Floats, weights: Floats, upto: float
) -> tuple[CapacityPoint, ...]:
    if not errors.any():
        return ()
    flagged, found = _by_score(scores, weights, weights * errors)
    shares = np.linspace(0, upto, _CURVE_POINTS + 1)[1:]
    at_share = np.interp(shares * flagged[-1], flagged, found)
    return tuple(
        CapacityPoint(flagged=share, recall=each / found[-1], precision=each / (share * flagged[-1]))
        for share, each in zip(shares, at_share, strict=True)
    )


def _calibration(errors: NDArray[np.bool_], scores: Floats, weights: Floats) -> tuple[CalibrationBin, ...]:
    total, observed, predicted = _by_score(scores, weights, weights * errors, weights * scores)
    edges = np.linspace(0, total[-1], _BINS + 1)
    mean_predicted = np.diff(np.interp(edges, total, predicted)) / np.diff(edges)
    mean_observed = np.diff(np.interp(edges, total, observed)) / np.diff(edges)
    return tuple(
        CalibrationBin(predicted=mean_predicted[at], observed=mean_observed[at]) for at in range(_BINS)
    )
