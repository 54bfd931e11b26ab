"""Recall at the same capacity: `retrain` beside default CatBoost and scikit-learn's histogram boosting."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import national
from benchmarks.datasets import public_sets, workspace_of
from benchmarks.tables import print_table
from fairgate.audits.stored import StoredAudits
from fairgate.intake.recipe import Recipe
from fairgate.model.cutoffs import Cutoffs
from fairgate.ops.simulate import OUTCOMES
from fairgate.promotion.decide import retrain
from fairgate.promotion.version import load_decision

TEST_YEARS = {"census": [1995], "seattle": [2019, 2020], "simulated": [2018]}


def recall_at_capacity(chances, labels, weights, ids, classes: dict[str, dict]) -> dict[str, float]:
    capacities = {name: each["capacity"] for name, each in classes.items() if each.get("capacity")}
    flags = Cutoffs.fill(chances, weights, ids, classes=list(classes), capacities=capacities, seed=0).flags(
        chances, ids
    )
    return {
        name: float(np.average(flags[labels == at] == at, weights=weights[labels == at]))
        for at, name in enumerate(classes)
        if name in capacities
    }


def best_recall(audits: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    """With the simulator's own probabilities."""
    labels = pd.Index(OUTCOMES).get_indexer(audits.finding)
    return recall_at_capacity(truth, labels, audits.weight.to_numpy(), None, national.CONFIG["classes"])


def _peers(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[tuple[object, pd.DataFrame, pd.DataFrame]]:
    categories = list(train.select_dtypes("category"))
    as_text = [
        frame.assign(**{name: frame[name].astype(object).fillna("") for name in categories})
        for frame in (train, test)
    ]
    yield CatBoostClassifier(cat_features=categories, verbose=False, allow_writing_files=False), *as_text
    # It takes at most 255 levels.
    common = {name: train[name].value_counts().index[:250].tolist() for name in categories}
    capped = [
        frame.assign(**{name: frame[name].cat.set_categories(common[name]) for name in categories})
        for frame in (train, test)
    ]
    yield HistGradientBoostingClassifier(random_state=0), *capped


def compare(name: str, folder: Path) -> Iterator[list[str]]:
    """The peers get every row of the longest window, with no hold-out."""
    workspace = workspace_of(name, folder, training={"earlier_years": 0})

    def shown(recalls: dict[str, float], started: float) -> str:
        return (
            f"{', '.join(f'{100 * each:.1f}' for each in recalls.values())} "
            f"({time.perf_counter() - started:,.0f} s)"
        )

    for year in TEST_YEARS[name]:
        started, version = time.perf_counter(), retrain(workspace, year=year)
        decision = load_decision(workspace, workspace.state(), version)
        row = [f"{name} {year}", shown({key: each.recall for key, each in decision.classes.items()}, started)]
        audits, recipe = (
            StoredAudits(workspace, workspace.state()),
            Recipe.of(workspace.config, workspace.root),
        )
        train, test = audits.cases(decision.trials[-1].years, recipe), audits.cases([year], recipe)
        for model, known, unknown in _peers(train.features, test.features):
            started = time.perf_counter()
            chances = model.fit(
                known, train.labels, sample_weight=train.weights / train.weights.mean()
            ).predict_proba(unknown)
            row.append(
                shown(
                    recall_at_capacity(
                        chances, test.labels, test.weights, test.ids, workspace.config.model_dump()["classes"]
                    ),
                    started,
                )
            )
        best = best_recall(*national.simulate(year)).values() if name == "simulated" else ()
        yield [*row, ", ".join(f"{100 * each:.1f}" for each in best)]


def quality_table(names: list[str] | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Recall (%) by class", "Fairgate", "Default CatBoost", "Histogram boosting", "Best possible"],
            (row for name in names or [*public_sets(), "simulated"] for row in compare(name, Path(folder))),
        )


if __name__ == "__main__":
    quality_table(sys.argv[1:])
