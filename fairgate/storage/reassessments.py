"""The ledger event for a test of a model after its decision, and the older events that it replaced."""

from typing import Annotated, Literal

from pydantic import Field

from fairgate.core.records import Record
from fairgate.storage.files import StoredFile

ResultSource = Literal["sample", "investigators"]
"""Who judged the flagged cases: auditors who could not see the flag, or investigators who could."""
Source = Literal[
    "later_audits",
    "corrected_audits",
    "candidate_year",
    "monitored_file",
    "monitored_window",
    "other_versions",
    "unrecorded",
    ResultSource,
]
RESULT_SOURCES: tuple[ResultSource, ...] = ("sample", "investigators")


class Judgement(Record):
    """The gate's checks on one set of count tables, with all that is needed to repeat them."""

    subject: str = ""
    verdict: Literal["pass", "review", "fail"]
    method: str = "1"
    share: float | None = None
    """Of the error rate."""
    evidence: StoredFile | None = None
    """The `GateInputs`. None if there was nothing to count, or if ledger format 2 did not keep them."""
    policy: StoredFile | None = None
    """None in format 2, which always used the version's own."""
    digest: str | None = None
    """Equal for two judgements of the same counts by the same rules."""
    report: StoredFile | None = None
    results: int = 0
    """How many results of flagged cases the counts hold."""
    failures: tuple[str, ...] = ()
    """A sentence for each check that failed, worst first."""
    failed_checks: tuple[str, ...] = ()
    """Their names."""
    files: tuple[str, ...] = ()
    """For a failure: the start of the hash of each file that showed it."""
    new_failure: bool = False
    """Whether it fails the version now. It does not if the same failure is on record already."""
    cleared: tuple[str, ...] = ()
    """The checks that the decision left open, and that pass now."""
    new_points: tuple[str, ...] = ()
    """The titles of points that the decision did not have."""


class Reassessed(Record):
    """A version was tested on evidence that its decision had not seen."""

    kind: Literal["reassessment"] = "reassessment"
    version: int
    source: Source
    entries_seen: int
    """How long the ledger was when the evidence was read."""
    judgements: tuple[Judgement, ...] = ()
    failed: bool = False
    years: tuple[int, ...] = ()
    """Those of the stored audits that were counted."""
    untested: tuple[str, ...] = ()
    """Why some of the evidence could not be used, each with its remedy."""
    terms_hash: str | None = None
    """For later audits: of the classes, groups and `serves` that it was held to."""
    data_hash: str | None = None
    """For corrected audits: of those in its training and test years."""
    findings: tuple[int, ...] = ()
    """The files of results that have been judged once this is recorded."""
    outcome_terms: StoredFile | None = None
    """For results of flagged cases: the config that put each outcome in its class."""
    considered: tuple[int, ...] = ()
    """For other versions' evidence: the ledger entries that hold it."""
    obstacles: tuple[str, ...] = ()
    """Why that evidence keeps the version out of service until a sample of its own has cleared a check."""

    @property
    def new_failures(self) -> list[Judgement]:
        return [each for each in self.judgements if each.new_failure]


# Ledger formats 1 and 2 wrote these four events. They are converted as they are read.


class _Regated(Record):
    kind: Literal["regate"]
    version: int
    verdict: Literal["pass", "review", "fail"]
    data_hash: str
    evidence: StoredFile | None
    report: StoredFile | None
    new_findings: tuple[str, ...] = ()
    entries_seen: int | None = None

    def converted(self, entry: int) -> Reassessed:
        judgement = Judgement(
            verdict=self.verdict, evidence=self.evidence, report=self.report, new_points=self.new_findings
        )
        return Reassessed(
            version=self.version,
            source="corrected_audits",
            entries_seen=self.entries_seen or entry,
            judgements=(judgement,),
            failed=self.verdict == "fail",
            data_hash=self.data_hash,
        )


class _Retested(Record):
    kind: Literal["retest"]
    version: int
    years: tuple[int, ...]
    entries_seen: int
    terms_hash: str
    failed: bool
    untested: tuple[str, ...] = ()

    def converted(self, entry: int) -> Reassessed:
        return Reassessed(**dict(self) | {"kind": "reassessment", "source": "later_audits"})


class _BlockCheckFailed(Record):
    kind: Literal["block_failure"]
    version: int
    checks: tuple[str, ...]
    report: StoredFile | None = None
    tests: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    def converted(self, entry: int) -> Reassessed:
        judgement = Judgement(
            verdict="fail",
            report=self.report,
            failures=self.checks,
            failed_checks=self.tests,
            files=self.files,
            new_failure=True,
        )
        return Reassessed(
            version=self.version,
            source="unrecorded",
            entries_seen=entry,
            judgements=(judgement,),
            failed=True,
        )


class _LookedAt(Record):
    kind: Literal["look"]
    version: int
    source: ResultSource
    results: int
    verdict: Literal["pass", "review", "fail"]
    cleared: tuple[str, ...]
    evidence: StoredFile
    report: StoredFile
    outcome_terms: StoredFile | None = None

    def converted(self, entry: int) -> Reassessed:
        judgement = Judgement(
            verdict=self.verdict,
            evidence=self.evidence,
            report=self.report,
            results=self.results,
            cleared=self.cleared,
        )
        return Reassessed(
            version=self.version,
            source=self.source,
            entries_seen=entry,
            judgements=(judgement,),
            failed=self.verdict == "fail",
            outcome_terms=self.outcome_terms,
        )


OlderEvent = Annotated[_Regated | _Retested | _BlockCheckFailed | _LookedAt, Field(discriminator="kind")]
