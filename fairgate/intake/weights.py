"""Check sampling weights, and weight the rows of a caseload."""

import numpy as np
import pandas as pd

from fairgate.fairness.intervals import Floats, divide
from fairgate.intake.read import ROW, Fault
from fairgate.intake.recipe import as_numbers

CASE_WEIGHT = "@stands_for"
"""The column of weights in a caseload or reference. Its name is fixed, since the config's may change."""

OUTLIER_RATIO = 30
"""A weight is an outlier if it is this many times the largest of the ordinary weights."""
_MAX_OUTLIER_SHARE = 0.02
"""If more cases than this have large weights, they are a stratum of the sample, not typos."""
_MIN_ROWS = 10


def weight_faults(frame: pd.DataFrame, column: str | None) -> list[Fault]:
    """Find the few weights that are far larger than all the others.

    One mistyped weight can outweigh its whole group.
    """
    if column is None or column not in frame:
        return []
    weights = frame[column].to_numpy(float)
    heaviest_first = np.sort(weights[weights > 0])[::-1]
    if len(heaviest_first) < _MIN_ROWS:
        return []
    suspects = max(1, int(_MAX_OUTLIER_SHARE * len(heaviest_first)))
    steps = np.flatnonzero(heaviest_first[:suspects] > OUTLIER_RATIO * heaviest_first[1 : suspects + 1])
    if not len(steps):
        return []
    rows = frame[ROW].to_numpy()[weights >= heaviest_first[steps[-1]]]
    reason = f"is over {OUTLIER_RATIO} times the largest of the other weights: correct it"
    return [Fault(column, reason, rows)]


def missing_weight_faults(cases: pd.DataFrame, column: str | None) -> list[Fault]:
    """Find the unaudited cases without a weight, if most have one and the file is therefore a sample."""
    if column is None or column not in cases:
        return []
    lacking = ~(cases[column].to_numpy(float) > 0)
    if not 0 < lacking.sum() < len(cases) / 2:
        return []
    reason = "is not a weight above zero, although most rows have one: correct it, or remove the column"
    return [Fault(column, reason, cases[ROW].to_numpy()[lacking])]


def weights_or_ones(cases: pd.DataFrame, column: str | None) -> Floats:
    """Return the cases' weights, or all ones if any weight is missing."""
    if column in cases and ((weights := as_numbers(cases[column])) > 0).all():
        return weights
    return np.ones(len(cases))


def with_case_weights(cases: pd.DataFrame, weights: Floats) -> pd.DataFrame:
    """Add the CASE_WEIGHT column. `assign` would give a fragmentation warning on a wide frame."""
    return pd.concat([cases, pd.Series(weights, cases.index, name=CASE_WEIGHT)], axis=1)


def case_weights(caseload: pd.DataFrame) -> Floats:
    """Return the number of cases that each row of a caseload represents."""
    return weights_or_ones(caseload, CASE_WEIGHT)


def case_count(caseload: pd.DataFrame) -> int:
    """Return the total number of cases that a caseload represents."""
    return round(float(case_weights(caseload).sum()))


def effective_weights(caseload: pd.DataFrame) -> Floats:
    """Return the weights, scaled so that they sum to Kish's effective sample size."""
    weights = case_weights(caseload)
    return weights * divide(weights.sum(), np.square(weights).sum())
