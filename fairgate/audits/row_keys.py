"""Choose claimants' rows by id, person, year or age, in a stored file or in one on its way in."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.core.years import year_span
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.storage.events import HoldPlaced
from fairgate.storage.workspace import Snapshot


@dataclass(frozen=True, repr=False)
class HeldCases:
    """What some legal holds cover."""

    ids: Collection[str]
    """Without leading zeros, so that a hold covers every spelling."""
    people: Collection[str]
    """The same."""
    years: Collection[int]
    cases_of_people: Collection[str] = ()
    """Those people's cases, as `dated_ids` gives them, for rows that name no person."""

    @classmethod
    def of(cls, snapshot: Snapshot, holds: Iterable[HoldPlaced]) -> "HeldCases":
        ids: list[str] = []
        people: list[str] = []
        years: list[int] = []
        for hold in holds:
            ids += json.loads(snapshot.files.get(hold.ids)) if hold.ids else []
            people += json.loads(snapshot.files.get(hold.people_ids)) if hold.people_ids else []
            years += hold.years
        held_ids, held_people = (set(without_zeros(pd.Series(each, dtype="str"))) for each in (ids, people))
        return cls(held_ids, held_people, years)

    def named(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row has one of the ids, people or years."""
        chosen = years_of(rows).isin(self.years)
        if self.ids:
            chosen |= without_zeros(ids_of(rows)).isin(self.ids)
        if self.people:
            people = people_as_spelt(rows)
            chosen |= without_zeros(people).isin(self.people)
            chosen |= people.isna() & without_zeros(dated_ids(rows)).isin(self.cases_of_people)
        return chosen.to_numpy()

    def protected(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Those named, and any row of unknown year, which could be of a year under hold."""
        return self.named(rows) | years_of(rows).isna().to_numpy() if self.years else self.named(rows)


def ids_of(rows: pd.DataFrame) -> pd.Series:
    return rows[ID].astype("str") if ID in rows else pd.Series(None, rows.index, dtype="str")


def people_as_spelt(rows: pd.DataFrame) -> pd.Series:
    """Return each row's person with any leading zeros, which an erasure may need to tell two apart."""
    return rows[PERSON].astype("str") if PERSON in rows else pd.Series(None, rows.index, dtype="str")


def dated_ids(rows: pd.DataFrame) -> pd.Series:
    """Return each row's year and id as one text. In another year, the same id may be someone else's."""
    years = years_of(rows).astype("Int64").astype("str").fillna("")
    return years + "|" + ids_of(rows)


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
