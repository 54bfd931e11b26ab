"""Disclosure control: suppress figures so that no small count can be worked out from the rest.

Exact figures go through `ShownSums`, which considers all of a page's tables together. A page that does not
need exact counts rounds them all instead.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_COUNT = 10
_ZERO = 1e-5

Mask = NDArray[np.bool_]


def rounded_count(count: int | None) -> int | None:
    """Round a count to the nearest ten, or hide it if it is small."""
    return None if count is None or count < MIN_COUNT else MIN_COUNT * round(count / MIN_COUNT)


def rough_count(count: int) -> str:
    """Write a count to the nearest ten, or as "under 10". Zero describes nobody, and is written as it is."""
    rounded = rounded_count(count) if count else 0
    return f"under {MIN_COUNT}" if rounded is None else f"{rounded:,}"


def rate_to_show(rate: float | None, among: int) -> float | None:
    """Return a rate, or None if fewer than ten of the cases are in its numerator or outside it."""
    return rate if rate is not None and round(min(rate, 1 - rate) * among) >= MIN_COUNT else None


def hide_small(cells: np.ndarray, already: np.ndarray | bool = False) -> Mask:
    """Return which rows of a table of counts to suppress.

    Rows with a small cell are suppressed first. The next smallest rows follow until their total has no small
    cell either, because subtraction from the table's total would reveal it.
    """
    hidden = np.asarray((cells < MIN_COUNT).any(axis=1) | already)
    for row in np.argsort(cells.sum(axis=1), kind="stable"):
        if hidden.any() and (hidden.sum() < 2 or (cells[hidden].sum(axis=0) < MIN_COUNT).any()):
            hidden[row] = True
    return hidden


class ShownSums:
    """Keep track of what a page's tables have shown, and hide the rows that would add too little to it.

    Each row is a sum over a set of cases: a vector of zeros and ones. It is shown only if its squared
    distance from the span of the earlier rows is zero, or is over nine. No vector of a lattice is shorter
    than the shortest of its Gram-Schmidt vectors, so adding and subtracting the independent rows cannot
    single out fewer than ten cases.

    Args:
        overlaps: For each kind of case that the rows count, how many such cases each two rows share. The
            rows of all the page's tables are numbered together.
    """

    def __init__(self, overlaps: np.ndarray) -> None:
        self._counts = np.diagonal(overlaps, axis1=1, axis2=2).T.round(6)
        self._residuals = overlaps.astype(float)

    def hide(self, rows: Sequence[int], already: np.ndarray | bool = False) -> Mask:
        """Add a table whose rows do not overlap and whose total is known. Return which rows to hide."""
        numbers, counts = np.array(rows, dtype=int), self._counts[list(rows)]
        sizes = counts.sum(axis=1)
        hidden = hide_small(counts, already)
        while not hidden.all():
            # The total gives the sum of the hidden rows away, so that counts as shown.
            parts = [np.array([row]) for row in np.flatnonzero(~hidden)]
            parts += [np.flatnonzero(hidden)] if hidden.any() else []
            parts.sort(key=lambda part: sizes[part].sum())
            residuals = self._residuals.copy()
            too_close = next((part for part in parts if not _project_out(residuals, numbers[part])), None)
            if too_close is None:
                self._residuals = residuals
                break
            if hidden[too_close].all():
                too_close = np.array([np.where(hidden, np.inf, sizes).argmin()])
            hidden[too_close] = True
            hidden = hide_small(counts, hidden)
        return hidden


def _project_out(residuals: np.ndarray, rows: np.ndarray) -> bool:
    """Take one Gram-Schmidt step in place, for the sum of these rows. Return whether it is safe to show."""
    products = residuals[:, :, rows].sum(axis=2)
    distances = products[:, rows].sum(axis=1)
    if (distances < _ZERO).all():
        return True
    if (distances < MIN_COUNT - 1 + _ZERO).any():
        return False
    residuals -= products[:, :, None] * products[:, None, :] / distances[:, None, None]
    return True
