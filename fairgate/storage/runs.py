"""When each scheduled flow last completed. A dead worker raises no alert, so its silence must show."""

from datetime import datetime
from enum import StrEnum

from fairgate.core.records import Record
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents


class DeployedFlow(StrEnum):
    INGEST = "fairgate-inbox-ingest"
    RETRAIN = "fairgate-due-retrain"
    SCORE = "fairgate-inbox-score"
    MONITOR = "fairgate-inbox-monitor"
    FINDINGS = "fairgate-inbox-findings"


class Run(Record):
    at: datetime


class Runs(Documents[Run]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "run", Run)
