"""What was measured in each monitored window: counts and rates, never a case."""

from datetime import date, datetime
from typing import Any

from fairgate.core.records import Record
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents
from fairgate.storage.files import StoredFile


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
    counts: dict[str, Any] | None = None
    """Flags by group, as the gate's evidence."""
    report: StoredFile
    evidently: StoredFile
    audits_report: StoredFile | None = None


class Windows(Documents[Window]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "window", Window)

    def in_order(self) -> list[Window]:
        return sorted(self.all(), key=lambda window: (window.last_day or window.at.date(), window.at))
