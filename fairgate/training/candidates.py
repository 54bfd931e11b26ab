"""Fit a candidate for each training window, and choose among them without the test year."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairgate.audits.caseload import CaseloadFile
from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.progress import bar, say
from fairgate.evaluation.predictions import predict_with_caseload
from fairgate.model.booster import Booster, tree_importances
from fairgate.model.bundle import Bundle, Manifest, MoneyRanking
from fairgate.model.results import Mitigation, WindowTrial
from fairgate.training.amounts import with_amount_models
from fairgate.training.fit import Fitted, fit_model, split_holdout
from fairgate.training.plan import Plan


@dataclass(frozen=True, repr=False)
class Candidate:
    fitted: Fitted[Booster]
    trial: WindowTrial
    rivals: tuple[WindowTrial, ...] = ()
    mitigation: Mitigation | None = None


def fit_booster(train: Cases, holdout: Cases, config: Config) -> Fitted[Booster]:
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
    """The candidate with the lowest loss on their shared hold-out. A tie goes to the shorter window."""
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
