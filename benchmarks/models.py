"""Every model and imbalance strategy on the public data and on simulated audits, through the backtest."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import DATA, programme_on, public_sets
from benchmarks.tables import print_table
from fairgate.analysis.backtest import Options, plan_backtest, run_trial
from fairgate.analysis.learners import MODELS, SCREEN
from fairgate.audits.cases import Cases
from fairgate.config.training import Imbalance, Training
from fairgate.model.booster import Booster
from fairgate.storage.workspace import Snapshot, Workspace
from fairgate.training.fit import fit_model, split_holdout

YEARS = {"census": 1995, "seattle": 2019, "simulated": 2018}
# Rules that a person might write without looking at any model.
BASELINES = {
    "census": [{"flag": "high_income", "when": {"dividends_from_stocks": {"above": 1000}}}],
    "seattle": [
        {"flag": "arrest", "when": {"Call Type": {"is": ["ONVIEW"]}}},
        {"flag": "field_contact", "when": {"Initial Call Type": {"blank": True}}},
    ],
    "simulated": [],
}


def rows(names: list[str], models: list[str], folder: Path) -> Iterator[list[str]]:
    snapshots = {}
    for name in names:
        programme = programme_on(name, folder, small=True, screen=BASELINES[name], training={"windows": [3]})
        snapshots[name] = Workspace(programme.root).snapshot()
    for model in models:
        imbalances = ["none"] if model == SCREEN else get_args(Imbalance)
        for imbalance in imbalances:
            row = [model, imbalance]
            for name, snapshot in snapshots.items():
                row += _cells(
                    snapshot, Options(models=(model,), imbalances=(imbalance,), years=(YEARS[name],))
                )
            yield row


def _cells(snapshot: Snapshot, options: Options) -> list[str]:
    """The recalls, the mean AUC and the macro F1 of the one trial that these options ask for."""
    (setup,) = plan_backtest(snapshot, options)
    trial = run_trial(snapshot, setup)
    return [
        ", ".join(f"{100 * each.recall:.1f}" for each in trial.classes.values()),
        f"{np.mean([each.auc for each in trial.classes.values()]):.3f}",
        f"{trial.macro_f1:.2f}",
    ]


def published_split() -> float:
    """The AUC on the census's own train and test files, with every column, protected ones too."""
    settings = Training()
    train, holdout = split_holdout(_census_cases("train"), settings)
    fitted = fit_model(lambda: Booster(settings), train, holdout, ["low", "high"], settings)
    test = _census_cases("test")
    return float(roc_auc_score(test.labels, fitted.probabilities(test.features)[:, 1]))


def _census_cases(part: str) -> Cases:
    """One of its files, without weights, groups or dates."""
    frame = pd.read_csv(DATA / "census" / f"census_{part}.csv.gz").drop(columns="instance_weight")
    labels = frame.pop("income_gt_50k").str.contains("+", regex=False).to_numpy(np.intp)
    coded = [name for name in frame if frame[name].dtype == "str" or name.endswith("recode")]
    features = frame.astype({name: "str" if name in coded else float for name in frame})
    return Cases(
        features=features.astype(dict.fromkeys(coded, "category")),
        groups=frame[[]],
        labels=labels,
        weights=np.ones(len(frame)),
        years=np.zeros(len(frame), int),
        periods=np.full(len(frame), "NaT", "M8[s]"),
        served=np.ones(len(frame), bool),
        ids=None,
    )


def main() -> None:
    """Arguments narrow the run to some data sets or models."""
    names = [name for name in YEARS if name in sys.argv] or public_sets()
    models = [model for model in MODELS if model in sys.argv] or list(MODELS)
    header = [column for name in names for column in (f"{name}: recall (%)", "AUC", "Macro F1")]
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Model", "Imbalance", *header], rows(names, models, Path(folder)))
    if "census" in names and "catboost" in models:
        print(f"\nAUC on the census's published split: {published_split():.4f}")


if __name__ == "__main__":
    main()
