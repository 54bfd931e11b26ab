"""Replay every year in turn, with each model and each treatment of imbalance."""

import logging
import time
from collections.abc import Sequence
from importlib.metadata import version
from itertools import product
from typing import get_args

import numpy as np
from sklearn.metrics import f1_score

from fairgate.analysis.learners import SCREEN, check_model, make_learner
from fairgate.audits.caseload import capacities
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.training import Imbalance
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.core.years import full_year
from fairgate.evaluation.baseline import baseline_flags
from fairgate.evaluation.predictions import Predictions, count_flags
from fairgate.evaluation.quality import weighted_auc
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import judge
from fairgate.intake.recipe import Recipe
from fairgate.model.calibration import log_loss
from fairgate.promotion.version import load_decision
from fairgate.reports.backtest import Figures, Setup, Trial, backtest_report
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace
from fairgate.training.fit import Fitted, Learner, fit_model, require_classes, split_holdout, stratified_part
from fairgate.training.plan import check_for_leaks, windows_before

log = logging.getLogger(__name__)

_PERMUTED_CASES = 2_000
_PERMUTED_FEATURES = 40


class Options(Record):
    models: tuple[str, ...] = ()
    imbalances: tuple[str, ...] = ()
    years: tuple[int, ...] = ()
    split: bool = False
    eliminate: bool = False


def plan_backtest(workspace: Workspace, options: Options) -> list[Setup]:
    config, audits = workspace.config, StoredAudits(workspace, workspace.state())
    models = options.models or ("catboost", "logistic", *[SCREEN] * bool(config.screen))
    for model in models:
        check_model(model)
    if SCREEN in models and not config.screen:
        raise UsageError("The config has no `screen`. `fairgate explore` suggests rules for one.")
    if unknown := set(options.imbalances) - set(get_args(Imbalance)):
        raise UsageError(
            f"There is no strategy '{unknown.pop()}'. They are: {', '.join(get_args(Imbalance))}."
        )
    usable = [year for year in audits.years if audits.year(year).rows.rows]
    years = [year for year in usable[1:] if audits.year(year).rows.served]
    if not years or not set(map(full_year, options.years)) <= set(years):
        raise DataError(
            f"A year can be replayed only if it and an earlier one are stored. Those are: {years or 'none'}."
        )
    check_for_leaks(audits, Recipe.of(config, workspace.root), usable)
    years = sorted(map(full_year, options.years)) or years
    periods = [
        (year, length, train) for year in years for length, train in windows_before(audits, year).items()
    ]
    if options.split:
        periods.append((0, 0, tuple(sorted({each for year, _, train in periods for each in (year, *train)}))))
    setups = [
        Setup(model=model, imbalance="none", window=0, year=year, train_years=() if year else train)
        if model == SCREEN
        else Setup(
            model=model,
            imbalance=imbalance,
            window=length,
            year=year,
            train_years=train,
            eliminate=options.eliminate,
        )
        for (year, length, train), model, imbalance in product(
            periods, models, options.imbalances or [config.training.imbalance]
        )
    ]
    return list(dict.fromkeys(setups))


def run_trial(workspace: Workspace, setup: Setup) -> Trial:
    """A finished trial is kept, so an interrupted backtest goes on where it stopped."""
    from fairgate.registry.client import experiment_id, mlflow_client
    from fairgate.registry.runs import log_run

    config, audits = workspace.config, StoredAudits(workspace, workspace.state())
    recipe = Recipe.of(config, workspace.root)
    settings = config.model_dump(
        mode="json", exclude={"about", "monitoring", "scoring", "closing", "signatures"}
    )
    data_hash = audits.data_hash([*setup.train_years, *filter(None, [setup.year])])
    key = digest(
        [setup.model_dump(), settings, recipe.model_dump(mode="json"), data_hash, version("fairgate")]
    )
    finished = Documents(workspace.database, "trial", Trial)
    if trial := finished.get(key):
        return trial
    log.info("Backtesting %s on %s", setup.label, setup.year or "a random split")
    try:
        trial = _measure(config, setup, *_cases(audits, recipe, setup), _capacities(workspace))
    except DataError as error:
        trial = Trial(setup=setup, skipped=str(error))
    metrics = {f"{key}.{name}": value for name, each in trial.classes.items() for key, value in each}
    with mlflow_client(workspace) as client:
        log_run(
            client,
            experiment_id(client, workspace, f"{config.name} backtests"),
            f"{setup.label}, {setup.year or 'random split'}",
            parameters=setup.model_dump() | {"verdict": trial.verdict, "data_hash": data_hash},
            metrics=metrics | trial.model_dump(include={"macro_f1", "micro_f1", "seconds", "log_loss"}),
        )
    with finished.write() as transaction:
        transaction.put(key, trial)
    return trial


