"""What became of a file."""

from typing import Literal

from fairgate.core.records import Record


class BadRows(Record):
    """All the rows that have one fault."""

    fault: str
    count: int
    rows: str
    """Their numbers, as in "2, 7, 100-900"."""


class BatchResult(Record):
    file: str
    status: Literal["accepted", "duplicate", "refused"]
    source: str | None = None
    batch: int | None = None
    rows_read: int = 0
    rows: int = 0
    """Stored. With `quarantined` and `erased`, these add up to `rows_read` unless the file was refused."""
    quarantined: int = 0
    erased: int = 0
    """Left out, as a purge has erased the id or set an age limit."""
    repeated: int = 0
    """Rows that were stored already, and count once."""
    replaced: int = 0
    pending: int = 0
    not_random: int = 0
    years: dict[int, int] = {}
    expectations_met: int = 0
    blank_shares: dict[str, float] = {}
    problems: tuple[str, ...] = ()
    faults: tuple[BadRows, ...] = ()
    """In full, where `problems` names five rows for each."""
    notes: tuple[str, ...] = ()
    quarantine_file: str | None = None
    report: str | None = None
