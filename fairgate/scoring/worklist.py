"""The list that investigators work from."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairgate.scoring.reasons import REASON_COLUMNS
from fairgate.scoring.referrals import EXPECTED


def worklist(
    referrals: pd.DataFrame, cases: pd.DataFrame, *, classes: Sequence[str], version: int
) -> pd.DataFrame:
    """The flags that are sent, by class and rank. `cases` has each referral's own columns, row for row."""
    sent = np.flatnonzero(referrals["sent"])
    class_order = pd.Index(classes).get_indexer(pd.Index(referrals["flag"].iloc[sent]))
    order = sent[np.lexsort((referrals["rank"].iloc[sent].to_numpy(int), class_order))]
    referrals = referrals.iloc[order].reset_index(drop=True)
    cases = cases.iloc[order].reset_index(drop=True)
    reasons = [column for column in REASON_COLUMNS if column in cases]
    columns: list[pd.Series | pd.DataFrame] = [
        referrals["flag"],
        referrals["rank"].astype(int),
        cases.drop(columns=[*reasons, "row"]),
        referrals["must_work"],
        referrals["probability"].round(4),
        referrals.filter([EXPECTED]).round(2),
        cases[reasons],
        referrals["last_flagged"].notna().rename("flagged_before"),
        referrals["last_flagged"].dt.strftime("%Y-%m-%d").astype("str"),
        cases["row"],
    ]
    return pd.concat(columns, axis=1).assign(version=version)
