"""Parse dates, months and years in the forms that people write them."""

import calendar
import re
from collections.abc import Collection, Mapping
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgate.core.clock import full_year
from fairgate.core.errors import DataError

Order = Literal["day-first", "month-first"]

_TIME = (
    r"(?i)(?:[T :]|, )(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>z|utc|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?$"
)
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_MONTHS = {
    spelling.lower(): number
    for number, name in enumerate(calendar.month_name[1:], start=1)
    for spelling in (name, name[:3], name[:4])
}
_EITHER_ORDER = re.compile(r"(\d{1,2})([/.\- ]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
# In these patterns, "_" stands for any separator.
_PATTERNS = [
    re.compile(pattern.replace("_", r"[-/. ,]*"))
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d{1,2})(?:[-/.](?P<d>\d{1,2}))?",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)?",
        r"(?:fy ?)?(?P<y>\d{4}|[5-9]\d)",
        r"(?P<m>\d{1,2})[-/](?P<y>\d{4})",
        r"(?P<d>\d{1,2})(?:st|nd|rd|th)?_(?P<m>[a-z]+)_(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]+)_(?:(?P<d>\d{1,2})(?:st|nd|rd|th)?[-/. ,]+)?(?P<y>\d{4})",
        r"(?P<y>\d{4})_(?P<m>[a-z]+)(?:_(?P<d>\d{1,2}))?",
    )
]


class Dates(NamedTuple):
    """A parsed column of dates, with one entry for each row."""

    days: NDArray[np.datetime64]
    """The first day of a month or year that was given alone. NaT where blank or unreadable."""
    whole_year: NDArray[np.bool_]
    unreadable: NDArray[np.bool_]
    whole_month: NDArray[np.bool_]
    needs_zone: bool = False
    """Whether any value is a time in UTC, whose local day is unknown."""


class AmbiguousDatesError(DataError):
    """A file's dates can be read day-first or month-first, and it does not show which is meant."""


def find_date_order(columns: Mapping[str, pd.Categorical]) -> Order | None:
    """Infer whether a file's dates are day-first or month-first. Return None if it makes no difference."""
    shown: set[Order] = set()
    open_columns = []
    for name, column in columns.items():
        for text in _without_time(column).unique():
            match = _EITHER_ORDER.fullmatch(text)
            if not match:
                continue
            first, second = int(match[1]), int(match[3])
            if match[2] == "-" and len(match[4]) == 2:
                raise DataError(
                    f"Column '{name}' has dates like 24-01-02, in which the year could be at either end. "
                    "Export four-digit years, or set `date_order` if the year comes last."
                )
            if min(first, second) <= 12 < max(first, second) <= 31:
                shown.add("day-first" if first > 12 else "month-first")
            if first != second:
                open_columns.append(name)
    if len(shown) == 1 or not open_columns:
        return next(iter(shown), None)
    trouble = "shows both orders" if shown else "does not show which comes first"
    raise (DataError if shown else AmbiguousDatesError)(
        f"Column '{open_columns[0]}' has dates like 01/02/2024, and the file {trouble}. "
        "Set `date_order` to day-first or month-first."
    )


def to_dates(
    column: pd.Categorical, order: Order | None = None, missing: Collection[str] = (), zone: str | None = None
) -> Dates:
    """Parse a column of dates, months or years. Each distinct text is parsed once.

    A date under `missing` is a blank at any time of day and, if listed as YYYY-MM-DD, in any spelling.
    A timestamp with an offset gives its day in `zone`, or else the day as it is written.
    """
    positions, texts = pd.factorize(_without_time(column))
    parsed = [_parse(text.lower(), order) for text in texts]
    days = np.array([*(day for day, _ in parsed), None], dtype="datetime64[D]")
    spans = np.array([*(span for _, span in parsed), "day"])
    whole_year, whole_month = spans == "year", spans == "month"
    listed = [re.sub(_TIME, "", code).lower() for code in missing]
    blank = np.array([*(text.lower() in listed for text in texts), True])
    blank |= np.isin(days.astype(str), listed) & ~whole_year & ~np.isnat(days)
    usable = (days >= np.datetime64("1900-01-01")) & (days <= np.datetime64("2100-12-31")) & ~blank
    days[~usable] = np.datetime64("NaT", "D")
    places = np.append(positions, -1)
    days, needs_zone = _in_zone(days[places], column.categories, zone)
    rows = places[column.codes]
    return Dates(
        days=days[column.codes].astype("datetime64[s]"),
        whole_year=(whole_year & usable)[rows],
        unreadable=(~usable & ~blank)[rows],
        whole_month=(whole_month & usable)[rows],
        needs_zone=needs_zone,
    )


