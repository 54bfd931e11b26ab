"""Convert a user's expectation and the rows that it tests to the same types.

Great Expectations compares by type: the number 3 never equals the code "3", and a date cannot bound a
timestamp.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd

from fairgate.config.codes import CodeLookup, clean_code
from fairgate.expectations.usage import Usage, condition_usages, iso_day, query_of, tested_usages
from fairgate.intake.arrow import to_arrow
from fairgate.intake.codes import as_codes
from fairgate.intake.dates import find_date_order, to_dates
from fairgate.intake.numbers import to_numbers
from fairgate.intake.read import ROW

_EPOCH, _DAY = pd.Timestamp("1970-01-01"), pd.Timedelta(days=1)


def comparable(expectation: gxe.Expectation, frame: pd.DataFrame) -> tuple[gxe.Expectation, pd.DataFrame]:
    """Return the expectation without its row condition, and the rows that meet the condition.

    The tested columns and the expectation's values become plain numbers or text. Dates become days since
    1970.
    """
    changes: dict[str, Any] = {}
    if query := query_of(expectation):
        frame = frame.loc[_for_query(frame, condition_usages(expectation)).query(query).index]
        changes = {"row_condition": None, "condition_parser": None}
    usages = tested_usages(expectation)
    if not usages:
        return expectation.copy(update=changes), frame
    columns = {usage.column: frame[usage.column] for usage in usages}
    if usages[0].ordered:
        bounds = {key: getattr(expectation, key, None) for key in ("min_value", "max_value")}
        changes |= {key: _days(bound) for key, bound in bounds.items() if iso_day(bound)}
        beyond = np.inf if bounds["min_value"] is None else -np.inf
        columns = {usage.column: _magnitudes(frame[usage.column], usage, beyond) for usage in usages}
    elif usages[0].values:
        listed = []
        for usage in usages:
            column = frame[usage.column]
            listed.append([_as_listed(value, column) for value in usage.values])
            columns[usage.column] = column if _holds_numbers(column) else _respelled(column, listed[-1])
        is_pair = len(usages) > 1
        changes |= (
            {"value_pairs_set": list(zip(*listed, strict=True))} if is_pair else {"value_set": listed[0]}
        )
    else:
        is_mixed = len({column.dtype.kind for column in columns.values()}) > 1
        columns = {
            name: _texts(each) if is_mixed or _holds_codes(each) else each for name, each in columns.items()
        }
    return expectation.copy(update=changes), pd.DataFrame({ROW: frame[ROW], **columns})


def _for_query(frame: pd.DataFrame, usages: Sequence[Usage]) -> pd.DataFrame:
    """Return the columns of a row condition, each in the type that the condition compares it with."""
    columns = {}
    for name in dict.fromkeys(usage.column for usage in usages):
        own = [usage for usage in usages if usage.column == name]
        values = [value for usage in own for value in usage.values]
        column = frame[name]
        if any(usage.of_dates for usage in own):
            column = _dates(column)
        if column.dtype.kind == "M":
            as_it_is = not values or any(usage.date_parts for usage in own)
            columns[name] = column if as_it_is else _respelled(column, values)
        elif any(usage.of_numbers for usage in own):
            columns[name] = _numbers(column, unreadable=np.nan)
        elif _holds_numbers(column) and not any(isinstance(value, str) for value in values):
            columns[name] = column
        else:
            columns[name] = _respelled(column, values)
    return pd.DataFrame(columns, index=frame.index)


def _respelled(column: pd.Series, values: Sequence[Any]) -> pd.Series:
    """Return a column as text, with each code that matches one of `values` replaced by that value."""
    lookup = CodeLookup({_code(value): value for value in values})
    codes = as_codes(column).cat
    spellings = [code if (value := lookup.get(code)) is None else value for code in codes.categories]
    respelled = pd.Series(np.array([*spellings, None], dtype=object)[codes.codes], index=column.index)
    return respelled.astype("str") if all(isinstance(value, str) for value in values) else respelled


def _code(value: object) -> str:
    return clean_code(str(value)).removesuffix("T00:00:00").removesuffix(" 00:00:00")


def _as_listed(value: object, column: pd.Series) -> object:
    if not _holds_numbers(column):
        return _code(value)
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _magnitudes(column: pd.Series, usage: Usage, beyond: float) -> pd.Series:
    """Return a column as numbers. An unreadable value becomes `beyond`, which fails the bounds."""
    if usage.of_dates or column.dtype.kind == "M":
        if usage.values and not usage.of_dates:
            raise TypeError("Dates cannot be compared with numbers.")
        days = (_dates(column) - _EPOCH) / _DAY
        return days.mask(days.isna() & column.notna(), beyond)
    return _numbers(column, unreadable=beyond)


def _days(bound: Any) -> float:
    # A bound such as 9999-12-31 would overflow in nanoseconds, so use seconds.
    return float(np.datetime64(pd.Timestamp(bound).tz_localize(None), "s").astype(np.int64)) / 86_400


def _dates(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        return column
    codes = pd.Categorical(as_codes(column))
    return pd.Series(to_dates(codes, find_date_order({str(column.name): codes})).days, index=column.index)


def _numbers(column: pd.Series, *, unreadable: float) -> pd.Series:
    if _holds_numbers(column):
        return column
    numbers, wrong = to_numbers(to_arrow(column))
    return pd.Series(np.where(wrong, unreadable, numbers), index=column.index)


def _texts(column: pd.Series) -> pd.Series:
    return as_codes(column).astype("str")


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "fiu"


def _holds_codes(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)