def report_backtest(workspace: Workspace, trials: Sequence[Trial]) -> str:
    page = backtest_report(workspace.config, trials).encode()
    return workspace.files.locate(workspace.files.put("reports", page, ".html"))


def _capacities(workspace: Workspace) -> dict[str, float]:
    """Cases a month are a share only against a caseload, so the last decision's shares stand in."""
    state, config = workspace.state(), workspace.config
    if state.decisions and any(each.cases_per_month for each in config.classes.values()):
        last = load_decision(workspace, state, len(state.decisions))
        if list(last.confusion) == list(config.classes):
            return {name: quality.capacity for name, quality in last.quality.classes.items()}
    return capacities(config, None)


def _cases(audits: StoredAudits, recipe: Recipe, setup: Setup) -> tuple[Cases, Cases]:
    if setup.year:
        test = audits.cases([setup.year], recipe)
        return audits.cases(setup.train_years, recipe) if setup.train_years else test, test.only_served()
    cases = audits.cases(setup.train_years, recipe)
    shuffled = np.random.default_rng(audits.config.training.seed).permutation(len(cases))
    tested = np.isin(np.arange(len(cases)), stratified_part(shuffled, cases.labels[shuffled], 0.2))
    return cases.take(~tested), cases.take(tested & cases.served)


def _measure(config: Config, setup: Setup, train: Cases, test: Cases, shares: dict[str, float]) -> Trial:
    classes, started = list(config.classes), time.perf_counter()
    settings = config.training.model_copy(update={"imbalance": setup.imbalance, "eliminate": setup.eliminate})
    require_classes(test, classes, "the test year", "Leave that year out")
    extras: dict[str, object] = {}
    if setup.model == SCREEN:
        flags = choices = baseline_flags(test.features, config)
        chances = np.eye(len(classes))[flags]
    else:
        fitted = fit_model(
            lambda: make_learner(setup.model, settings), *split_holdout(train, settings), classes, settings
        )
        extras["seconds"] = time.perf_counter() - started
        chances, choices = fitted.probabilities(test.features), fitted.uncalibrated_choice(test.features)
        applied = Predictions(config, test, chances)
        flags = applied.flags(applied.fill(shares, settings.seed))
        extras |= {"native": fitted.importances(), "permutation": _permutation_importances(fitted, test)}
        extras |= {
            "log_loss": log_loss(chances, test.labels, test.weights),
            "features": len(fitted.encoding.names),
        }
    result = judge(count_flags(test, flags, config), Policy.of(config), today=today(), draws=0)
    macro, micro = (
        f1_score(test.labels, choices, average=way, sample_weight=test.weights) for way in ("macro", "micro")
    )
    return Trial.model_validate(
        extras
        | {
            "setup": setup,
            "verdict": result.verdict,
            "macro_f1": macro,
            "micro_f1": micro,
            "collapsed": bool(np.mean(choices == np.bincount(test.labels).argmax()) >= 0.999),
            "classes": {
                name: Figures(
                    recall=each.recall,
                    precision=each.precision,
                    flagged=each.flagged,
                    auc=weighted_auc(
                        test.labels == classes.index(name), chances[:, classes.index(name)], test.weights
                    ),
                )
                for name, each in result.classes.items()
            },
        }
    )


def _permutation_importances(fitted: Fitted[Learner], test: Cases) -> dict[str, float]:
    """Each feature's share of the log loss that shuffling adds, in percent."""
    generator = np.random.default_rng(0)
    sample = test.take(generator.permutation(len(test))[:_PERMUTED_CASES])
    encoded = fitted.encoding.apply(sample.features)

    def loss(name: str | None) -> float:
        changed = {name: encoded[name].array.take(generator.permutation(len(encoded)))} if name else {}
        chances = fitted.calibration.probabilities(fitted.learner.logits(encoded.assign(**changed)))
        return log_loss(chances, sample.labels, sample.weights)

    base = loss(None)
    added = {
        name: max(loss(name) - base, 0)
        for name in list(fitted.importances())[:_PERMUTED_FEATURES] or fitted.encoding.names
    }
    total = sum(added.values()) or 1
    return {
        name: round(100 * added[name] / total, 2) for name in sorted(added, key=lambda name: -added[name])
    }
