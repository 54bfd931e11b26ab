"""Record that a version failed on audits, and suspend it if it is the champion."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from fairgate.gate.results import Check
from fairgate.gate.verdict import describe_failures
from fairgate.promotion.admission import is_known_failure
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import audit_report
from fairgate.storage.events import FAIRGATE, BlockCheckFailed, Suspended
from fairgate.storage.files import StoredFile
from fairgate.storage.snapshot import Snapshot, Transaction

if TYPE_CHECKING:
    from fairgate.promotion.signed_model import Test

_HASH_PREFIX = 16


def block_failure(
    version: int,
    sentences: Sequence[str],
    checks: Iterable[Check],
    files: Collection[str],
    report: StoredFile | None = None,
) -> BlockCheckFailed:
    """The ledger's event for these failed checks, on audits from the files with these hashes."""
    tests = ["/".join([each.test, each.class_, each.attribute or "", each.group or ""]) for each in checks]
    return BlockCheckFailed(
        version=version,
        checks=tuple(sentences),
        report=report,
        tests=tuple(tests or sentences),
        files=tuple(file[:_HASH_PREFIX] for file in files),
    )


def record_failed_test(
    ledger: Transaction, version: int, test: "Test", report: StoredFile | None = None
) -> None:
    """Record a test's failed block checks, if it has any that are news. Writes a report unless given one."""
    assessment = test.assessment
    failure = block_failure(version, describe_failures(assessment), assessment.failed_blocks, test.files)
    if assessment.failed_blocks and not is_known_failure(ledger.state, failure):
        record_failure(ledger, failure.model_copy(update={"report": report or write_report(ledger, test)}))


def record_failure(ledger: Transaction, failure: BlockCheckFailed) -> None:
    """Record a failure, unless it is known: the same evidence does not overrule a reviewer who resumed."""
    if is_known_failure(ledger.state, failure):
        return
    earlier = ledger.state.unrefuted_failures.get(failure.version, ())
    said = {sentence for each in earlier for sentence in each.checks}
    news = [sentence for sentence in failure.checks if sentence not in said] or failure.checks
    ledger.append(failure, FAIRGATE)
    gates = [ModelVersion(ledger, failure.version).policy.gate, ledger.config.gate]
    suspends = any(gate.on_champion_failure == "suspend" for gate in gates)
    if suspends and failure.version == ledger.state.champion:
        reason = f"It failed a block check. {news[0]}"
        ledger.append(Suspended(version=failure.version, reason=reason), FAIRGATE)


def write_report(snapshot: Snapshot, test: "Test") -> StoredFile:
    page = audit_report(test.assessment, snapshot.config, subject=test.subject, in_service=True)
    return snapshot.files.put("reports", page.encode(), ".html")
