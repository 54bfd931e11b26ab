"""Recall at the same capacity: `retrain` beside default CatBoost and scikit-learn's histogram boosting."""

import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import national
from benchmarks.datasets import programme_on, public_sets
from benchmarks.tables import print_table
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.intake.recipe import Recipe
from fairgate.model.cutoffs import Cutoffs
from fairgate.ops.simulate import OUTCOMES
from fairgate.storage.workspace import Workspace

TEST_YEARS = {"census": [1995], "seattle": [2019, 2020], "simulated": [2018]}


def recall_at_capacity(
    probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    ids: np.ndarray | None,
    classes: Mapping[str, dict],
) -> list[float]:
    """For each class that has a capacity. `classes` are as a config lists them."""
    capacities = {name: each["capacity"] for name, each in classes.items() if each.get("capacity")}
    cutoffs = Cutoffs.fill(probabilities, weights, ids, classes=list(classes), capacities=capacities, seed=0)
    flags = cutoffs.flags(probabilities, ids)
    return [
        float(np.average(flags[labels == label] == label, weights=weights[labels == label]))
        for label, name in enumerate(classes)
        if name in capacities
    ]


def best_recall(year: int) -> list[float]:
    """On a simulated year, with the simulator's own probabilities."""
    audits, probabilities = national.simulate(year, national.ROWS_A_YEAR)
    labels = pd.Index(OUTCOMES).get_indexer(audits.finding)
    return recall_at_capacity(
        probabilities, labels, audits.weight.to_numpy(), None, national.CONFIG["classes"]
    )


def _default_catboost(train: Cases, test: Cases) -> np.ndarray:
    categories = list(train.features.select_dtypes("category"))

    def as_text(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: frame[name].astype(object).fillna("") for name in categories})

    model = CatBoostClassifier(cat_features=categories, verbose=False, allow_writing_files=False)
    model.fit(as_text(train.features), train.labels, sample_weight=train.weights / train.weights.mean())
    return model.predict_proba(as_text(test.features))


def _histogram_boosting(train: Cases, test: Cases) -> np.ndarray:
    # It takes at most 255 levels.
    categories = train.features.select_dtypes("category")
    common = {name: column.value_counts().index[:250].tolist() for name, column in categories.items()}

    def capped(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: frame[name].cat.set_categories(common[name]) for name in common})

    model = HistGradientBoostingClassifier(random_state=0)
    model.fit(capped(train.features), train.labels, sample_weight=train.weights / train.weights.mean())
    return model.predict_proba(capped(test.features))


def _percentages(recalls: Iterable[float]) -> str:
    return ", ".join(f"{100 * recall:.1f}" for recall in recalls)


def _with_time(recalls: Iterable[float], started: float) -> str:
    return f"{_percentages(recalls)} ({time.perf_counter() - started:,.0f} s)"


def compare(name: str, folder: Path) -> Iterator[list[str]]:
    """A row for each test year. The peers get every row of the longest window, with no hold-out."""
    programme = programme_on(name, folder, training={"earlier_years": 0})
    workspace = Workspace(programme.root)
    audits = StoredAudits(workspace.snapshot())
    recipe = Recipe.of(workspace.config, workspace.root)
    classes = workspace.config.model_dump()["classes"]
    for year in TEST_YEARS[name]:
        started = time.perf_counter()
        decision = programme.retrain(year=year)
        row = [f"{name} {year}", _with_time((each.recall for each in decision.classes.values()), started)]
        longest = max(decision.trials, key=lambda trial: trial.window)
        train = audits.cases(longest.years, recipe)
        test = audits.cases([year], recipe)
        for peer in (_default_catboost, _histogram_boosting):
            started = time.perf_counter()
            recalls = recall_at_capacity(peer(train, test), test.labels, test.weights, test.ids, classes)
            row.append(_with_time(recalls, started))
        row.append(_percentages(best_recall(year)) if name == "simulated" else "")
        yield row


def quality_table(names: list[str] | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Recall (%) by class", "Fairgate", "Default CatBoost", "Histogram boosting", "Best possible"],
            (row for name in names or [*public_sets(), "simulated"] for row in compare(name, Path(folder))),
        )


if __name__ == "__main__":
    quality_table(sys.argv[1:])
