"""The SNAP benefit formula, on the columns of the Quality Control files."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Amounts = NDArray[np.float64]
Mask = NDArray[np.bool_]

COLUMNS = (
    *("FSUSIZE", "BENMAX", "MINIMUM_BEN", "SHELCAP", "FSSTDDED", "FSNELDER", "FSNDIS"),
    *("FSEARN", "FSUNEARN", "RENT", "UTIL", "FSMEDDED", "FSDEPDED", "FSCSDED", "HOMELESS_DED"),
)

# The maximum for one to eight people, as a share of that for four, and what each further person adds.
_SCALE = np.array([0.3, 0.55, 0.7875, 1, 1.1875, 1.425, 1.575, 1.8])
_FURTHER_PERSON = 0.225
_LAST_YEAR_OF_TEN_DOLLARS = 2008


@dataclass(frozen=True, repr=False)
class Households:
    """The formula's inputs, in dollars a month, with one entry for each household."""

    size: Amounts
    maximum: Amounts
    minimum: Amounts
    """The least that a household of one or two is paid."""
    shelter_cap: Amounts
    """Infinite where a member is elderly or disabled."""
    standard: Amounts
    earned: Amounts
    unearned: Amounts
    rent: Amounts
    utilities: Amounts
    medical: Amounts
    dependent_care: Amounts
    child_support: Amounts
    homeless: Amounts

    @classmethod
    def of(cls, cases: pd.DataFrame, years: Amounts) -> Self:
        """Read the files' columns. A blank deduction is zero, and other blanks make the benefit unknown."""

        def given(name: str) -> Amounts:
            return cases[name].to_numpy(float)

        def given_or(name: str, older: str) -> Amounts:
            """Files as old as fiscal 2003 lack a column. A config may list one that stands in for it."""
            return cases[name].fillna(cases.get(older, np.nan)).to_numpy(float)

        def deduction(name: str) -> Amounts:
            return np.nan_to_num(given(name))

        size = np.where(given("FSUSIZE") >= 1, given("FSUSIZE"), np.nan)
        maximum = np.where(given("BENMAX") > 0, given("BENMAX"), np.nan)
        # Older files lack the minimum. It was $10, and has since been 8% of one person's maximum.
        for_one = maximum * _SCALE[0] / _scale(size)
        by_law = np.where(years <= _LAST_YEAR_OF_TEN_DOLLARS, 10, np.round(0.08 * for_one))
        uncapped = (given("FSNELDER") > 0) | (given_or("FSNDIS", "FSDIS") > 0)
        return cls(
            size=size,
            maximum=maximum,
            minimum=np.where(given("MINIMUM_BEN") > 0, given("MINIMUM_BEN"), by_law),
            shelter_cap=np.where(uncapped, np.inf, given("SHELCAP")),
            standard=given("FSSTDDED"),
            earned=given("FSEARN"),
            unearned=given("FSUNEARN"),
            rent=deduction("RENT"),
            utilities=deduction("UTIL"),
            medical=deduction("FSMEDDED"),
            dependent_care=deduction("FSDEPDED"),
            child_support=np.nan_to_num(given_or("FSCSDED", "FSCSEXP")),
            homeless=deduction("HOMELESS_DED"),
        )

    def take(self, rows: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def with_amount(self, name: str, amounts: Amounts) -> Self:
        return replace(self, **{name: amounts})

    def resized(self, size: Amounts) -> Self:
        """Return the households with new sizes, and the maximum benefit for those sizes."""
        return replace(self, size=size, maximum=np.round(self.maximum * _scale(size) / _scale(self.size)))

    @property
    def expenses(self) -> Amounts:
        """The deductions that a household claims, other than for shelter."""
        return self.medical + self.dependent_care + self.child_support

    @property
    def adjusted_income(self) -> Amounts:
        deductions = np.floor(self.earned / 5) + self.standard + self.expenses
        return np.maximum(self.earned + self.unearned - deductions, 0)

    @property
    def shelter_deduction(self) -> Amounts:
        excess = np.maximum(self.rent + self.utilities - self.adjusted_income / 2, 0)
        return np.minimum(excess, self.shelter_cap)

    @property
    def least_benefit(self) -> Amounts:
        return np.where(self.size <= 2, self.minimum, 0)

    @property
    def benefit(self) -> Amounts:
        net_income = np.maximum(self.adjusted_income - self.shelter_deduction - self.homeless, 0)
        return np.maximum(self.maximum - np.round(0.3 * net_income), self.least_benefit)


def _scale(size: Amounts) -> Amounts:
    listed = np.interp(size, np.arange(1, len(_SCALE) + 1), _SCALE)
    return np.asarray(listed + _FURTHER_PERSON * np.maximum(size - len(_SCALE), 0))
