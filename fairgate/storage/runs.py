"""When each scheduled flow last completed. A dead worker raises no alert, so its silence must show."""

from datetime import datetime

from fairgate.core.records import Record
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents

DEPLOYED_FLOWS = (
    "fairgate-inbox-ingest",
    "fairgate-due-retrain",
    "fairgate-inbox-score",
    "fairgate-inbox-monitor",
    "fairgate-inbox-findings",
)


class Run(Record):
    at: datetime


class Runs(Documents[Run]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "run", Run)
