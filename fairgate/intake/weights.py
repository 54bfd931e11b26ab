"""Find a sampling weight that must be a slip of the keyboard. One such case can outweigh its whole group."""

import numpy as np
import pandas as pd

from fairgate.intake.read import ROW, Fault

FAR_BEYOND = 30
"""Weights are far beyond the rest if each is this many times the largest of the rest."""
_MOST_SLIPS = 0.02
"""A larger share of heavy cases is a stratum of the sample."""
_FEWEST_ROWS = 10


def weight_faults(frame: pd.DataFrame, column: str | None) -> list[Fault]:
    """The fault of the few rows whose weights are far beyond all the others, if there are any."""
    if column is None or column not in frame:
        return []
    weights = frame[column].to_numpy(float)
    heaviest_first = np.sort(weights[weights > 0])[::-1]
    if len(heaviest_first) < _FEWEST_ROWS:
        return []
    suspects = max(1, int(_MOST_SLIPS * len(heaviest_first)))
    steps = np.flatnonzero(heaviest_first[:suspects] > FAR_BEYOND * heaviest_first[1 : suspects + 1])
    if not len(steps):
        return []
    rows = frame[ROW].to_numpy()[weights >= heaviest_first[steps[-1]]]
    reason = f"is over {FAR_BEYOND} times the largest of the other weights: correct it"
    return [Fault(column, reason, rows)]
