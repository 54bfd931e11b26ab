"""What was measured in each monitored window: counts and rates, never a case."""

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
    """A figure's 95% interval. `high` is None where it has no end."""

    low: float
    high: float | None
    limits: tuple[float, float] | None = None
    """What the policy allowed at the time."""

    @classmethod
    def between(cls, low: float, high: float, limits: tuple[float, float] | None = None) -> "Range":
        return cls(
            low=low if math.isfinite(low) else 0, high=high if math.isfinite(high) else None, limits=limits
        )


class Window(Record):
    key: str
    """Equal for the same file under the same model, so that it does not count twice."""
    label: str
    version: int | None
    at: datetime
    first_day: date | None
    last_day: date | None
    cases: int
    drifted: int
    flag_rates: dict[str, float] = {}
    expected_recall: dict[str, float] = {}
    realised_recall: dict[str, float] = {}
    audits: int = 0
    ratios: dict[str, float] = {}
    """Selection ratios of whole groups, by subject."""
    flag_rate_ranges: dict[str, Range] = {}
    recall_ranges: dict[str, Range] = {}
    ratio_ranges: dict[str, Range] = {}
    """For `flag_rates`, `realised_recall` and `ratios`. Format 1 kept none."""
    outside_limits: dict[str, str] = {}
    """For each of those that is outside the limits without an alert: what it is, and why there is none."""
    against: str | None = None
    """The reference, in words."""
    period: str | None = None
    """Such as "2024-03". The days and figures are those of all the period's files so far, added together."""
    files: int = 1
    report: StoredFile
    evidently: StoredFile
    audits_report: StoredFile | None = None

    @property
    def series(self) -> tuple[int | None, object]:
        """Equal for the windows of one version and period, of which the latest has the figures that count."""
        return self.version, self.period or (self.first_day, self.last_day or self.key)

    @property
    def place(self) -> tuple[date, datetime]:
        """Puts windows in the order of their periods, and then of their runs."""
        return self.last_day or self.at.date(), self.at


class WindowSummary(Record):
    """What a page or an alert needs of all the windows, which are large. It is derived from them."""

    format: Literal[1] = 1
    windows: int = 0
    latest: dict[int, tuple[date, datetime, str]] = {}
    """By version, the place and the key of its last window. 0 stands for no model."""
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
    """Keeps the summary in step with the windows, or drops it."""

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
        """None if it is damaged, is another format's, or has missed a window that an older Fairgate added."""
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
        """Make the summary afresh."""
        with self.database.write() as connection:
            return self._transaction(connection).summarise()

    def summary_is_right(self) -> bool:
        """Whether the summary in use, if there is one, is what the windows add up to."""
        with self.database.read() as connection:
            transaction = self._transaction(connection)
            summary = transaction.stored_summary()
            # A window that comes in between the reads changes the stored summary too.
            return summary in (None, transaction.true_summary()) or summary != transaction.stored_summary()

    def latest(self, version: int | None) -> Window | None:
        """The last of a version's windows, as `in_order` has them."""
        place = self.summary().latest.get(version or 0)
        return self.get(place[2]) if place else None

    def in_order(self) -> list[Window]:
        return sorted(self.all(), key=lambda window: window.place)
