"""Tests of a model on evidence that its decision did not see, before they are recorded."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import BOOTSTRAP_REPLICATES, GateInputs, describe_failures
from fairgate.storage.events import RESULT_SOURCES, Source

FULL_REPORTS: tuple[Source, ...] = ("corrected_audits", *RESULT_SOURCES)
"""Tests on these sources are compared with the original decision, and their reports show p-values."""


@dataclass(frozen=True, repr=False)
class EvidenceTest:
    """Count tables of a model's flags, with the policy and share of the error rate to judge them by."""

    source: Source
    subject: str
    inputs: GateInputs
    policy: Policy
    files: Collection[str]
    """The hashes of the files that the outcomes came from."""
    decisive: bool = True
    """If false, a failure is recorded but does not fail the version."""

    @cached_property
    def assessment(self) -> Assessment:
        return self.inputs.judge(
            self.policy, draws=BOOTSTRAP_REPLICATES if self.source in FULL_REPORTS else 0
        )[0]

    @cached_property
    def failures(self) -> list[str]:
        """A sentence for each failure, worst first."""
        if self.source == "corrected_audits":
            failing = [each for each in self.assessment.findings if each.leads_to == "fail"]
            return [f"{each.title}. {each.message}" for each in failing]
        return describe_failures(self.assessment)


def failed_checks(assessment: Assessment, source: Source) -> list[Check]:
    """Return the checks that fail a version: any on corrected audits, and otherwise only block checks."""
    if source == "corrected_audits":
        return [check for check in assessment.checks if check.leads_to == "fail"]
    return assessment.failed_blocks


@dataclass(repr=False)
class Retest:
    """A model's tests on stored audits, and why any audits could not be used."""

    years: Sequence[int] = ()
    tests: list[EvidenceTest] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[EvidenceTest]:
        return [test for test in self.tests if test.failures]


@dataclass(repr=False)
class SharedTests:
    """A model's tests on the evidence of other versions."""

    considered: tuple[int, ...] = ()
    """The ledger entries that hold that evidence."""
    tests: list[EvidenceTest] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why it needs a sample of its own before it can serve."""
    notices: list[str] = field(default_factory=list)
    """What a signer must be told about evidence that does not block the version."""
    versions_named: set[int] = field(default_factory=set)
    """The versions whose failures the obstacles or notices describe."""

    @property
    def facts(self) -> dict[str, object]:
        """The further fields for the ledger's event."""
        return {"considered": self.considered, "obstacles": tuple(self.obstacles)}

    @property
    def obstacle(self) -> str | None:
        """Why it cannot serve, for its report."""
        failed = [
            f"{each.subject}: {each.failures[0]}" for each in self.tests if each.failures and each.decisive
        ]
        return " ".join(failed[-1:] or self.obstacles) or None
