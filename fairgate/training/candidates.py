"""Fit a candidate for each window, and choose among them without the test year."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.model.booster import Booster
from fairgate.model.results import Mitigation, WindowTrial
from fairgate.storage.workspace import Workspace
from fairgate.training.fit import Fitted, fit_model, split_holdout
from fairgate.training.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Candidate:
    fitted: Fitted[Booster]
    trial: WindowTrial
    rivals: tuple[WindowTrial, ...] = ()
    mitigation: Mitigation | None = None


def fit_booster(train: Cases, holdout: Cases, config: Config) -> Fitted[Booster]:
    return fit_model(lambda: Booster(config.training), train, holdout, list(config.classes), config.training)


def fit_window(workspace: Workspace, plan: Plan, window: int) -> Candidate:
    years = plan.windows[window]
    train, holdout = split_holdout(plan.audits(workspace).cases(years, plan.recipe), plan.config.training)
    log.info("Training on %s (%s audits)", ", ".join(map(str, years)), f"{len(train):,}")
    fitted = fit_booster(train, holdout, plan.config)
    trial = WindowTrial(
        window=window,
        years=years,
        rows=len(train),
        trees=fitted.learner.trees,
        holdout_loss=fitted.holdout_loss,
        eliminated=tuple(name for name in train.features if name not in fitted.encoding.names),
    )
    return Candidate(fitted, trial)


def choose(candidates: Sequence[Candidate]) -> Candidate:
    best = min(candidates, key=lambda each: (each.trial.holdout_loss, each.trial.window))
    rivals = tuple(each.trial for each in candidates if each is not best)
    return replace(best, trial=best.trial.model_copy(update={"chosen": True}), rivals=rivals)
