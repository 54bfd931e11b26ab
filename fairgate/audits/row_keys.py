"""Choose claimants' rows by id, year or age, in a stored file or in one on its way in."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.core.years import year_span
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.storage.data_events import Held
from fairgate.storage.snapshot import Snapshot


@dataclass(frozen=True, repr=False)
class HeldCases:
    """What some legal holds cover."""

    ids: Collection[str]
    """Without leading zeros, so that a hold covers every spelling."""
    years: Collection[int]

    @classmethod
    def of(cls, snapshot: Snapshot, holds: Iterable[Held]) -> "HeldCases":
        ids: list[str] = []
        years: list[int] = []
        for hold in holds:
            ids += json.loads(snapshot.files.get(hold.ids)) if hold.ids else []
            years += hold.years
        return cls(set(without_zeros(pd.Series(ids, dtype="str"))), years)

    def named(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """The rows with one of the ids or years."""
        chosen = years_of(rows).isin(self.years).to_numpy()
        return chosen | without_zeros(ids_of(rows)).isin(self.ids).to_numpy() if self.ids else chosen

    def protected(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Those named, and any row of unknown year, which could be of a year under hold."""
        return self.named(rows) | years_of(rows).isna().to_numpy() if self.years else self.named(rows)


def ids_of(rows: pd.DataFrame) -> pd.Series:
    return rows[ID].astype("str") if ID in rows else pd.Series(None, rows.index, dtype="str")


def years_of(rows: pd.DataFrame) -> pd.Series:
    return rows[YEAR] if YEAR in rows else pd.Series(np.nan, rows.index)


def days_of(rows: pd.DataFrame, year_starts: int) -> pd.Series:
    """The day from which each row's age counts: its period, or else its year's last day, or else NaT."""
    years = years_of(rows)
    last_days = {year: _last_day(int(year), year_starts) for year in years.dropna().unique()}
    days = pd.to_datetime(years.map(last_days)).astype("datetime64[s]")
    return rows[PERIOD].astype("datetime64[s]").fillna(days) if PERIOD in rows else days


def _last_day(year: int, year_starts: int) -> pd.Timestamp:
    _, day_after = year_span(min(year, date.max.year - 1), year_starts)
    return pd.Timestamp(day_after) - pd.Timedelta(days=1).as_unit("s")
