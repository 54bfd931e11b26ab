"""Fit a candidate for each training window, choose one without using the test year, and bundle it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from catboost import CatBoost

from fairgate.audits.caseload import CaseloadFile
from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.core.progress import bar, say
from fairgate.evaluation.predictions import predict_with_caseload
from fairgate.model.amounts import AmountModel
from fairgate.model.booster import Booster, pool, tree_importances, tree_parameters
from fairgate.model.bundle import Bundle, Manifest, MoneyRanking
from fairgate.model.encoding import Encoding
from fairgate.model.results import Mitigation, WindowTrial
from fairgate.training.fit import FittedModel, LearnerT, fit_model, split_holdout
from fairgate.training.plan import Plan


@dataclass(frozen=True, repr=False)
class Candidate:
    """A fitted model with its window's result, those of the other windows, and any fairness search."""

    fitted: FittedModel[Booster]
    trial: WindowTrial
    rivals: tuple[WindowTrial, ...] = ()
    mitigation: Mitigation | None = None


def fit_booster(train: Cases, holdout: Cases, config: Config) -> FittedModel[Booster]:
    """Fit and calibrate CatBoost, with an amount model for each class that is ranked by money."""
    with bar(f"Fitting on {len(train):,} audits"):
        fitted = fit_model(
            lambda: Booster(config.training), train, holdout, list(config.classes), config.training
        )
        return with_amount_models(fitted, train, holdout, config)


def fit_window(plan: Plan, length: int) -> Candidate:
    """Fit a candidate on the training window of this length."""
    years = plan.training_windows[length]
    train, holdout = split_holdout(plan.cases(years), plan.config.training)
    say(f"Training on {', '.join(map(str, years))} ({len(train):,} audits)")
    fitted = fit_booster(train, holdout, plan.config)
    trial = WindowTrial(
        window=length,
        years=years,
        rows=len(train),
        trees=fitted.learner.trees,
        holdout_loss=fitted.holdout_loss,
        eliminated=tuple(name for name in train.features if name not in fitted.encoding.names),
    )
    return Candidate(fitted, trial)


def choose(candidates: Sequence[Candidate]) -> Candidate:
    """Return the candidate with the lowest loss on the shared hold-out. A tie goes to the shorter window."""
    best = min(candidates, key=lambda each: (each.trial.holdout_loss, each.trial.window))
    rivals = tuple(each.trial for each in candidates if each is not best)
    return replace(best, trial=best.trial.model_copy(update={"chosen": True}), rivals=rivals)


def bundle_candidate(plan: Plan, candidate: Candidate, caseload: CaseloadFile | None) -> bytes:
    """Set a candidate's cut-offs, on the caseload or else on the test year, and pack it as one file."""
    config, fitted = plan.config, candidate.fitted
    recipe = plan.recipe.model_copy(update={"features": config.features.only(fitted.encoding.names)})
    cases = plan.audits.cases([plan.test_year], recipe)
    predictions = predict_with_caseload(fitted, recipe, cases, config, caseload.frame if caseload else None)
    manifest = Manifest(
        classes=tuple(config.classes),
        capacities=plan.capacities,
        data=config.data,
        serves=config.serves,
        recipe=recipe,
        encoding=fitted.encoding,
        calibration=fitted.calibration,
        cutoffs=predictions.cutoffs(plan.capacities),
        importances=fitted.importances(),
        by_money={
            list(config.classes)[model.label]: MoneyRanking(
                typical_amount=model.typical, importances=fitted.as_percentages(tree_importances(model.trees))
            )
            for model in fitted.amount_models
        },
    )
    return Bundle.of_trees(manifest, fitted.learner, fitted.amount_models).to_bytes()


MIN_TO_TRAIN = 30
MIN_TO_HOLD_OUT = 5
_LOSS = "Tweedie:variance_power=1.5"
"""This loss estimates the mean, which is what sums to the money found, and is robust to one huge amount."""
_MAX_AMOUNT_DEPTH = 3
"""An amount model is trained only on audits with the error, which are few."""


def with_amount_models(
    fitted: FittedModel[LearnerT], train: Cases, holdout: Cases, config: Config
) -> FittedModel[LearnerT]:
    """Add an amount model, on the same features, for each class with `rank_by: money`."""
    models = [
        _fit_amount_model(label, fitted.encoding, train, holdout, config)
        for label, outcome in enumerate(config.classes.values())
        if outcome.rank_by == "money"
    ]
    return replace(fitted, amount_models=tuple(models))


def _fit_amount_model(
    label: int, encoding: Encoding, train: Cases, holdout: Cases, config: Config
) -> AmountModel:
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
            "depth": min(config.training.depth, _MAX_AMOUNT_DEPTH),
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
    """Return the audits that have this error and a known amount."""
    assert cases.amounts is not None, "`rank_by: money` needs `data.amount`"
    return cases.take((cases.labels == label) & ~np.isnan(cases.amounts))
