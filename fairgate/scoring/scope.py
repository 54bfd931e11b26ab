"""A file's scope: the days, the place and the cases that it covers. A scope stores no id."""

import base64
import zlib
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Annotated, Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from fairgate.core.clock import year_span
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats
from fairgate.intake.read import PERIOD, YEAR

SKETCH = 1024
_LONGEST_MONTH = timedelta(35)


def _unpack(stored: str | Floats) -> Floats:
    return np.frombuffer(zlib.decompress(base64.b64decode(stored))) if isinstance(stored, str) else stored


def _pack(numbers: Floats) -> str:
    return base64.b64encode(zlib.compress(np.asarray(numbers, float).tobytes(), 1)).decode()


Array = Annotated[Floats, PlainValidator(_unpack), PlainSerializer(_pack)]
"""An array of counts that is compressed when it is stored, as most of them are zeros."""
Key = TypeVar("Key")
Sum = TypeVar("Sum")


def add_up(tables: Iterable[Mapping[Key, Sum]]) -> dict[Key, Sum]:
    """Add up the values that have the same key."""
    totals: dict[Key, Any] = {}
    for table in tables:
        for key, value in table.items():
            totals[key] = totals[key] + value if key in totals else value
    return totals


def sketch(hashes: NDArray[np.uint64], weights: Floats | float = 1.0) -> Floats:
    """Return a count sketch: each hash adds its weight to one of 1,024 sums, or subtracts it.

    The dot product of two sketches estimates how many pairs of their rows have the same hash (Alon, Matias
    and Szegedy). Sketches can be added up.
    """
    slots = (hashes % np.uint64(2 * SKETCH)).astype(np.intp)
    return np.bincount(slots // 2, (slots % 2 * 2 - 1) * weights, SKETCH).astype(float)


def count_days(cases: pd.DataFrame, year_starts: int) -> dict[date, int]:
    """Count the cases of each day. A case that has only a year is counted in each of its months."""
    days, counts = np.unique(cases[PERIOD].dropna().to_numpy("datetime64[D]"), return_counts=True)
    if len(days):
        return dict(zip(days.tolist(), counts.tolist(), strict=True))
    return {
        month.date(): int(count)
        for year, count in cases[YEAR].value_counts().items()
        for month in pd.date_range(year_span(int(float(str(year))), year_starts)[0], periods=12, freq="MS")
    }


class Span(Record):
    """A range of days that includes both ends."""

    first_day: date
    last_day: date

    @classmethod
    def of_days(cls, days: Mapping[date, int]) -> "Span | None":
        """Return the span of some cases, ignoring a few outlying dates, which are probably mistyped."""
        if not days:
            return None
        numbers, counts = np.array([day.toordinal() for day in days]), list(days.values())
        low, high = np.quantile(numbers, [0.01, 0.99], weights=counts, method="inverted_cdf")
        margin = max(7, (high - low) / 10)
        kept = sorted(day for day in days if low - margin <= day.toordinal() <= high + margin)
        whole_months = all(day.day == 1 for day in kept)
        last_day = (pd.Timestamp(kept[-1]) + pd.offsets.MonthEnd()).date() if whole_months else kept[-1]
        return cls(first_day=kept[0], last_day=last_day)

    @classmethod
    def of_year(cls, year: int, year_starts: int) -> "Span":
        first_day, day_after = year_span(year, year_starts)
        return cls(first_day=first_day, last_day=day_after - timedelta(1))

    @property
    def month(self) -> str | None:
        """The month of the middle day, such as "2024-03", or None if the span is over five weeks."""
        length = self.last_day - self.first_day
        return f"{self.first_day + length / 2:%Y-%m}" if length <= _LONGEST_MONTH else None

    @property
    def period(self) -> str:
        """The name of the month or months. Files with the same period are added together."""
        return self.month or f"{self.first_day:%Y-%m} to {self.last_day:%Y-%m}"

    def overlaps(self, other: "Span") -> bool:
        return self.first_day <= other.last_day and other.first_day <= self.last_day


class Scope(Record):
    span: Span | None
    place: str
    """The office or other place that nearly all of its cases are from. Empty if there is none."""
    ids: Array
    """A sketch of the cases' ids."""

    def replaces(self, earlier: "Scope") -> bool:
        """Return whether this file has most of an earlier file's cases, as a corrected file does."""
        if self.place and earlier.place and self.place != earlier.place:
            return False
        if earlier.span and not (self.span and self.span.overlaps(earlier.span)):
            return False
        shared, theirs = self.ids @ earlier.ids, earlier.ids @ earlier.ids
        standard_error = np.sqrt(theirs * (self.ids @ self.ids) / SKETCH)
        return bool(shared > max(theirs / 2, 4 * standard_error))
