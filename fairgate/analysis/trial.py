"""Fit one model of a backtest, and measure it on its test cases."""

import time

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from fairgate.analysis.learners import SCREEN, make_learner
from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.evaluation.predictions import Flagged, predict
from fairgate.evaluation.quality import weighted_auc
from fairgate.fairness.intervals import Floats
from fairgate.model.calibration import log_loss
from fairgate.reports.backtest import Figures, Setup, Trial
from fairgate.training.amounts import with_amount_models
from fairgate.training.fit import Fitted, Learner, fit_model, require_classes, split_holdout

_PERMUTED_CASES = 2_000
_PERMUTED_FEATURES = 40
_COLLAPSED = 0.999


def measure_trial(
    config: Config, setup: Setup, train: Cases, test: Cases, capacities: dict[str, float]
) -> Trial:
    classes = list(config.classes)
    require_classes(test, classes, "the test year", "Leave that year out")
    if setup.model == SCREEN:
        flags = test.baseline
        assert flags is not None
        return _figures(setup, Flagged(config, test, flags), np.eye(len(classes))[flags], flags)
    settings = config.training.model_copy(update={"imbalance": setup.imbalance, "eliminate": setup.eliminate})
    started = time.perf_counter()
    train, holdout = split_holdout(train, settings)
    fitted = fit_model(lambda: make_learner(setup.model, settings), train, holdout, classes, settings)
    fitted = with_amount_models(fitted, train, holdout, config)
    seconds = time.perf_counter() - started
    predictions = predict(fitted, test, config)
    probabilities = predictions.scores.probabilities
    choices = fitted.uncalibrated_choice(test.features)
    return _figures(setup, predictions.at_capacity(capacities), probabilities, choices).model_copy(
        update={
            "seconds": seconds,
            "native": fitted.importances(),
            "permutation": _permutation_importances(fitted, test),
            "log_loss": log_loss(probabilities, test.labels, test.weights),
            "features": len(fitted.encoding.names),
        }
    )


def _figures(setup: Setup, flagged: Flagged, probabilities: Floats, choices: NDArray[np.intp]) -> Trial:
    """`choices` are each case's likeliest class, whatever the capacity."""
    test, classes = flagged.cases, list(flagged.config.classes)
    assessment = flagged.assess()
    figures = {}
    for name, result in assessment.classes.items():
        label = classes.index(name)
        auc = weighted_auc(test.labels == label, probabilities[:, label], test.weights)
        figures[name] = Figures(
            recall=result.recall, precision=result.precision, flagged=result.flagged, auc=auc
        )
    return Trial(
        setup=setup,
        verdict=assessment.verdict,
        macro_f1=f1_score(test.labels, choices, average="macro", sample_weight=test.weights),
        micro_f1=f1_score(test.labels, choices, average="micro", sample_weight=test.weights),
        collapsed=bool(np.mean(choices == np.bincount(test.labels).argmax()) >= _COLLAPSED),
        classes=figures,
    )


def _permutation_importances(fitted: Fitted[Learner], test: Cases) -> dict[str, float]:
    """Each feature's share of the log loss that shuffling adds, in percent."""
    generator = np.random.default_rng(0)
    sample = test.take(generator.permutation(len(test))[:_PERMUTED_CASES])
    encoded = fitted.encoding.apply(sample.features)

    def loss(features: pd.DataFrame) -> float:
        probabilities = fitted.calibration.probabilities(fitted.learner.logits(features))
        return log_loss(probabilities, sample.labels, sample.weights)

    unshuffled = loss(encoded)
    added = {}
    for name in list(fitted.importances())[:_PERMUTED_FEATURES] or fitted.encoding.names:
        shuffled = encoded[name].array.take(generator.permutation(len(encoded)))
        added[name] = max(loss(encoded.assign(**{name: shuffled})) - unshuffled, 0)
    total = sum(added.values()) or 1
    largest_first = sorted(added, key=lambda name: -added[name])
    return {name: round(100 * added[name] / total, 2) for name in largest_first}
