"""The model that Fairgate trains: calibrated CatBoost trees, and a model of amounts where money ranks."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, Pool
from numpy.typing import NDArray
from scipy.special import softmax

from fairgate.config.training import Training
from fairgate.fairness.intervals import Floats
from fairgate.model.calibration import Calibration, log_loss
from fairgate.model.cutoffs import Scores
from fairgate.model.encoding import FIRST_LEVEL, Encoding, Rows

_PATIENCE = 50
_CHECKPOINTS = 15
_WIDE = 60
_EVERY_CORE = -1
_PROBES = 16
_PATH_STEPS = 32
_MAIN_FILE = "model.cbm"
_TARGET_STATISTIC = ["Borders:Prior=0.5"]
"""One target statistic for each column with many levels. CatBoost's default computes four."""


def pool(
    features: pd.DataFrame,
    labels: np.ndarray | None = None,
    weights: Floats | None = None,
    *,
    threads: int = _EVERY_CORE,
) -> Pool:
    """Build CatBoost's input. Columns are numbered, so that no feature's name can trouble it."""
    categories = [at for at, kind in enumerate(features.dtypes) if isinstance(kind, pd.CategoricalDtype)]
    numbered = features.copy(deep=False)
    numbered.columns = pd.Index([str(at) for at in range(features.shape[1])])
    return Pool(
        numbered,
        labels,
        weight=None if weights is None else weights / weights.mean(),
        cat_features=categories,
        thread_count=threads,
    )


def _learning_rate(rows: int) -> float:
    """Choose a learning rate. Few rows overfit within a few large steps, and small steps cost little."""
    return round(float(np.clip(0.15 * (rows / 100_000) ** 0.45, 0.05, 0.15)), 3)


def tree_parameters(settings: Training, features: pd.DataFrame) -> dict[str, Any]:
    """Return CatBoost's settings for these training rows, apart from the loss function."""
    rows, width = features.shape
    return {
        "iterations": settings.iterations,
        "learning_rate": settings.learning_rate or _learning_rate(rows),
        "depth": settings.depth,
        "random_seed": settings.seed,
        "od_type": "Iter",
        "od_wait": _PATIENCE,
        "use_best_model": False,
        # Pairs of categories and a full search at every split cost ten times the time on wide data.
        "one_hot_max_size": 64,
        "max_ctr_complexity": 1,
        "simple_ctr": _TARGET_STATISTIC,
        "combinations_ctr": _TARGET_STATISTIC,
        # Errors are rare, so leaves are regularised more than usual. Sampling adds enough noise.
        "l2_leaf_reg": 10,
        "random_strength": 0,
        "rsm": min(1, max(0.3, _WIDE / width / 2)),
        "boosting_type": "Plain",
        "bootstrap_type": "Bernoulli",
        "subsample": 0.8,
        "border_count": 128,
        "counter_calc_method": "SkipTest",
        "allow_writing_files": False,
        "logging_level": "Silent",
    }


def save_trees(model: CatBoost) -> bytes:
    """Serialise a model reproducibly, by dropping its ids, times, machine details and log."""
    metadata = model.get_metadata()
    parameters = json.loads(metadata["params"])
    parameters.pop("system_options", None)
    metadata["params"] = json.dumps(parameters, sort_keys=True)
    for key in set(metadata.keys()) - {"params", "class_params"}:
        del metadata[key]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cbm")
        model.save_model(str(path))
        return path.read_bytes()


def load_trees(content: bytes) -> CatBoost:
    model = CatBoost()
    model.load_model(blob=content)
    return model


def tree_importances(model: CatBoost) -> Floats:
    return np.asarray(np.nan_to_num(model.get_feature_importance(type="PredictionValuesChange")))


def _as_logits(raw: Floats) -> Floats:
    """Return one column of logits for each class. With two classes, CatBoost gives only the second."""
    return np.column_stack([np.zeros(len(raw)), raw]) if raw.ndim == 1 else raw


def _calibrated_loss(logits: Floats, rows: Rows) -> float:
    calibration = Calibration.learn(logits, rows.labels, rows.weights, expected=np.zeros(logits.shape[1]))
    return round(log_loss(calibration.probabilities(logits), rows.labels, rows.weights), 7)


