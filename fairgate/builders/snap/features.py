"""Build household features that do not reveal whether the household's values were restored.

Only cases with errors are restored, so any trace of restoring would leak the label to a model. Every
household, restored or not, is therefore described only as precisely as its benefit determines its values:

- The benefit is the formula's, never the one paid, so the two cannot be compared.
- Amounts are rounded, since a restored amount is a few dollars off where a real one is round.
- Shelter costs count as the deduction that they earn, since further costs do not change the benefit.
- At the maximum or the minimum benefit, amounts are blank, since a whole range of them gives that benefit.
"""

import numpy as np
import pandas as pd

from fairgate.builders.snap import formula, restore
from fairgate.builders.snap.formula import Amounts, Households, Mask

REVISION = 1
COLUMNS = (*formula.COLUMNS, "MN_FIP", "SSI_CAP", "ALLADJ", *restore.COLUMNS)
FEATURES = (
    "household_size",
    "benefit_share",
    "earnings_per_member",
    "other_income_per_member",
    "expenses_per_member",
    "shelter_per_member",
)

_PRORATED = 2
_DOLLAR_STEP = 50
_SHARE_STEP = 0.05
_AT_A_LIMIT = 2
_CLOSE = 5


def build(cases: pd.DataFrame, years: Amounts) -> pd.DataFrame:
    """Build the features, using restored values wherever a case has a finding."""
    households = restore.restore(Households.of(cases, years), cases)
    benefit = np.where(_has_special_formula(cases), np.nan, households.benefit)
    between_limits = (benefit > households.least_benefit + _AT_A_LIMIT) & (
        benefit < households.maximum - _AT_A_LIMIT
    )

    def per_member(amounts: Amounts) -> Amounts:
        return np.where(between_limits, _rounded(amounts, _DOLLAR_STEP) / households.size, np.nan)

    # Only the elderly and disabled can go over the cap, so the excess would reveal age or disability.
    shelter = np.minimum(households.shelter_deduction, cases["SHELCAP"].to_numpy(float))
    return pd.DataFrame(
        {
            "household_size": households.size,
            "benefit_share": _rounded(benefit / households.maximum, _SHARE_STEP),
            "earnings_per_member": per_member(households.earned),
            "other_income_per_member": per_member(households.unearned),
            "expenses_per_member": per_member(households.expenses),
            "shelter_per_member": per_member(shelter),
        }
    )


def notes(cases: pd.DataFrame, years: Amounts) -> list[str]:
    """Describe for a reviewer how many audits could be restored."""
    special = _has_special_formula(cases)
    cited = restore.has_finding(cases) & ~special
    benefit = restore.restore(Households.of(cases, years), cases).benefit
    close = cited & (np.abs(benefit - cases["RAWBEN"].to_numpy(float)) <= _CLOSE)
    if cited.any():
        sentences = [
            f"Household values from before the audit were restored for {cited.sum():,} audits that cite "
            f"a finding. For {close.sum():,} of them the formula then gives the benefit paid within "
            f"${_CLOSE}. The rest may keep values that the audit corrected. No audit was left out for this."
        ]
    else:
        sentences = [
            "No audit cites a finding in ELEMENT1, so household values were taken as they stand. If the "
            "audits corrected them, as in the public files, these results are optimistic."
        ]
    if special.any():
        sentences.append(
            "Audits with a prorated benefit or a special formula (ALLADJ, MN_FIP, SSI_CAP) cannot be "
            "restored. They are kept, with their household amounts blank whatever the outcome."
        )
    return sentences


def _has_special_formula(cases: pd.DataFrame) -> Mask:
    """Return whether each benefit is set by a state's own formula, or prorated for part of a month."""
    return ((cases["MN_FIP"] > 0) | (cases["SSI_CAP"] > 0) | (cases["ALLADJ"] == _PRORATED)).to_numpy()


def _rounded(values: Amounts, step: float) -> Amounts:
    return np.round(np.floor(values / step + 0.5) * step, 2)
