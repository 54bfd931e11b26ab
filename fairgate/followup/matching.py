"""Match each row of findings to its case."""

from collections.abc import Collection, Sequence

import pandas as pd

from fairgate.core.errors import DataError
from fairgate.intake.ids import matching_keys, without_zeros
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, name_rows
from fairgate.scoring.flags import CASE_KEY, DAY, KEY, RESULT, RESULT_DAY, RUN

CASE = [ID, YEAR, PERIOD]
"""The columns under which a case's results are stored."""
WHOLE_MONTH = "@whole month"
"""Whether a row of findings gives only a month. Its PERIOD is then the month's first day."""
PRIORITY = "@priority"
"""If a row fits several cases, the highest wins. A case with 0 takes no result, as it was never flagged."""

_NUMBER = "@number"
_GIVEN = " given"
_LONG_NUMBER = r"(\d{15})\d+"
"""Excel keeps the first 15 digits of a number, and turns the rest into zeros."""


def match_cases(
    readings: Sequence[pd.DataFrame], cases: pd.DataFrame, twins: Collection[str] = ()
) -> pd.DataFrame:
    """Return ROW and the RESULT of each row that is about one of the cases, with that case's columns.

    An id may have lost its leading zeros in a spreadsheet, and a period may be left out or give only the
    month or the year. Any other period names its own day alone.

    Args:
        readings: The rows of a file of findings. There are two if its dates could be read in either order.
        cases: The CASE columns. Scored cases also have CASE_KEY, RUN and PRIORITY.
        twins: The numbers whose leading zeros tell cases apart.

    Raises:
        DataError: If a row could be about two cases, or its id may have lost digits.
    """
    cases = cases.dropna(subset=ID).astype({YEAR: float, PERIOD: "datetime64[s]"})
    if PRIORITY not in cases:
        cases = cases[CASE].assign(**{KEY: cases[ID], DAY: cases[PERIOD]}).assign(**{RUN: 0, PRIORITY: 1})
    _check_digits(readings[0].dropna(subset=ID), cases[ID][cases[PRIORITY] > 0])
    pairs = _best_reading([_fitting_pairs(rows, cases, twins) for rows in readings])
    pairs = pairs[pairs[PRIORITY] > 0]
    # A case that was scored without a period has the month of its scoring.
    in_its_month = pairs[YEAR].isna() & _same_month(pairs[PERIOD + _GIVEN], pairs[DAY])
    fit = pairs[PRIORITY] + in_its_month * pairs[PRIORITY].max()
    best = pairs[fit == fit.groupby(pairs[ROW]).transform("max")].sort_values([ROW, RUN])
    best = best.drop_duplicates([ROW, *CASE_KEY, YEAR], keep="last")
    if ambiguous := best.loc[best[ROW].duplicated(), ROW].unique().tolist():
        raise DataError(
            f"{name_rows(ambiguous)}: the id fits more than one case. Give each case's period, or the month "
            "in which it was scored if it had none, and its id with any leading zeros."
        )
    matched: pd.DataFrame = best[[ROW, *RESULT, *cases]]
    return matched.reset_index(drop=True)


def _fitting_pairs(rows: pd.DataFrame, cases: pd.DataFrame, twins: Collection[str]) -> pd.DataFrame:
    """Pair each row with every case that has its id and lies in its period."""
    given, known = (
        each.assign(**{_NUMBER: without_zeros(each[ID])}) for each in (rows.dropna(subset=ID), cases)
    )
    pairs = given.merge(known, on=_NUMBER, suffixes=(_GIVEN, ""))
    day, own_day = pairs[PERIOD + _GIVEN], pairs[PERIOD]
    year, own_year = pairs[YEAR + _GIVEN], pairs[YEAR]
    same_day = (
        day.isna() | own_day.isna() | (day == own_day) | (pairs[WHOLE_MONTH] & _same_month(day, own_day))
    )
    same_id = matching_keys(pairs[ID + _GIVEN], twins) == matching_keys(pairs[ID], twins)
    pairs = pairs[same_id & same_day & (year.isna() | own_year.isna() | (year == own_year))]
    # If a file of cases had the id exactly as given, the row is not about another spelling in that file.
    exact = pairs[ID + _GIVEN] == pairs[ID]
    return pairs[exact | ~exact.groupby([pairs[ROW], pairs[RUN]]).transform("any")]


def _same_month(days: pd.Series, others: pd.Series) -> pd.Series:
    return pd.Series(days.dt.to_period("M") == others.dt.to_period("M"))


def _best_reading(readings: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Choose between day-first and month-first dates by which of them matches more cases."""
    fitted = [set(pairs[[ROW, *CASE_KEY]].astype("str").itertuples(index=False)) for pairs in readings]
    best = [pairs for pairs, own in zip(readings, fitted, strict=True) if all(own >= each for each in fitted)]
    if len({tuple(pairs[RESULT_DAY].dropna().unique()) for pairs in best}) == 1:
        return best[0]
    doubt = "give different days of results" if best else "fit different cases"
    raise DataError(
        f"It has dates like 01/02/2024, which {doubt} when they are read day-first and "
        "month-first. Write them as 2024-02-01, or set `date_order`."
    )


def _check_digits(rows: pd.DataFrame, known: pd.Series) -> None:
    """Refuse long ids that a spreadsheet may have truncated, if another case has the same first digits."""
    ids = without_zeros(rows[ID])
    is_long = ids.str.contains(r"\d{16}")
    # One id with a digit other than 0 after its fifteenth shows that the column kept its digits.
    if not is_long.any() or ids.str.contains(r"\d{15}[1-9]").any():
        return
    known = without_zeros(known)
    lost = known[known.str.contains(r"\d{15}[1-9]")].str.replace(_LONG_NUMBER, r"\1~", regex=True)
    doubtful = is_long & ids.str.replace(_LONG_NUMBER, r"\1~", regex=True).isin(lost)
    if doubtful.any():
        raise DataError(
            f"{name_rows(rows[ROW][doubtful].tolist())}: the id may have lost digits, as a spreadsheet keeps "
            "only 15 of a number, and it could be another case's. Fill in the results on an .xlsx worklist, "
            "which holds ids as text, and send all its rows."
        )
