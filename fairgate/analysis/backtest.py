"""Backtests: train on earlier years and test on each later one, for each model and imbalance strategy."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from fairgate.analysis.learners import SCREEN, check_model, make_learner
from fairgate.audits.caseload import capacities
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.training import Imbalance
from fairgate.core.clock import full_year
from fairgate.core.errors import DataError, UsageError
from fairgate.core.progress import say
from fairgate.core.records import Displayable, Record, digest
from fairgate.evaluation.baseline import cases_with_baseline
from fairgate.evaluation.predictions import FlaggedAudits, predict
from fairgate.evaluation.quality import weighted_auc
from fairgate.fairness.intervals import Floats
from fairgate.intake.recipe import Recipe
from fairgate.model.calibration import log_loss
from fairgate.promotion.version import ModelVersion
from fairgate.reports.backtest import Figures, Setup, Trial, backtest_report
from fairgate.storage.documents import Documents
from fairgate.storage.files import StoredFile
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import with_amount_models
from fairgate.training.feature_checks import check_for_leaks
from fairgate.training.fit import (
    FittedModel,
    Learner,
    fit_model,
    require_classes,
    split_holdout,
    stratified_part,
)
from fairgate.training.plan import windows_before


@dataclass(frozen=True)
class _Period:
    year: int
    """The test year, or 0 for a random split."""
    window: int
    train_years: tuple[int, ...]


class Options(Record):
    """The choices for a backtest. An empty tuple means the default."""

    models: tuple[str, ...] = ()
    imbalances: tuple[str, ...] = ()
    years: tuple[int, ...] = ()
    split: bool = False
    eliminate: bool = False


class Backtest(Displayable, Record):
    """The results of a backtest."""

    trials: tuple[Trial, ...]
    """One result for each model, imbalance strategy, training window and test year."""
    report: str
    """The location of the HTML report."""

    def lines(self) -> Iterator[str]:
        for trial in self.trials:
            found = ", ".join(f"{name} {each.recall:.1%}" for name, each in trial.classes.items())
            outcome = trial.skipped or f"{found} found; {trial.verdict}"
            yield f"{trial.setup.year or 'split'}  {trial.setup.label}: {outcome}"
        yield f"Report: {self.report}"


def plan_backtest(snapshot: Snapshot, options: Options) -> list[Setup]:
    """Check the options and the features, and list the trials to run."""
    config, audits = snapshot.config, StoredAudits(snapshot)
    models = options.models or _default_models(config)
    _check_options(config, models, options.imbalances)
    usable = [year for year in audits.years if audits.year(year).rows.rows]
    testable = [year for year in usable[1:] if audits.year(year).rows.served]
    years = sorted(map(full_year, options.years)) or testable
    if not testable or not set(years) <= set(testable):
        raise DataError(
            "A year can be replayed only if it and an earlier one are stored. "
            f"Those are: {testable or 'none'}."
        )
    check_for_leaks(audits, Recipe.of(config, snapshot.workspace.root), usable)
    periods = [
        _Period(year, length, train_years)
        for year in years
        for length, train_years in windows_before(audits, year).items()
    ]
    if options.split:
        every_year = {year for period in periods for year in (period.year, *period.train_years)}
        periods.append(_Period(0, 0, tuple(sorted(every_year))))
    choices = product(periods, models, options.imbalances or [config.training.imbalance])
    return list(dict.fromkeys(_setup(*choice, eliminate=options.eliminate) for choice in choices))


def _default_models(config: Config) -> tuple[str, ...]:
    return ("catboost", "logistic", SCREEN) if config.has_baseline else ("catboost", "logistic")


def _check_options(config: Config, models: Sequence[str], imbalances: Sequence[str]) -> None:
    for model in models:
        check_model(model)
    if SCREEN in models and not config.has_baseline:
        raise UsageError("The config has no `screen`. `fairgate explore` suggests rules for one.")
    if unknown := set(imbalances) - set(get_args(Imbalance)):
        raise UsageError(
            f"There is no strategy '{unknown.pop()}'. They are: {', '.join(get_args(Imbalance))}."
        )


def _setup(period: _Period, model: str, imbalance: str, *, eliminate: bool) -> Setup:
    if model == SCREEN:
        # Rules are not trained, so one trial covers every window and strategy.
        train_years = () if period.year else period.train_years
        return Setup(model=model, imbalance="none", window=0, year=period.year, train_years=train_years)
    return Setup(
        model=model,
        imbalance=imbalance,
        window=period.window,
        year=period.year,
        train_years=period.train_years,
        eliminate=eliminate,
    )


def run_trial(snapshot: Snapshot, setup: Setup) -> Trial:
    """Run one trial and log it in MLflow. The result is cached, so an interrupted backtest can resume."""
    workspace, config, audits = snapshot.workspace, snapshot.config, StoredAudits(snapshot)
    recipe = Recipe.of(config, workspace.root)
    settings = config.model_dump(
        mode="json", exclude={"about", "monitoring", "scoring", "closing", "signatures"}
    )
    data_hash = audits.data_hash([*setup.train_years, setup.year] if setup.year else setup.train_years)
    # The columns that only today's practice reads are not in the data's hash.
    batches = snapshot.state.active if setup.model == SCREEN else []
    inputs = [setup.model_dump(), settings, recipe.model_dump(mode="json"), data_hash, *batches]
    key = digest([*inputs, version("fairgate")])
    finished = Documents(workspace.database, "trial", Trial)
    if trial := finished.get(key):
        return trial
    say(f"Backtesting {setup.label} on {setup.year or 'a random split'}")
    try:
        train, test = _cases(audits, recipe, setup)
        trial = measure_trial(config, setup, train, test, _capacities(snapshot))
    except DataError as error:
        trial = Trial(setup=setup, skipped=str(error))
    _log_trial(workspace, trial, data_hash)
    with finished.write() as transaction:
        transaction.put(key, trial)
    return trial


def report_backtest(workspace: Workspace, trials: Sequence[Trial]) -> StoredFile:
    return workspace.files.put("reports", backtest_report(workspace.config, trials).encode(), ".html")


def _log_trial(workspace: Workspace, trial: Trial, data_hash: str) -> None:
    from fairgate.registry.client import experiment_id, mlflow_client
    from fairgate.registry.runs import log_run

    setup = trial.setup
    metrics = {f"{key}.{name}": value for name, each in trial.classes.items() for key, value in each}
    with mlflow_client(workspace) as client:
        log_run(
            client,
            experiment_id(client, workspace, f"{workspace.name} backtests"),
            f"{setup.label}, {setup.year or 'random split'}",
            parameters=setup.model_dump() | {"verdict": trial.verdict, "data_hash": data_hash},
            metrics=metrics | trial.model_dump(include={"macro_f1", "micro_f1", "seconds", "log_loss"}),
        )


def _capacities(snapshot: Snapshot) -> dict[str, float]:
    """Return the proportions to flag. `cases_per_month` needs a caseload, so it uses the last decision's."""
    state, config = snapshot.state, snapshot.config
    if state.decisions and any(each.cases_per_month for each in config.classes.values()):
        last = ModelVersion(snapshot, len(state.decisions)).decision
        if list(last.confusion) == list(config.classes):
            return {name: quality.capacity for name, quality in last.quality.classes.items()}
    return capacities(config, None)


