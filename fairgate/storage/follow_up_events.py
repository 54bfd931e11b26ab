"""Ledger events about follow-up samples and findings. They hold counts and hashes, never a value."""

from typing import Literal

from fairgate.core.records import Record
from fairgate.storage.files import StoredFile

Source = Literal["sample", "investigators"]
"""Who judged the flagged cases: auditors who could not see the flag, or investigators who could."""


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


class LookedAt(Record):
    """A version that is past its decision was judged again, with the results of cases that it flags."""

    kind: Literal["look"] = "look"
    version: int
    source: Source
    results: int
    verdict: Literal["pass", "review", "fail"]
    cleared: tuple[str, ...]
    """The checks that its decision left open, and that pass now."""
    evidence: StoredFile
    report: StoredFile
    outcome_terms: StoredFile | None = None
    """The config that put each outcome in its class."""
