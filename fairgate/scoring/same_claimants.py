"""Refuse a file that uses an earlier list's ids and periods for other claimants.

Two offices may both number their cases from 1. Their files then share ids and periods, just as a file and
its correction do. But a correction describes the same claimants.
"""

import numpy as np
import pandas as pd

from fairgate.core.errors import DataError
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import ID, PERSON, ROW
from fairgate.scoring.flags import CASE_KEY, LIST, RUN
from fairgate.storage.events import CasesScored
from fairgate.storage.rows import get_rows
from fairgate.storage.workspace import Snapshot

_LEAST_AGREEMENT = 0.5
"""Halfway between strangers, who agree only by chance, and identical records."""
_NOW = " now"


def check_same_claimants(
    snapshot: Snapshot, flags: pd.DataFrame, cases: pd.DataFrame, features: pd.DataFrame
) -> None:
    """Raise if a file uses an earlier list's ids and periods for other people.

    Args:
        flags: The latest flag that stands on each of the cases that the file scores again.
        cases: CASE_KEY and PERSON of the file's rows for those cases.
        features: The features of those rows.
    """
    now = cases[[*CASE_KEY, PERSON]].assign(place=np.arange(len(cases))).drop_duplicates(CASE_KEY)
    pairs = flags[[*CASE_KEY, ID, PERSON, RUN, LIST, "row"]].merge(now, on=CASE_KEY, suffixes=("", _NOW))
    for run, own in pairs.groupby(RUN):
        named = own.dropna(subset=[PERSON, PERSON + _NOW])
        other_people = (without_zeros(named[PERSON]) != without_zeros(named[PERSON + _NOW])).mean() > 0.5
        before = _kept_features(snapshot, int(str(run)))
        own_features = features.iloc[own["place"]].set_axis(own["row"])
        if other_people or agreement(before, own_features) < _LEAST_AGREEMENT:
            number = int(own[LIST].iloc[0])
            raise DataError(
                f"It has the ids and periods of {len(own):,} cases that list {number} flagged, but they "
                "are other claimants here. If offices number their cases alike, put each office's code in "
                "its ids, or add the office's column to `data.id`. If this file replaces that list, first "
                f"run `fairgate withdraw --list {number} --reason ...`."
            )


def agreement(before: pd.DataFrame, now: pd.DataFrame) -> float:
    """Return Cohen's kappa over all cells: 1 for identical records, and about 0 for unrelated ones.

    Rows with the same index are the same case. Chance is how often a cell of `now` equals that of another
    row of `before`. The result is NaN if there is nothing to compare.
    """
    now = now[now.index.isin(before.index)]
    observed = by_chance = cells = 0.0
    for name in before.columns.intersection(now.columns):
        codes, _ = pd.factorize(pd.concat([_plain(before[name]), _plain(now[name])]), use_na_sentinel=False)
        old, new = np.split(codes, [len(before)])
        same = new == old[before.index.get_indexer(now.index)]
        alike = np.bincount(old, minlength=len(codes))[new] - same
        observed += same.sum()
        by_chance += alike.sum() / max(len(before) - 1, 1)
        cells += len(now)
    return (observed - by_chance) / (cells - by_chance) if cells > by_chance else float("nan")


def _plain(column: pd.Series) -> pd.Series:
    """Undo what saving a file again can change: rounding, letter case and leading zeros."""
    if column.dtype.kind == "f":
        return column.astype(np.float32).astype(object)
    return without_zeros(column.astype("str").str.lower()).astype(object)


def _kept_features(snapshot: Snapshot, entry: int) -> pd.DataFrame:
    """Return the features of a run's flags, by their row in its file."""
    run = snapshot.state.entries[entry - 1].event
    assert isinstance(run, CasesScored)
    left = filter(None, map(snapshot.state.after_purges, run.flag_values))
    parts = [get_rows(snapshot.files, each).set_index(ROW) for each in left]
    return pd.concat(parts) if parts else pd.DataFrame()
