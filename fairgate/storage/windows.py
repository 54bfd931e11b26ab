"""What was measured in each monitored window: counts and rates, never a case."""

import math
from datetime import date, datetime
from typing import Any

from fairgate.core.records import Record
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents
from fairgate.storage.files import StoredFile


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
    counts: dict[str, Any] | None = None
    """Flags by group, as the gate's evidence."""
    report: StoredFile
    evidently: StoredFile
    audits_report: StoredFile | None = None

    @property
    def place(self) -> tuple[date, datetime]:
        """Puts windows in the order of their periods, and then of their runs."""
        return self.last_day or self.at.date(), self.at


class Turnover(Record):
    """Counts that show how far two windows hold the same people. No id or value can be read from them."""

    counts: dict[str, dict[str, list[int]]]
    """By group and trait: how many people's hashes fall in each of a few bins."""


class Turnovers(Documents[Turnover]):
    """By the window's key. They are kept apart from the windows, which are read far more often."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, "turnover", Turnover)


class Windows(Documents[Window]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "window", Window)

    def in_order(self) -> list[Window]:
        return sorted(self.all(), key=lambda window: window.place)
