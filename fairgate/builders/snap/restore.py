"""Undo an audit's corrections: move each amount that it cites until the formula gives the benefit paid.

The method is that of Better Government Lab and PolicyEngine.
"""

import numpy as np
import pandas as pd

from fairgate.builders.snap.formula import Amounts, Households, Mask

_SLOTS = (1, 2, 3)
COLUMNS = ("RAWBEN", *(f"{name}{slot}" for slot in _SLOTS for name in ("ELEMENT", "NATURE")))

ELEMENTS = {
    "earned": (311, 312, 314),
    "unearned": (*range(331, 337), *range(342, 347), 350),
    "rent": (363,),
    "utilities": (364,),
    "medical": (365,),
    "dependent_care": (323,),
    "child_support": (366,),
}
"""The codes under which a finding cites each amount."""

_INCOMES = ("earned", "unearned")
_SIZE_ELEMENTS = (150, 151)
_WRONGLY_INCLUDED = (7,)
_WRONGLY_LEFT_OUT = (6, 12, 13, 14, 15, 16)
_SEARCH_BITS = 14
_ROUNDING = 1
"""Agencies round at other steps of the formula, so a benefit within a dollar is a match."""


def has_finding(cases: pd.DataFrame) -> Mask:
    return cases[[f"ELEMENT{slot}" for slot in _SLOTS]].gt(0).any(axis=1).to_numpy()


def restore(households: Households, cases: pd.DataFrame) -> Households:
    """Return the households' values from before the audit. A household without a finding is unchanged."""
    paid = cases["RAWBEN"].to_numpy(float)
    for slot in _SLOTS:
        households = _restore_size(households, cases[f"ELEMENT{slot}"], cases[f"NATURE{slot}"])
    for slot in _SLOTS:
        for name, elements in ELEMENTS.items():
            cited = cases[f"ELEMENT{slot}"].isin(elements).to_numpy()
            if not cited.any():
                continue
            rows = cited & (np.abs(households.benefit - paid) > _ROUNDING)
            amounts = getattr(households, name).copy()
            amounts[rows] = _amount_on_file(households.take(rows), name, paid[rows])
            households = households.with_amount(name, amounts)
    return households


def _restore_size(households: Households, elements: pd.Series, natures: pd.Series) -> Households:
    change = natures.isin(_WRONGLY_INCLUDED).astype(int) - natures.isin(_WRONGLY_LEFT_OUT).astype(int)
    change = change.where(elements.isin(_SIZE_ELEMENTS), 0)
    return households.resized(np.maximum(households.size + change.to_numpy(), 1))


def _amount_on_file(households: Households, name: str, paid: Amounts) -> Amounts:
    """Return the amount that brings the formula's benefit closest to the benefit paid.

    If several do equally well, prefer zero, and otherwise the one nearest to the audit's figure.
    """
    corrected: Amounts = getattr(households, name)
    at_zero = households.with_amount(name, np.zeros_like(paid)).benefit
    at_most = households.with_amount(name, np.full_like(paid, 2**_SEARCH_BITS - 1)).benefit
    target = np.clip(paid, np.minimum(at_zero, at_most), np.maximum(at_zero, at_most))
    lowest = _first_to_reach(households, name, target)
    one_further = target - 1 if name in _INCOMES else target + 1
    highest = np.maximum(_first_to_reach(households, name, one_further) - 1, lowest)
    helps = np.abs(target - paid) < np.abs(households.benefit - paid)
    moved = np.where(np.abs(at_zero - target) <= _ROUNDING, 0, np.clip(corrected, lowest, highest))
    return np.where(helps, moved, corrected)


def _first_to_reach(households: Households, name: str, target: Amounts) -> Amounts:
    """Find by bisection the least amount at which the benefit has fallen, or risen, to the target."""
    direction = -1 if name in _INCOMES else 1
    short = np.full_like(target, -1)
    for bit in reversed(range(_SEARCH_BITS)):
        tried = short + 2**bit
        still_short = direction * (households.with_amount(name, tried).benefit - target) < 0
        short = np.where(still_short, tried, short)
    return short + 1