class Booster:
    """A gradient-boosted classifier."""

    def __init__(self, settings: Training | None = None, model: CatBoost | None = None) -> None:
        self._settings = settings or Training()
        self.model = model or CatBoost()
        self.predicting_threads = _EVERY_CORE

    def fit(self, train: Rows, holdout: Rows) -> None:
        """Grow trees, and keep as many as give the lowest calibrated loss on the hold-out."""
        loss = "MultiClass" if train.labels.max() > 1 else "Logloss"
        self.model = CatBoost({"loss_function": loss} | tree_parameters(self._settings, train.features))
        held = pool(holdout.features, holdout.labels, holdout.weights)
        self.model.fit(pool(train.features, train.labels, train.weights), eval_set=held)
        # Compare losses after calibration. If error rates have shifted, the raw loss would keep one tree.
        step = max(self.trees // _CHECKPOINTS, 1)
        stages = self.model.staged_predict(held, prediction_type="RawFormulaVal", eval_period=step)
        losses = [_calibrated_loss(_as_logits(raw), holdout) for raw in stages]
        self.model.shrink(min(step * (int(np.argmin(losses)) + 1), self.trees))

    def logits(self, features: pd.DataFrame) -> Floats:
        threads = self.predicting_threads
        cases = pool(features, threads=threads)
        return _as_logits(self.model.predict(cases, prediction_type="RawFormulaVal", thread_count=threads))

    def importances(self) -> Floats:
        return tree_importances(self.model)

    def contributions(self, features: pd.DataFrame) -> Floats:
        """Return SHAP values by case, class and feature."""
        values = self.model.get_feature_importance(pool(features), type="ShapValues")[..., :-1]
        return np.stack([np.zeros_like(values), values], axis=1) if values.ndim == 2 else np.asarray(values)

    @property
    def trees(self) -> int:
        return int(self.model.tree_count_)


@dataclass(frozen=True, repr=False)
class AmountModel:
    """Predicts the size of a class's error, if there is one, for ranking by money.

    The trees' output is the logarithm of the amount divided by the `typical` amount.
    """

    label: int
    """The position of its class."""
    typical: float
    trees: CatBoost

    def amounts(self, encoded: pd.DataFrame) -> Floats:
        log_factors = self.trees.predict(pool(encoded), prediction_type="RawFormulaVal")
        return np.asarray(self.typical * np.exp(log_factors))

    def contributions(self, encoded: pd.DataFrame) -> Floats:
        """Return SHAP values of the amount's logarithm, by case and feature."""
        return np.asarray(self.trees.get_feature_importance(pool(encoded), type="ShapValues")[:, :-1])


def ranked_scores(probabilities: Floats, models: Sequence[AmountModel], encoded: pd.DataFrame) -> Scores:
    """Rank each class by its probability or, if it has a model of amounts, by its expected amount."""
    ranking = probabilities.copy() if models else probabilities
    for model in models:
        # Rounded as probabilities are, so that ties break alike on every machine.
        ranking[:, model.label] = (probabilities[:, model.label] * model.amounts(encoded)).round(8)
    return Scores(probabilities, ranking)


@dataclass(frozen=True, repr=False)
class Trees:
    """A trained model, behind the `Model` interface."""

    booster: Booster
    amount_models: tuple[AmountModel, ...]
    encoding: Encoding
    calibration: Calibration
    unflagged: int
    """The position of the class without error."""

    def scores(self, features: pd.DataFrame) -> Scores:
        encoded = self.encoding.apply(features)
        probabilities = self.calibration.probabilities(self.booster.logits(encoded))
        return ranked_scores(probabilities, self.amount_models, encoded)

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """Return SHAP values: the logarithm of the factor by which each feature moves the score."""
        effects = feature_effects(
            self.booster,
            self.calibration,
            self.amount_models,
            self.encoding.apply(features),
            labels=labels,
            unflagged=self.unflagged,
        )
        return pd.DataFrame(effects, columns=self.encoding.names)

    def probe(self) -> Floats:
        encoding, borders = self.encoding, self.booster.model.get_borders()
        columns: dict[str, object] = {}
        for at, name in enumerate(encoding.names):
            # Each feature steps through its values at its own pace, so that the combinations differ.
            picks = np.arange(_PROBES) * (2 * at + 1)
            if name in encoding.levels:
                columns[name] = pd.Categorical(picks % (len(encoding.levels[name]) + FIRST_LEVEL))
            else:
                columns[name] = np.array([*borders.get(at, []), np.nan], np.float32).take(picks, mode="wrap")
        encoded = pd.DataFrame(columns)
        probabilities = self.calibration.probabilities(self.booster.logits(encoded))
        sizes = [model.amounts(encoded) / model.typical for model in self.amount_models]
        return np.column_stack([probabilities, *sizes])

    def files(self) -> dict[str, bytes]:
        amounts = {_amount_file(model.label): save_trees(model.trees) for model in self.amount_models}
        return {_MAIN_FILE: save_trees(self.booster.model)} | amounts

    def parameters(self) -> dict[str, object]:
        given = json.loads(self.booster.model.get_metadata()["params"])["flat_params"]
        return {"trees": self.booster.trees} | {f"catboost.{name}": value for name, value in given.items()}


def read_trees(
    read: Callable[[str], bytes], typical_amounts: Mapping[int, float], threads: int | None
) -> tuple[Booster, tuple[AmountModel, ...]]:
    """Load what `Trees.files` stored. `typical_amounts` has an entry for each class ranked by money."""
    booster = Booster(model=load_trees(read(_MAIN_FILE)))
    booster.predicting_threads = threads or booster.predicting_threads
    return booster, tuple(
        AmountModel(label, typical, load_trees(read(_amount_file(label))))
        for label, typical in typical_amounts.items()
    )


def _amount_file(label: int) -> str:
    return f"amount-{label}.cbm"


def feature_effects(
    booster: Booster,
    calibration: Calibration,
    amount_models: Sequence[AmountModel],
    encoded: pd.DataFrame,
    *,
    labels: NDArray[np.intp],
    unflagged: int,
) -> Floats:
    """Return, by case and feature, the log of the factor by which the feature changes the case's score.

    The score is the odds of the case's label against no error, or its expected amount if the class is ranked
    by money.
    """
    values = calibration.scale * booster.contributions(encoded)
    effects: Floats = values[np.arange(len(values)), labels] - values[:, unflagged]
    for model in amount_models:
        own = labels == model.label
        if own.any():
            logits = calibration.scale * booster.logits(encoded[own]) + np.array(calibration.shifts)
            on_probability = _on_log_probability(values[own], logits, model.label)
            effects[own] = on_probability + model.contributions(encoded[own])
    return effects


def _on_log_probability(values: Floats, logits: Floats, label: int) -> Floats:
    """Convert SHAP values of the logits to contributions to one class's log probability.

    This uses integrated gradients from the average case's logits to this case's, so the contributions add up.
    """
    moved = values.sum(axis=2)
    steps = (np.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS
    mean_probabilities = np.mean([softmax(logits - step * moved, axis=1) for step in steps], axis=0)
    return np.asarray(values[:, label] - (mean_probabilities[:, :, None] * values).sum(axis=1))
