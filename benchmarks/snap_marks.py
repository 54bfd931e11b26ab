"""Does restoring SNAP households work, and leave no mark? `python -m benchmarks.snap_marks FOLDER`."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from benchmarks.tables import print_table
from fairgate.builders import snap
from fairgate.builders.snap.formula import Households
from fairgate.builders.snap.restore import restore
from fairgate.ops.presets import preset_config

Describe = Callable[[pd.DataFrame], pd.DataFrame]

# By column: the finding that cites it, and how often it is the one planted.
PLANTED = {
    "FSEARN": (311, 0.35),
    "FSUNEARN": (331, 0.15),
    "RENT": (363, 0.3),
    "UTIL": (364, 0.07),
    "FSMEDDED": (365, 0.04),
    "FSDEPDED": (323, 0.03),
    "FSCSDED": (366, 0.02),
    "FSUSIZE": (150, 0.04),
}


def read_audits(folder: Path) -> pd.DataFrame:
    """The files' rows as numbers, with the fiscal year and whether the error is above its tolerance."""
    others = ["YRMONTH", "STATUS", "AMTERR", "FYWGT", "FSBEN", "CAT_ELIG"]
    wanted = [*snap.COLUMNS, *others, "CERTMTH", "LASTCERT", "STATE", "ACTNTYPE", "EXPEDSER"]
    files = [
        pd.read_csv(path, usecols=lambda name: name in wanted, na_values=".")
        for path in sorted(folder.glob("*.csv"))
    ]
    audits = pd.concat(files, ignore_index=True).astype(float)
    years = audits.YRMONTH // 100 + (audits.YRMONTH % 100 >= 10)
    tolerances = pd.Series(preset_config("snap-qc").data.tolerance).reindex(years, method="ffill").to_numpy()
    return audits.assign(year=years, error=(audits.STATUS > 1) & (tolerances < audits.AMTERR))


def households_of(audits: pd.DataFrame) -> Households:
    return Households.of(audits, audits.year.to_numpy())


def restored_features(audits: pd.DataFrame) -> pd.DataFrame:
    return snap.build(audits, audits.year.to_numpy())


def unguarded_features(audits: pd.DataFrame) -> pd.DataFrame:
    """Restored amounts just as they come, beside the benefit paid."""
    return _amounts(restore(households_of(audits), audits), audits)


def leaking_features(audits: pd.DataFrame) -> pd.DataFrame:
    """Amounts as the audit left them, beside the benefit paid."""
    return _amounts(households_of(audits), audits)


def _amounts(households: Households, audits: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "size": households.size,
            "benefit_share": audits.RAWBEN.to_numpy() / households.maximum,
            "earned": households.earned / households.size,
            "unearned": households.unearned / households.size,
            "expenses": households.expenses / households.size,
            "shelter": (households.rent + households.utilities) / households.size,
        }
    )


def plant_corrections(audits: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give correct cases, and the same cases as if an audit had corrected one value and cited it.

    Only corrections that move the benefit by more than $25 are kept, as only those could count as errors.
    """
    random = np.random.default_rng(seed)
    matches = np.abs(households_of(audits).benefit - audits.RAWBEN) <= 1
    correct = audits[(audits.STATUS == 1) & matches].reset_index(drop=True)
    planted = correct.copy()
    cited = random.choice(list(PLANTED), len(correct), p=[share for _, share in PLANTED.values()])
    direction = random.choice([-1, 1], len(correct))
    dollars = direction * np.round(random.lognormal(np.log(300), 0.7, len(correct)))
    for column, (element, _) in PLANTED.items():
        rows = cited == column
        planted.loc[rows, "ELEMENT1"] = element
        if column != "FSUSIZE":
            planted.loc[rows, column] = np.maximum(correct[column] + dollars, 0)[rows]
    resized = cited == "FSUSIZE"
    planted.loc[resized, "FSUSIZE"] = np.maximum(correct.FSUSIZE + direction, 1)[resized]
    planted.loc[resized, "NATURE1"] = np.where(direction > 0, 6, 7)[resized]
    # The maximum and the standard deduction for the new size are those of real households of that size.
    by_size = audits.groupby(["year", "FSUSIZE"])[["BENMAX", "FSSTDDED"]].median()
    looked_up = by_size.reindex(pd.MultiIndex.from_frame(planted[["year", "FSUSIZE"]])).to_numpy()
    planted.loc[resized, ["BENMAX", "FSSTDDED"]] = looked_up[resized]
    counts = np.abs(households_of(planted).benefit - correct.RAWBEN) > 25
    return correct[counts], planted[counts]


def mark_auc(audits: pd.DataFrame, describe: Describe, *, rounds: int = 5) -> float:
    """How well boosted trees tell planted cases from their originals, on unseen households."""
    originals, planted = zip(*(plant_corrections(audits, seed) for seed in range(rounds)), strict=True)
    cases = pd.concat([*originals, *planted])
    is_planted = np.arange(len(cases)) >= len(cases) // 2
    trees = HistGradientBoostingClassifier(max_iter=100, early_stopping=False, random_state=0)
    scores = cross_val_predict(
        trees, describe(cases), is_planted, groups=cases.index, cv=GroupKFold(3), method="predict_proba"
    )
    return float(roc_auc_score(is_planted, scores[:, 1]))


def main(folder: Path) -> None:
    audits = read_audits(folder)
    households = households_of(audits)
    print(f"The formula gives FSBEN within $1 in {(abs(households.benefit - audits.FSBEN) <= 1).mean():.2%}.")
    before, after = (
        abs(each.benefit - audits.RAWBEN) <= 5 for each in (households, restore(households, audits))
    )
    print_table(
        ["Year", "Errors", "Within $5 of RAWBEN", "Once restored"],
        (
            [f"{year:.0f}", len(rows), f"{before[rows].mean():.0%}", f"{after[rows].mean():.0%}"]
            for year, rows in audits[audits.error].groupby("year").groups.items()
        ),
    )
    print(f"\nPlanted corrections: {sum(len(plant_corrections(audits, seed)[1]) for seed in range(5)):,}")
    print_table(
        ["Features", "AUC"],
        (
            [describe.__name__, f"{mark_auc(audits, describe):.3f}"]
            for describe in (leaking_features, unguarded_features, restored_features)
        ),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
