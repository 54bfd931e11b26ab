"""Recognise a corrected quarantine file, so that it is read with the settings of its original file."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import pandas as pd

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.columns import Request
from fairgate.intake.quarantine import BATCH
from fairgate.intake.read import ROW, Fault, read_table
from fairgate.intake.sources import TEXT, file_name, file_system
from fairgate.intake.weights import weight_faults
from fairgate.storage.data_events import BatchStored
from fairgate.storage.snapshot import Snapshot

_LONGEST_HEADER = 2**20


@dataclass(frozen=True, repr=False)
class ReturnedQuarantine:
    """A file of rows from the quarantine of these batches."""

    batches: list[BatchStored]
    sender: str | None
    reading: Reading

    @property
    def quarantined(self) -> int:
        return sum(batch.quarantined for batch in self.batches)

    def weight_faults(self, snapshot: Snapshot, rows: pd.DataFrame) -> list[Fault]:
        """Check the weights against those of the original batches, as a few rows show no outlier."""
        column = snapshot.config.data.weight
        if column is None:
            return []
        stored = (snapshot.rows(batch.stored, [column]) for batch in self.batches)
        others = [frame.assign(**{ROW: 0}) for frame in stored if frame is not None and column in frame]
        faults = weight_faults(pd.concat([rows[[ROW, column]], *others]), column)
        return [Fault(column, each.reason, each.rows[each.rows > 0]) for each in faults if each.rows.any()]


def find_returned(snapshot: Snapshot, source: str) -> ReturnedQuarantine | None:
    """Return the batches and settings behind a quarantine file, or None for any other file."""
    if PurePosixPath(file_name(source)).suffix.lower() not in TEXT:
        return None
    system, path = file_system(source)
    with system.open(path, "rb") as stream:
        header = stream.read(_LONGEST_HEADER).partition(b"\n")[0]
    if BATCH.encode() not in header:
        return None
    is_utf8 = _is_utf8(system.cat_file(path))
    # Every byte is a character in Latin-1, and only digits are wanted here.
    any_text = Reading(encoding="utf-8" if is_utf8 else "latin-1")
    numbers = set(read_table(source, Request({BATCH: "code"}), any_text).frame[BATCH].dropna())
    batches = [batch for batch in snapshot.state.batches.values() if str(batch.batch) in numbers]
    if not batches:
        return None
    if len({(batch.source, batch.decimal, batch.date_order) for batch in batches}) > 1:
        raise DataError("It has quarantined rows of files that were read differently. Send each by itself.")
    first, config = batches[0], snapshot.config
    sender = first.source if first.source in config.sources else None
    reading = config.reading(sender)
    settings = {
        "encoding": "utf-8" if is_utf8 else reading.encoding,
        "decimal": reading.decimal or first.decimal,
        "date_order": reading.date_order or first.date_order,
    }
    return ReturnedQuarantine(batches, sender, reading.model_copy(update=settings))


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeError:
        return False
    return True
