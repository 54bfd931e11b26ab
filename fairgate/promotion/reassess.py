"""Judge a version on evidence that its decision had not seen, and record the result.

Every source of evidence comes through `reassess`: later or corrected audits, a monitored period, a follow-up
sample, investigators' findings, and the evidence of other versions. A source only has to count.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairgate.core.records import digest
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import BOOTSTRAP_REPLICATES, GateInputs, describe_failures
from fairgate.gate.wording import describe_newly_cleared
from fairgate.promotion.admission import is_known_failure, known_failures
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import audit_report
from fairgate.storage.events import FAIRGATE, Suspended
from fairgate.storage.files import StoredFile
from fairgate.storage.reassessments import RESULT_SOURCES, Judgement, Reassessed, Source
from fairgate.storage.snapshot import Snapshot, Transaction

_HASH_PREFIX = 16
_FULL_REPORTS: tuple[Source, ...] = ("corrected_audits", *RESULT_SOURCES)
"""These are compared with the decision, and their pages show p-values as its report does."""
_ALWAYS_REPORTED: tuple[Source, ...] = (*_FULL_REPORTS, "monitored_file", "monitored_window")
"""The other sources get a page only if they fail."""


@dataclass(frozen=True, repr=False)
class Test:
    """Count tables of a model's flags, with their share of the error rate and the policy to judge them by."""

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
            self.policy, draws=BOOTSTRAP_REPLICATES if self.source in _FULL_REPORTS else 0
        )[0]

    @cached_property
    def failures(self) -> list[str]:
        """A sentence for each failure, worst first."""
        if self.source == "corrected_audits":
            failing = [each for each in self.assessment.findings if each.leads_to == "fail"]
            return [f"{each.title}. {each.message}" for each in failing]
        return describe_failures(self.assessment)


def failed_checks(assessment: Assessment, source: Source) -> list[Check]:
    """Corrected audits repeat the whole gate. Elsewhere only a check between groups can fail a version."""
    if source == "corrected_audits":
        return [check for check in assessment.checks if check.leads_to == "fail"]
    return assessment.failed_blocks


def reassess(
    snapshot: Snapshot, version: int, source: Source, tests: Sequence[Test], **facts: Any
) -> Reassessed:
    """Judge the tests, store their counts and pages, and return the event for `record`.

    This renders pages, so call it outside a transaction. `facts` are further fields of the event.
    """
    judgements = tuple(_judge(snapshot, version, test) for test in tests)
    failed = any(each.new_failure for each in judgements)
    defaults = {"judgements": judgements, "failed": failed, "entries_seen": len(snapshot.state.entries)}
    return Reassessed(version=version, source=source, **defaults | facts)


def record(ledger: Transaction, event: Reassessed, *, unless_repeated: bool = False) -> None:
    """Append the event, and suspend the champion for each failure that is new.

    A known failure does not overrule a reviewer who has resumed the champion since.
    """
    state = ledger.state
    known = known_failures(state, event.version)
    judgements, reasons = [], []
    for each in event.judgements:
        is_new = each.new_failure and not is_known_failure(known, each)
        judgements.append(each.model_copy(update={"new_failure": is_new}))
        if is_new:
            said = {sentence for past in known for sentence in past.failures}
            worst = next((text for text in each.failures if text not in said), each.failures[0])
            reasons.append(f"{each.subject}: {worst}" if event.source == "other_versions" else worst)
            known.append(each)
    if unless_repeated and not reasons and _is_repeat(ledger, event):
        return
    ledger.append(event.model_copy(update={"judgements": tuple(judgements)}), FAIRGATE)
    if reasons and event.version == state.champion:
        gates = [ModelVersion.champion(ledger).policy.gate, ledger.config.gate]
        if any(gate.on_champion_failure == "suspend" for gate in gates):
            for reason in reasons:
                suspension = Suspended(version=event.version, reason=f"It failed a block check. {reason}")
                ledger.append(suspension, FAIRGATE)


def write_report(snapshot: Snapshot, test: Test) -> StoredFile:
    page = audit_report(
        test.assessment, snapshot.config, subject=test.subject, in_service=test.source != "corrected_audits"
    )
    return snapshot.files.put("reports", page.encode(), ".html")


def _judge(snapshot: Snapshot, version: int, test: Test) -> Judgement:
    inputs, assessment, failures = test.inputs, test.assessment, test.failures
    cleared: list[str] = []
    new_points: list[str] = []
    if test.source in _FULL_REPORTS:
        decision = ModelVersion(snapshot, version).decision
        accepted = {finding.title for finding in decision.findings}
        cleared = describe_newly_cleared(decision, assessment)
        new_points = [each.title for each in assessment.findings if each.title not in accepted]
    policy = snapshot.files.put_record("policies", test.policy)
    return Judgement(
        subject=test.subject,
        verdict=assessment.verdict,
        method=inputs.method,
        share=inputs.look.share if inputs.look else 1,
        evidence=snapshot.files.put("evidence", inputs.model_dump_json().encode(), ".json"),
        policy=policy,
        digest=digest([inputs.model_dump_json(exclude={"today"}), policy.sha256, assessment.verdict]),
        report=write_report(snapshot, test) if failures or test.source in _ALWAYS_REPORTED else None,
        results=inputs.evidence.followed_results,
        failures=tuple(failures),
        failed_checks=tuple([check.name for check in failed_checks(assessment, test.source)] or failures),
        files=tuple(file[:_HASH_PREFIX] for file in test.files) if failures else (),
        new_failure=bool(failures) and test.decisive,
        cleared=tuple(cleared),
        new_points=tuple(new_points),
    )


def _is_repeat(snapshot: Snapshot, event: Reassessed) -> bool:
    """Whether the ledger has these judgements already or, for results of flagged cases, a newer one."""
    state = snapshot.state
    if not state.unjudged.keys().isdisjoint(event.findings):
        return False
    if event.source not in RESULT_SOURCES:
        return all((event.version, each.digest) in state.judged for each in event.judgements)
    last = state.latest.get((event.version, event.source))
    if last is None or not event.judgements:
        return not event.judgements
    return last.entries_seen > event.entries_seen or last.judgements[0].digest == event.judgements[0].digest
