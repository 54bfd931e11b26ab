"""Judge a version that is past its decision again, with the results of cases that it flags."""

from collections.abc import Collection
from dataclasses import dataclass

from fairgate.core.clock import today
from fairgate.fairness.looks import Look
from fairgate.gate.evidence import Evidence
from fairgate.gate.results import Assessment
from fairgate.gate.settled import newly_cleared
from fairgate.promotion.failures import record_failed_test
from fairgate.promotion.signed_model import Test
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import audit_report
from fairgate.storage.events import FAIRGATE
from fairgate.storage.files import StoredFile
from fairgate.storage.follow_up_events import LookedAt, Source
from fairgate.storage.snapshot import Transaction

_SUBJECTS: dict[Source, str] = {
    "sample": "Version {version}, on its random audits and {results:,} results of blind follow-up audits",
    "investigators": "Version {version}, on {results:,} investigators' findings and its random audits",
}


@dataclass(frozen=True, repr=False)
class Judged:
    version: int
    assessment: Assessment
    report: StoredFile


def record_look(
    ledger: Transaction, number: int, evidence: Evidence, look: Look, *, files: Collection[str]
) -> Judged:
    """Judge followed-up evidence by the signed policy, and record it if it is news.

    A failed block check suspends a champion. `files` are the hashes of the files of results.
    """
    version = ModelVersion(ledger, number)
    source: Source = "sample" if evidence.blind else "investigators"
    inputs = version.random_inputs.model_copy(update={"evidence": evidence, "look": look, "today": today()})
    assessment, _ = inputs.judge(version.policy)
    last = ledger.state.looks.get((number, source))
    if last and ledger.files.get_record(last.evidence, type(inputs)).evidence == evidence:
        return Judged(number, assessment, last.report)
    subject = _SUBJECTS[source].format(version=number, results=evidence.followed_results)
    page = audit_report(assessment, ledger.config, subject=subject, in_service=True)
    event = LookedAt(
        version=number,
        source=source,
        results=evidence.followed_results,
        verdict=assessment.verdict,
        cleared=tuple(newly_cleared(version.decision, assessment)),
        evidence=ledger.files.put_record("evidence", inputs),
        report=ledger.files.put("reports", page.encode(), ".html"),
        outcome_terms=ledger.files.put_record("configs", signed_terms(version.signed_config, ledger.config)),
    )
    ledger.append(event, FAIRGATE)
    record_failed_test(ledger, number, Test(subject, assessment, files), event.report)
    return Judged(number, assessment, event.report)