def check_zone_is_known(name: str, dates: Dates) -> None:
    """Raise if a column has times in UTC and the config gives no time zone."""
    if dates.needs_zone:
        raise DataError(
            f"Column '{name}' has times in UTC, which can fall on another day or year where you are. Set "
            "`data.timezone` (`audit.timezone` in an audit's own config) to a zone such as America/Chicago, "
            "or to UTC."
        )


def _in_zone(
    days: NDArray[np.datetime64], texts: pd.Index, zone: str | None
) -> tuple[NDArray[np.datetime64], bool]:
    """Convert timestamps with an offset to days in `zone`. Also return whether a zone is needed but not set.

    Without a zone, a non-zero offset is taken as local time, and midnight UTC as a plain date.
    """
    times = pc.extract_regex(pa.array(texts.to_numpy(object), pa.string()), _TIME)
    is_zoned = np.asarray(pc.not_equal(pc.struct_field(times, "zone"), "").fill_null(False))
    zoned = np.flatnonzero(is_zoned & ~np.isnat(days[: len(texts)]))
    if not len(zoned):
        return days, False
    times = times.take(zoned)
    hour, minute, hours, minutes = (
        pc.utf8_lpad(times.field(name), 1, "0").cast(pa.int64()).to_numpy()
        for name in ("hour", "minute", "hours", "minutes")
    )
    half, sign = (np.asarray(pc.utf8_lower(times.field(name))) for name in ("half", "sign"))
    clock = 60 * np.where(half == "", hour, hour % 12 + 12 * (half == "p")) + minute
    offset = (60 * hours + minutes) * np.where(sign == "-", -1, 1)
    if zone is None:
        return days, bool(np.any((offset == 0) & (clock != 0)))
    instants = pd.DatetimeIndex(days[zoned] + (clock - offset).astype("timedelta64[m]"), tz="UTC")
    days[zoned] = instants.tz_convert(zone).tz_localize(None).to_numpy("datetime64[D]")
    return days, False


def years_of(dates: Dates, year_starts: int) -> NDArray[np.float64]:
    """Return each date's fiscal year, or NaN. A year that does not start in January is named by its end."""
    index = pd.DatetimeIndex(dates.days)
    later = (index.month >= year_starts) & (year_starts > 1) & ~dates.whole_year
    return np.asarray(index.year.to_numpy(float) + later)


def _without_time(column: pd.Categorical) -> pd.Index:
    return column.categories.str.replace(_TIME, "", regex=True).str.replace(_WEEKDAY, "", regex=True)


def _parse(text: str, order: Order | None) -> tuple[date | None, Literal["day", "month", "year"]]:
    """Return the date, or None, and whether the text names a day, a month or a year."""
    if match := _EITHER_ORDER.fullmatch(text):
        day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
        parts = {"y": match[4], "m": month, "d": day}
    else:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)
        if not found:
            return None, "day"
        parts = found.groupdict()
    month = parts.get("m") or "1"
    year = full_year(int(parts["y"])) if len(parts["y"]) == 2 else int(parts["y"])
    try:
        parsed = date(year, _MONTHS.get(month) or int(month), int(parts.get("d") or 1))
    except ValueError:
        return None, "day"
    return parsed, "day" if parts.get("d") else "month" if "m" in parts else "year"
