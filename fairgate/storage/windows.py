"""The stored results of monitoring, one window for each monitored file. They include no single case."""

import math
from datetime import date, datetime
from functools import reduce
from typing import Literal

import sqlalchemy as sa
from pydantic import ValidationError

from fairgate.core.records import Record
from fairgate.storage.database import Database, Documents, DocumentTransaction
from fairgate.storage.files import StoredFile

_SUMMARY = "all"


class Range(Record):
    """A 95% confidence interval. `high` is None if it is unbounded."""

    low: float
    high: float | None
    limits: tuple[float, float] | None = None
    """The policy's limits at the time."""

    @classmethod
    def between(cls, low: float, high: float, limits: tuple[float, float] | None = None) -> "Range":
        return cls(
            low=low if math.isfinite(low) else 0, high=high if math.isfinite(high) else None, limits=limits
        )


class Window(Record):
    """The figures from one run of monitoring."""

    key: str
    """Identifies the file and the model, so that monitoring them again does not count twice."""
    label: str
    """The window's name on pages."""
    version: int | None
    """The model version, or None if only drift was measured."""
    at: datetime
    """When it was measured."""
    first_day: date | None
    """The first day of its cases, if they have dates."""
    last_day: date | None
    """The last day of its cases."""
    cases: int
    """The number of cases."""
    drifted: int
    """The number of columns that have drifted."""
    flag_rates: dict[str, float] = {}
    """The share of cases flagged, by class."""
    expected_recall: dict[str, float] = {}
    """The recall that the model's probabilities predict, by class."""
    realised_recall: dict[str, float] = {}
    """The recall on audited cases, by class."""
    audits: int = 0
    """The number of audited cases."""
    ratios: dict[str, float] = {}
    """Selection ratios of whole groups, by subject."""
    flag_rate_ranges: dict[str, Range] = {}
    """The confidence intervals of `flag_rates`."""
    recall_ranges: dict[str, Range] = {}
    """The confidence intervals of `realised_recall`."""
    ratio_ranges: dict[str, Range] = {}
    """The confidence intervals of `ratios`."""
    outside_limits: dict[str, str] = {}
    """An explanation for each figure that is outside its limits but raised no alert."""
    against: str | None = None
    """A description of the reference data."""
    period: str | None = None
    """The period, such as "2024-03". The days and figures cover all of its files so far."""
    files: int = 1
    """The number of files in the period so far."""
    is_whole: bool = True
    """False while some offices' files have not come, so that the figures cover only part of the caseload."""
    report: StoredFile
    evidently: StoredFile
    audits_report: StoredFile | None = None

    @property
    def series(self) -> tuple[int | None, object]:
        """Identifies a version and period. The latest window in a series has the current figures."""
        return self.version, self.period or (self.first_day, self.last_day or self.key)

    @property
    def place(self) -> tuple[date, datetime]:
        """A sort key that orders windows by period, and then by when they were measured."""
        return self.last_day or self.at.date(), self.at


class WindowSummary(Record):
    """A cached summary of all windows, so that pages and alerts need not load them."""

    format: Literal[1] = 1
    windows: int = 0
    latest: dict[int, tuple[date, datetime, str]] = {}
    """By version, the sort key and the key of its last window. Version 0 means no model."""
    last_run: datetime | None = None
    last_run_with_model: datetime | None = None

    def adding(self, window: Window) -> "WindowSummary":
        version, own = window.version or 0, (*window.place, window.key)
        changes: dict[str, object] = {
            "latest": self.latest | {version: max(own, self.latest.get(version, own))},
            "windows": self.windows + 1,
            "last_run": max(window.at, self.last_run or window.at),
        }
        if window.version:
            changes["last_run_with_model"] = max(window.at, self.last_run_with_model or window.at)
        return self.model_copy(update=changes)


class _WindowTransaction(DocumentTransaction[Window]):
    """Updates the summary as windows are written, or deletes it so that it is rebuilt."""

    def put(self, key: str, record: Window) -> None:
        summary, earlier = self.stored_summary(), self.get(key)
        super().put(key, record)
        if summary and earlier is None:
            self._summaries.put(_SUMMARY, summary.adding(record))
        elif summary and earlier and (earlier.version, earlier.place) == (record.version, record.place):
            self._summaries.put(_SUMMARY, summary)

    def remove(self, key: str) -> None:
        super().remove(key)
        self._summaries.remove(_SUMMARY)

    def stored_summary(self) -> WindowSummary | None:
        """Return the cached summary, or None if it is unreadable or out of date."""
        try:
            summary = self._summaries.get(_SUMMARY) or WindowSummary()
        except ValidationError:
            return None
        return summary if summary.windows == self.count() else None

    def true_summary(self) -> WindowSummary:
        windows = map(Window.model_validate_json, self.bodies())
        return reduce(WindowSummary.adding, windows, WindowSummary())

    def summarise(self) -> WindowSummary:
        summary = self.true_summary()
        self._summaries.put(_SUMMARY, summary)
        return summary

    @property
    def _summaries(self) -> DocumentTransaction[WindowSummary]:
        return DocumentTransaction(self.connection, self.programme, "window_summary", WindowSummary)


class Windows(Documents[Window]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "window", Window)

    def _transaction(self, connection: sa.Connection) -> _WindowTransaction:
        return _WindowTransaction(connection, self.database.programme, self.kind, self.model)

    def summary(self) -> WindowSummary:
        with self.database.read() as connection:
            summary = self._transaction(connection).stored_summary()
        return summary or self.summarise()

    def summarise(self) -> WindowSummary:
        """Rebuild the summary."""
        with self.database.write() as connection:
            return self._transaction(connection).summarise()

    def summary_is_right(self) -> bool:
        """Return whether the cached summary, if there is one, matches the windows."""
        with self.database.read() as connection:
            transaction = self._transaction(connection)
            summary = transaction.stored_summary()
            # A window that comes in between the reads changes the stored summary too.
            return summary in (None, transaction.true_summary()) or summary != transaction.stored_summary()

    def latest(self, version: int | None) -> Window | None:
        """Return a version's last window, in the order of `in_order`."""
        place = self.summary().latest.get(version or 0)
        return self.get(place[2]) if place else None

    def in_order(self) -> list[Window]:
        return sorted(self.all(), key=lambda window: window.place)
