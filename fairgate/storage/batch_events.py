"""Ledger events about audit data."""

from typing import Literal

from fairgate.config.base import Record
from fairgate.storage.files import StoredFile


class BatchStored(Record):
    kind: Literal["batch"] = "batch"
    batch: int
    file: str
    """The file's name, without its folder."""
    rows: int
    quarantined: int
    stored: StoredFile
    quarantine: StoredFile | None = None
    report: StoredFile | None = None
    rereads: int | None = None
    """An earlier batch of the same file, whose place this one takes."""


class BatchWithdrawn(Record):
    kind: Literal["withdrawal"] = "withdrawal"
    batch: int
    reason: str
