"""Choose the cases of a follow-up sample, each with a known chance."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import Floats
from fairgate.gate.follow_up import CASES, FLAG, WEIGHT


def choose_cases(
    cases: pd.DataFrame,
    draws: Floats,
    *,
    audits: int,
    followed: Collection[str],
    others: float,
    priorities: Floats | None = None,
) -> pd.DataFrame:
    """The chosen rows, in their own order, each with its WEIGHT.

    `draws` are uniform from 0 to 1. Cases with a FLAG that is `followed` fill all but the share `others`.
    Among those, a case's chance is in proportion to its priority. Too few of them make a smaller sample.
    Where a row counts for fewer CASES than others, its chance is lower by as much.
    """
    is_flagged = cases[FLAG].isin(followed).to_numpy()
    flagged = round(audits * (1 - others))
    unflagged = audits - flagged
    if is_flagged.sum() < flagged:
        unflagged = int(np.ceil(unflagged * is_flagged.sum() / flagged))
    sizes = _sizes(cases)
    priorities = sizes if priorities is None else sizes * priorities
    chances = np.zeros(len(cases))
    chances[is_flagged] = _priority_sample(draws[is_flagged], priorities[is_flagged], flagged)
    chances[~is_flagged] = _priority_sample(draws[~is_flagged], sizes[~is_flagged], unflagged)
    chosen = chances > 0
    # Weights average about 1 in every sample, so that samples of any size can be added up.
    weights = chosen.mean() / chances[chosen] * (sizes[chosen] / sizes.mean())
    return cases[chosen].drop(columns=CASES, errors="ignore").assign(**{WEIGHT: weights})


def small_groups_first(cases: pd.DataFrame, attributes: Sequence[str], *, smallest: float) -> Floats:
    """Priorities that go by one over the root of the share of each case's smallest group.

    A group below the share `smallest` need not pass, so it gets no more than one of that share.
    """
    priorities, sizes = np.ones(len(cases)), pd.Series(_sizes(cases), cases.index)
    for name in attributes:
        groups = cases[name].astype("str")
        shares = groups.map(sizes.groupby(groups).sum() / sizes.sum()).mask(groups == UNKNOWN, 1)
        priorities = np.maximum(priorities, shares.clip(lower=smallest).to_numpy(float) ** -0.5)
    return priorities


def _sizes(cases: pd.DataFrame) -> Floats:
    return cases[CASES].to_numpy(float) if CASES in cases else np.ones(len(cases))


def _priority_sample(draws: Floats, priorities: Floats, size: int) -> Floats:
    """Each case's chance if it is chosen, and otherwise 0 (Duffield, Lund and Thorup, 2007)."""
    if size >= len(draws):
        return np.ones(len(draws))
    keys = draws / priorities
    bar = np.partition(keys, size)[size]
    chosen: NDArray[np.bool_] = keys < bar
    return np.where(chosen, np.minimum(1, priorities * bar), 0)
