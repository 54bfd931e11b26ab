"""The signs of a broken feature, counted in the same way in a reference and in a file."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import unpadded_key
from fairgate.core.records import Record
from fairgate.fairness.distributions import effective_size
from fairgate.fairness.intervals import Floats

Symptom = Literal["blank", "unknown", "lost_zeros", "commonest", "high", "low"]

UNIT_FACTOR = 4
"""The nearest two units of one quantity are weeks and months, 4.3 apart."""


class Share(Record):
    """How many of the cases that could have a symptom have it."""

    share: float
    cases: float
    """With weights, the effective number."""


@dataclass(frozen=True, repr=False)
class Column:
    """One feature, with the rows that show each symptom."""

    values: Floats
    """Numbers, or a number for each code. NaN is blank."""
    marks: dict[Symptom, Floats]
    """1 or 0 for each row, and NaN where the symptom cannot apply."""

    @classmethod
    def of_numbers(cls, values: Floats, typical_size: float | None) -> "Column":
        """Zero is the same in every unit, so only other values can be `high` or `low`."""
        marks: dict[Symptom, Floats] = {"blank": np.isnan(values).astype(float)}
        if typical_size:
            sizes = np.abs(values)
            marks["high"] = np.where(sizes > 0, sizes > typical_size * UNIT_FACTOR, np.nan)
            marks["low"] = np.where(sizes > 0, sizes < typical_size / UNIT_FACTOR, np.nan)
        return cls(values, marks)

    @classmethod
    def of_codes(cls, column: pd.Series, levels: tuple[str, ...]) -> "Column":
        """`levels` are the codes that the model knows."""
        codes = column.cat.categories.astype("str").str.lower()
        known = pd.Index(levels, dtype="str").str.lower()
        unknown = ~codes.map(unpadded_key).isin(known.map(unpadded_key))
        lost_zeros = ~codes.isin(known) & codes.str.lstrip("0").isin(known.str.lstrip("0"))

        def by_row(by_code: NDArray[np.bool_] | NDArray[np.intp]) -> Floats:
            # pandas numbers a blank -1, which picks the last entry.
            return np.append(by_code, np.nan).take(column.cat.codes.to_numpy())

        values = by_row(pd.factorize(codes)[0])
        blank = np.isnan(values).astype(float)
        return cls(values, {"blank": blank, "unknown": by_row(unknown), "lost_zeros": by_row(lost_zeros)})

    def take(self, rows: NDArray[np.intp]) -> "Column":
        return Column(self.values[rows], {symptom: marks[rows] for symptom, marks in self.marks.items()})

    def unmarked(self) -> "Column":
        return Column(self.values, {})

    def shares(self, weights: Floats) -> dict[Symptom, Share]:
        """The share of each symptom that some row could have."""
        marks = self.marks.copy()
        filled = ~np.isnan(self.values)
        if filled.any():
            distinct, places = np.unique(self.values[filled], return_inverse=True)
            commonest = distinct[np.bincount(places, weights[filled]).argmax()]
            marks["commonest"] = np.where(filled, self.values == commonest, np.nan)
        shares = {}
        for symptom, marked in marks.items():
            applies = ~np.isnan(marked)
            if applies.any():
                own = weights[applies]
                # Not `@`, whose threads cost more than a sum of this size does.
                share = float((marked[applies] * own).sum() / own.sum())
                shares[symptom] = Share(share=round(share, 6), cases=round(effective_size(own), 1))
        return shares
