"""Fit the amount model of each class that is ranked by money."""

from dataclasses import replace

import numpy as np
from catboost import CatBoost

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.model.booster import AmountModel, pool, tree_parameters
from fairgate.model.encoding import Encoding
from fairgate.training.fit import Fitted, LearnerT

MIN_TO_TRAIN = 30
MIN_TO_HOLD_OUT = 5
_LOSS = "Tweedie:variance_power=1.5"
"""It estimates the mean, which is what adds up to money found, and one huge amount moves it little."""
_DEEPEST = 3
"""Only the audits with the error teach it, and they are few."""


def with_amount_models(
    fitted: Fitted[LearnerT], train: Cases, holdout: Cases, config: Config
) -> Fitted[LearnerT]:
    """Add an amount model, on the same features, for each class with `rank_by: money`."""
    models = [
        _fit(label, fitted.encoding, train, holdout, config)
        for label, outcome in enumerate(config.classes.values())
        if outcome.rank_by == "money"
    ]
    return replace(fitted, amount_models=tuple(models))


def _fit(label: int, encoding: Encoding, train: Cases, holdout: Cases, config: Config) -> AmountModel:
    name = list(config.classes)[label]
    train, holdout = _with_amount(train, label), _with_amount(holdout, label)
    assert train.amounts is not None
    assert holdout.amounts is not None
    known, held = np.count_nonzero(train.amounts), np.count_nonzero(holdout.amounts)
    if known < MIN_TO_TRAIN or held < MIN_TO_HOLD_OUT:
        raise DataError(
            f"classes.{name} is ranked by money, but only {known} of its training audits and {held} of those "
            f"set aside have an amount. It takes {MIN_TO_TRAIN} and {MIN_TO_HOLD_OUT}. Ingest more audits "
            f"with '{config.data.amount}', lengthen `training.windows`, or remove `rank_by`."
        )
    features = encoding.apply(train.features)
    if not any(column.nunique(dropna=False) > 1 for _, column in features.items()):
        raise DataError(f"No feature varies among the audits with {name}. List others, or remove `rank_by`.")
    typical = float(f"{np.average(train.amounts, weights=train.weights):.3g}")
    trees = CatBoost(
        tree_parameters(config.training, features)
        | {
            "loss_function": _LOSS,
            "depth": min(config.training.depth, _DEEPEST),
            "use_best_model": True,
            "allow_const_label": True,
        }
    )
    trees.fit(
        pool(features, train.amounts / typical, train.weights),
        eval_set=pool(encoding.apply(holdout.features), holdout.amounts / typical, holdout.weights),
    )
    return AmountModel(label, typical, trees)


def _with_amount(cases: Cases, label: int) -> Cases:
    """The audits that found this error and say how large it was."""
    assert cases.amounts is not None, "`rank_by: money` needs `data.amount`"
    return cases.take((cases.labels == label) & ~np.isnan(cases.amounts))
