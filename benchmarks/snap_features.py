"""Five, restored and corrected SNAP features side by side: `python -m benchmarks.snap_features FOLDER`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.snap_marks import leaking_features, read_audits, restored_features
from benchmarks.tables import print_table
from fairgate.audits.cases import Cases
from fairgate.builders.snap import restore
from fairgate.fairness.intervals import Interval, paired_difference, proportion, share_of_total, tally_cells
from fairgate.gate.money import ClassAmounts
from fairgate.ops.presets import preset_config
from fairgate.training.candidates import fit_booster
from fairgate.training.fit import split_holdout

CAPACITY = 0.1
Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def feature_sets(audits: pd.DataFrame) -> dict[str, pd.DataFrame]:
    codes = audits[["STATE", "ACTNTYPE", "EXPEDSER", "CAT_ELIG"]].astype(str).astype("category")
    six = audits[["CERTMTH", "LASTCERT"]].join(codes)
    without_findings = audits.assign(**dict.fromkeys(restore.COLUMNS, np.nan))
    return {
        "Five": six.drop(columns="CAT_ELIG"),
        "Restored": six.join(restored_features(audits)),
        "Corrected": six.join(restored_features(without_findings)),
        "Corrected, beside the benefit paid": six.join(leaking_features(audits)),
    }


def as_cases(audits: pd.DataFrame, features: pd.DataFrame) -> Cases:
    return Cases(
        features=features,
        groups=pd.DataFrame(index=audits.index),
        labels=np.where(audits.error, audits.STATUS - 1, 0).astype(np.intp),
        weights=audits.FYWGT.to_numpy(),
        years=audits.year.to_numpy(np.int64),
        periods=pd.to_datetime(audits.YRMONTH.astype(int), format="%Y%m").to_numpy("datetime64[s]"),
        served=np.ones(len(audits), dtype=bool),
        ids=None,
    )


def score_unseen(cases: Cases, splits: list[Split]) -> pd.DataFrame:
    """Give each test case its chance of any error, and flag the top of each test set by weight."""
    config = preset_config("snap-qc")
    parts = []
    for train, test in splits:
        fitted = fit_booster(*split_holdout(cases.take(train), config.training), config)
        scores = pd.Series(1 - fitted.probabilities(cases.take(test).features)[:, 0], test)
        # Shuffled first, so that ties do not follow the order of the files.
        ranked = scores.sample(frac=1, random_state=0).sort_values(ascending=False, kind="stable")
        weights = cases.weights[ranked.index]
        parts.append(pd.DataFrame({"score": ranked, "flag": weights.cumsum() <= CAPACITY * weights.sum()}))
    return pd.concat(parts).sort_index()


def rows(audits: pd.DataFrame, splits: list[Split]) -> Iterator[list[str]]:
    scored = {
        name: score_unseen(as_cases(audits, each), splits) for name, each in feature_sets(audits).items()
    }
    tested = audits.loc[scored["Five"].index]
    errors, weights, amounts = tested.error.to_numpy(), tested.FYWGT.to_numpy(), tested.AMTERR.to_numpy()
    dollars = weights * amounts * errors
    five = scored["Five"].flag.to_numpy()
    for name, each in scored.items():
        flags = each.flag.to_numpy()
        missed, found = tally_cells(flags[errors].astype(np.intp), weights[errors], (2,))
        lost, same, gained = tally_cells(1 + (flags.astype(np.intp) - five)[errors], weights[errors], (3,))
        more_money = ClassAmounts(errors=errors, amounts=amounts, weights=weights).gain(flags, five)
        gains = [
            paired_difference(gained, lost, same),
            Interval(more_money.value, more_money.low, more_money.high),
        ]
        yield [
            name,
            shown(proportion(found, missed)),
            shown(share_of_total(dollars[flags], dollars[~flags])),
            *("" if name == "Five" else shown(gain, "+") for gain in gains),
            f"{roc_auc_score(errors, each.score, sample_weight=weights):.2f}",
        ]


def shown(interval: Interval, sign: str = "") -> str:
    value, low, high = (f"{100 * float(each):{sign}.0f}" for each in interval)
    return f"{value} ({low} to {high})"


def main(folder: Path) -> None:
    audits = read_audits(folder)
    latest = audits.year == audits.year.max()
    designs = {
        "Earlier years to the latest": [(np.flatnonzero(~latest), np.flatnonzero(latest))],
        "Five folds of all years": list(
            StratifiedKFold(5, shuffle=True, random_state=0).split(audits, audits.error)
        ),
    }
    header = [
        "Errors found, %",
        "Money found, %",
        "Errors, points over five",
        "Money, points over five",
        "AUC",
    ]
    for name, splits in designs.items():
        print_table([name, *header], rows(audits, splits))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
