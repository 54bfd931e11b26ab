"""Ledger events about follow-up samples and findings. They hold counts and hashes, never a value."""

from typing import Literal

from fairgate.core.records import Record
from fairgate.storage.files import StoredFile


class SampleDrawn(Record):
    """The design of a follow-up sample, fixed before any of its results is known."""

    kind: Literal["sample"] = "sample"
    sample: int
    version: int
    file: str
    file_hash: str
    audits_asked: int
    cases: int
    flagged: int
    seed: int
    small_groups_reason: str | None
    """Given if people were chosen by their group."""
    drawn: StoredFile
    """The cases' rows."""
    drawn_counts: StoredFile
    caseload_counts: StoredFile
    caseload_cases: int
    """The rows that could have been drawn, whatever their weights."""
    caseload: StoredFile | None = None
    """Those rows with their features, so that the sample can test other models. Format 2 kept none."""


class FindingsStored(Record):
    """The results in one file that were new, or corrected earlier ones."""

    kind: Literal["findings"] = "findings"
    findings: int
    sample: int | None
    """None for investigators' results on scored cases."""
    file: str
    file_hash: str
    new: int
    corrected: int
    unmatched: int
    stored: StoredFile
    runs: tuple[int, ...] = ()
    """The entries of the scoring runs that flagged its cases. Format 2 did not record them."""
