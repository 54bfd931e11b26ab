"""The result of ingesting or validating a file. The API imports this module, so it avoids pandas."""

from typing import Literal

from fairgate.core.records import Record


class BadRows(Record):
    """The rows of a file that have the same fault."""

    fault: str
    """What is wrong, and how to correct it."""
    count: int
    """The number of rows."""
    rows: str
    """The row numbers, as in "2, 7, 100-900"."""


class BatchResult(Record):
    """The result of ingesting or validating one file of audits."""

    file: str
    """The file's name."""
    status: Literal["accepted", "duplicate", "refused"]
    """Whether the file was accepted, had nothing new, or was refused."""
    source: str | None = None
    """The entry under the config's `sources` that the file belongs to."""
    batch: int | None = None
    """The number of the stored batch. For a file that was stored before, it is the earlier batch."""
    rows_read: int = 0
    """The number of rows read. For an accepted file, it is `rows` + `quarantined` + `erased`."""
    rows: int = 0
    """The number of rows stored."""
    quarantined: int = 0
    """The number of bad rows that were set aside in `quarantine_file`."""
    conflicts: int = 0
    """How many of those differ from a stored audit with the same id, which only `--replace` changes."""
    erased: int = 0
    """The number of rows left out because a purge erased their id or person, or set an age limit."""
    repeated: int = 0
    """The number of rows that were already stored. They count once."""
    replaced: int = 0
    """The number of rows that replace a stored audit."""
    pending: int = 0
    """The number of stored rows whose audit is not finished."""
    not_random: int = 0
    """The number of stored rows that were not chosen at random, according to `data.selection`."""
    years: dict[int, int] = {}
    """The number of rows stored for each year."""
    expectations_met: int = 0
    """The number of expectations that the file met."""
    blank_shares: dict[str, float] = {}
    """The share of blank values in each feature column that has any."""
    problems: tuple[str, ...] = ()
    """Why the file was refused, if it was, and each fault with up to five of its row numbers."""
    faults: tuple[BadRows, ...] = ()
    """Each fault with all its row numbers."""
    notes: tuple[str, ...] = ()
    """Warnings and remarks, such as which columns were ignored."""
    quarantine_file: str | None = None
    """The path or URL of the CSV file of bad rows, to correct and ingest again."""
    report: str | None = None
    """The path or URL of the batch's HTML report."""