def _cases(audits: StoredAudits, recipe: Recipe, setup: Setup) -> tuple[Cases, Cases]:
    """Return the cases to train on, and the served cases to test on."""
    read = cases_with_baseline if setup.model == SCREEN else StoredAudits.cases
    if setup.year:
        test = read(audits, [setup.year], recipe)
        return audits.cases(setup.train_years, recipe) if setup.train_years else test, test.only_served()
    cases = read(audits, setup.train_years, recipe)
    shuffled = np.random.default_rng(audits.config.training.seed).permutation(len(cases))
    tested = np.isin(np.arange(len(cases)), stratified_part(shuffled, cases.labels[shuffled], 0.2))
    return cases.take(~tested), cases.take(tested & cases.served)


_PERMUTED_CASES = 2_000
_PERMUTED_FEATURES = 40
_COLLAPSED = 0.999


def measure_trial(
    config: Config, setup: Setup, train: Cases, test: Cases, capacities: dict[str, float]
) -> Trial:
    """Fit one model, and measure it on the test cases."""
    classes = list(config.classes)
    require_classes(test, classes, "the test year", "Leave that year out")
    if setup.model == SCREEN:
        flags = test.baseline
        assert flags is not None
        return _figures(setup, FlaggedAudits(config, test, flags), np.eye(len(classes))[flags], flags)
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


def _figures(setup: Setup, flagged: FlaggedAudits, probabilities: Floats, choices: NDArray[np.intp]) -> Trial:
    """Measure a trial's flags. `choices` holds each case's most probable class, regardless of capacity."""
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


def _permutation_importances(fitted: FittedModel[Learner], test: Cases) -> dict[str, float]:
    """Return each feature's percentage of the total increase in log loss when features are permuted."""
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
