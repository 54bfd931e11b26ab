"""Sampling weights: those that cannot be right, and what the rows of a caseload stand for."""

import numpy as np
import pandas as pd

from fairgate.fairness.intervals import Floats, divide
from fairgate.intake.read import ROW, Fault
from fairgate.intake.recipe import as_numbers

CASE_WEIGHT = "@stands_for"
"""The weights of a caseload or a reference that has them, whatever a later config calls their column."""

OUTLIER_RATIO = 30
"""Weights are far beyond the rest if each is this many times the largest of the rest."""
_MAX_OUTLIER_SHARE = 0.02
"""A larger share of heavy cases is a stratum of the sample."""
_MIN_ROWS = 10


def weight_faults(frame: pd.DataFrame, column: str | None) -> list[Fault]:
    """The fault of the few rows whose weights are far beyond all the others, if there are any.

    Such a slip of the keyboard can outweigh its whole group.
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
    """The fault of unaudited cases without a weight, if most have one and so the file is a sample."""
    if column is None or column not in cases:
        return []
    lacking = ~(cases[column].to_numpy(float) > 0)
    if not 0 < lacking.sum() < len(cases) / 2:
        return []
    reason = "is not a weight above zero, although most rows have one: correct it, or remove the column"
    return [Fault(column, reason, cases[ROW].to_numpy()[lacking])]


def weights_or_ones(cases: pd.DataFrame, column: str | None) -> Floats:
    """The cases' own weights, or equal ones if any is missing."""
    if column in cases and ((weights := as_numbers(cases[column])) > 0).all():
        return weights
    return np.ones(len(cases))


def with_case_weights(cases: pd.DataFrame, weights: Floats) -> pd.DataFrame:
    """The cases with these weights. `assign` would warn of a frame with many columns."""
    return pd.concat([cases, pd.Series(weights, cases.index, name=CASE_WEIGHT)], axis=1)


def case_weights(caseload: pd.DataFrame) -> Floats:
    """How many cases each row of a caseload stands for."""
    return weights_or_ones(caseload, CASE_WEIGHT)


def case_count(caseload: pd.DataFrame) -> int:
    """How many cases a caseload's rows stand for."""
    return round(float(case_weights(caseload).sum()))


def effective_weights(caseload: pd.DataFrame) -> Floats:
    """The weights, scaled to add up to the number of unweighted cases that would tell as much (Kish)."""
    weights = case_weights(caseload)
    return weights * divide(weights.sum(), np.square(weights).sum())
