"""Every model and imbalance strategy on the public data and on simulated audits, through the backtest."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import DATA, public_sets, workspace_of
from benchmarks.tables import print_table
from fairgate.analysis.backtest import Options, plan_backtest, run_trial
from fairgate.analysis.learners import MODELS, SCREEN
from fairgate.audits.cases import Cases
from fairgate.config.training import Imbalance, Training
from fairgate.model.booster import Booster
from fairgate.training.fit import fit_model, split_holdout

YEARS = {"census": 1995, "seattle": 2019, "simulated": 2018}
# Rules that a person might write without looking at any model.
SCREENS = {
    "census": [{"flag": "high_income", "when": {"dividends_from_stocks": {"above": 1000}}}],
    "seattle": [
        {"flag": "arrest", "when": {"Call Type": {"is": ["ONVIEW"]}}},
        {"flag": "field_contact", "when": {"Initial Call Type": {"blank": True}}},
    ],
    "simulated": [],
}


def rows(names: list[str], models: list[str], folder: Path) -> Iterator[list[str]]:
    workspaces = {
        name: workspace_of(name, folder, small=True, screen=SCREENS[name], training={"windows": [3]})
        for name in names
    }
    for model in models:
        for imbalance in get_args(Imbalance) if model != SCREEN else ["none"]:
            cells = []
            for name, workspace in workspaces.items():
                (setup,) = plan_backtest(
                    workspace, Options(models=(model,), imbalances=(imbalance,), years=(YEARS[name],))
                )
                trial = run_trial(workspace, setup)
                recalls = ", ".join(f"{100 * each.recall:.1f}" for each in trial.classes.values())
                cells += [
                    recalls,
                    f"{np.mean([each.auc for each in trial.classes.values()]):.3f}",
                    f"{trial.macro_f1:.2f}",
                ]
            yield [model, imbalance, *cells]


def published_split() -> float:
    """The census's own train and test files, with every column, protected ones too, and no weights."""

    def cases(part: str) -> Cases:
        frame = pd.read_csv(DATA / "census" / f"census_{part}.csv.gz").drop(columns="instance_weight")
        labels, size = frame.pop("income_gt_50k").str.contains("+", regex=False).to_numpy(np.intp), len(frame)
        coded = [name for name in frame if frame[name].dtype == "str" or name.endswith("recode")]
        features = frame.astype({name: "str" if name in coded else float for name in frame}).astype(
            dict.fromkeys(coded, "category")
        )
        return Cases(
            features,
            frame[[]],
            labels,
            np.ones(size),
            np.zeros(size, int),
            np.full(size, "NaT", "M8[s]"),
            np.ones(size, bool),
            None,
        )

    fitted = fit_model(Booster, *split_holdout(cases("train"), Training()), ["low", "high"], Training())
    test = cases("test")
    return float(roc_auc_score(test.labels, fitted.probabilities(test.features)[:, 1]))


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
