"""Find the case that each row of findings is about."""

import pandas as pd

from fairgate.core.errors import DataError
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, name_rows

CASE = [ID, YEAR, PERIOD]
"""The columns that tell one case from another."""

_KEY = "@matching key"
_FIT = "@fit"
_GIVEN = " given"


def match_cases(rows: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """The rows that are about one of these cases, with its CASE columns in place of their own.

    An id may have lost its leading zeros in a spreadsheet, and a period may be left out or give only the
    month or the year. A row that could be about two cases is refused.
    """
    cases = cases[CASE].dropna(subset=ID).drop_duplicates().astype({YEAR: float, PERIOD: "datetime64[s]"})
    pairs = _with_key(rows.dropna(subset=ID)).merge(_with_key(cases), on=_KEY, suffixes=(_GIVEN, ""))
    day, own_day = pairs[PERIOD + _GIVEN], pairs[PERIOD]
    year, own_year = pairs[YEAR + _GIVEN], pairs[YEAR]
    same_year = year.isna() | own_year.isna() | (year == own_year)
    same_month = day.isna() | own_day.isna() | (day.dt.to_period("M") == own_day.dt.to_period("M"))
    # A month is read as its first day. Any other day names that day alone, unless the case has only a month.
    other_day = (day.dt.day > 1) & (own_day.dt.day > 1) & (day != own_day)
    pairs[_FIT] = 2 * (pairs[ID + _GIVEN] == pairs[ID]).astype(int) + (day == own_day).astype(int)
    pairs = pairs[same_year & same_month & ~other_day]
    best = pairs[pairs[_FIT] == pairs.groupby(ROW)[_FIT].transform("max")]
    if ambiguous := best.loc[best[ROW].duplicated(), ROW].unique().tolist():
        raise DataError(
            f"{name_rows(ambiguous)}: the id fits more than one case. Give each case's period, and its id "
            "with any leading zeros."
        )
    matched: pd.DataFrame = best[list(rows)]
    return matched.reset_index(drop=True)


def _with_key(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{_KEY: without_zeros(frame[ID])})
