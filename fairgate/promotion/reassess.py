"""Judge a version on evidence that its decision did not see, and record the result.

Every source of evidence comes through `reassess`: later or corrected audits, a monitored period, a follow-up
sample, investigators' findings, and the evidence of other versions. Each source only supplies the counts.
"""

from collections.abc import Collection, Sequence
from typing import Any

from fairgate.core.records import digest
from fairgate.gate.wording import describe_newly_cleared
from fairgate.promotion.evidence_tests import FULL_REPORTS, EvidenceTest, failed_checks
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import audit_report
from fairgate.storage.events import (
    FAIRGATE,
    RESULT_SOURCES,
    Judgement,
    Reassessment,
    ScoringSuspended,
    Source,
)
from fairgate.storage.files import StoredFile
from fairgate.storage.old_formats import repeats_unnamed_failure
from fairgate.storage.state import State
from fairgate.storage.workspace import Snapshot, Transaction

_HASH_PREFIX = 16
_ALWAYS_REPORTED: tuple[Source, ...] = (*FULL_REPORTS, "monitored_file", "monitored_window")
"""Tests on other sources get a report only if they fail."""


def reassess(
    snapshot: Snapshot, version: int, source: Source, tests: Sequence[EvidenceTest], **facts: Any
) -> Reassessment:
    """Judge the tests, store their counts and reports, and return the event for `record_reassessment`.

    Rendering reports is slow, so call this outside a transaction. `facts` are further fields of the event.
    """
    judgements = tuple(_judge(snapshot, version, test) for test in tests)
    failed = any(each.new_failure for each in judgements)
    defaults = {"judgements": judgements, "failed": failed, "entries_seen": len(snapshot.state.entries)}
    return Reassessment(version=version, source=source, **defaults | facts)


def record_reassessment(ledger: Transaction, event: Reassessment, *, unless_repeated: bool = False) -> None:
    """Append the event, and suspend the champion for each new failure.

    A known failure does not suspend it again, since a reviewer may have accepted that failure by resuming.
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
                suspension = ScoringSuspended(
                    version=event.version, reason=f"It failed a block check. {reason}"
                )
                ledger.append(suspension, FAIRGATE)


def write_report(snapshot: Snapshot, test: EvidenceTest) -> StoredFile:
    page = audit_report(
        test.assessment, snapshot.config, subject=test.subject, in_service=test.source != "corrected_audits"
    )
    return snapshot.files.put("reports", page.encode(), ".html")


def _judge(snapshot: Snapshot, version: int, test: EvidenceTest) -> Judgement:
    inputs, assessment, failures = test.inputs, test.assessment, test.failures
    cleared: list[str] = []
    new_points: list[str] = []
    if test.source in FULL_REPORTS:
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


def _is_repeat(snapshot: Snapshot, event: Reassessment) -> bool:
    """Return whether the ledger already has these judgements or, for results of flagged cases, newer ones."""
    state = snapshot.state
    if not state.unjudged.keys().isdisjoint(event.findings):
        return False
    if event.source not in RESULT_SOURCES:
        return all((event.version, each.digest) in state.judged for each in event.judgements)
    last = state.latest.get((event.version, event.source))
    if last is None or not event.judgements:
        return not event.judgements
    return last.entries_seen > event.entries_seen or last.judgements[0].digest == event.judgements[0].digest


def known_failures(state: State, version: int) -> list[Judgement]:
    """Return the failures that a reviewer accepts by resuming this version."""
    return [each for event in state.unrefuted_failures.get(version, ()) for each in event.new_failures]


def is_known_failure(known: Collection[Judgement], failure: Judgement) -> bool:
    """Return whether the same checks have failed on the same files before."""
    if any(repeats_unnamed_failure(each, failure) for each in known):
        return True
    checks = {name for each in known for name in each.failed_checks}
    files = {file for each in known for file in each.files}
    return checks.issuperset(failure.failed_checks) and files.issuperset(failure.files)
