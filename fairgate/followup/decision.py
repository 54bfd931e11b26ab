"""Record a model's verdict on its follow-up samples, as a new version that supersedes the old one."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairgate.config import Config
from fairgate.core.clock import now, today
from fairgate.followup.outcomes import findings_of
from fairgate.followup.samples import caseloads_of
from fairgate.gate.decision import Decision, FollowUp, SampleFacts
from fairgate.gate.outlook import Outlook
from fairgate.gate.results import Assessment
from fairgate.gate.settled import lapsed, newly_cleared
from fairgate.gate.verdict import GateInputs
from fairgate.promotion import admission
from fairgate.promotion.decide import Origin, store_report
from fairgate.promotion.follow_ups import results_of
from fairgate.promotion.precedence import caseload_size, twins_of
from fairgate.promotion.version import ModelVersion
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.snapshot import Snapshot, Transaction

_KEPT = ("auc", "money_found", "money")
"""A class's figures that rest on the random audits alone."""


@dataclass(frozen=True, repr=False)
class FollowedEvidence:
    inputs: GateInputs
    assessment: Assessment
    samples: Sequence[SampleDrawn]
    findings: tuple[int, ...]
    terms: Config
    """The config that put each outcome in its class."""


def record_followed_decision(
    ledger: Transaction, version: ModelVersion, evidence: FollowedEvidence, origin: Origin
) -> int:
    """Record it with the same model, audits, policy and rival champion. Returns the new version."""
    first = ModelVersion(ledger, version.recorded.follows or version.number)
    largest_caseload = round(max(each.cases for each in caseloads_of(ledger, evidence.samples)))
    decision = _write_up(ledger, first, evidence, origin, largest_caseload)
    facts, report = store_report(ledger, decision)
    twins = [twin.version for twin in twins_of(ledger.state, version.number)]
    changes = {
        "version": decision.version,
        "verdict": decision.verdict,
        "waiver_ends": decision.waiver_ends,
        "evidence": ledger.files.put_record("evidence", evidence.inputs),
        "facts": facts,
        "report": report,
        "same_trees": tuple(sorted([version.number, *twins])),
        "caseload_cases": max(caseload_size(first.recorded), largest_caseload),
        "flow_run": origin.flow_run,
        "flow_run_url": origin.flow_run_url,
        "follows": first.number,
        "samples": tuple(each.sample for each in evidence.samples),
        "findings": evidence.findings,
        "outcome_terms": ledger.files.put_record("configs", evidence.terms),
    }
    ledger.append(first.recorded.model_copy(update=changes), origin.actor)
    return decision.version


def _write_up(
    ledger: Snapshot, first: ModelVersion, evidence: FollowedEvidence, origin: Origin, largest_caseload: int
) -> Decision:
    state, before, assessment = ledger.state, first.decision, evidence.assessment
    reasons = [
        *before.signature_reasons,
        *admission.reasons_for_signature(state, before.test_year, today()),
        admission.SAMPLED,
    ]
    outlook = Outlook(
        assessment,
        first.policy,
        ledger.config.follow_up.others,
        caseload=largest_caseload,
        earlier_samples=[each.cases for each in evidence.samples],
    )
    provenance = {
        "started_by": origin.actor.name,
        "ledger_entries": len(state.entries),
        "ledger_head": state.head,
    }
    changes = {
        "classes": {
            name: result.model_copy(update={each: getattr(before.classes[name], each) for each in _KEPT})
            for name, result in assessment.classes.items()
        },
        "notes": before.notes,
        "version": len(state.decisions) + 1,
        "decided_at": now(),
        "signature_reasons": () if assessment.verdict == "fail" else tuple(dict.fromkeys(reasons)),
        "waiver_ends": min((waiver.expires for waiver in assessment.waivers), default=None),
        "provenance": before.provenance.model_copy(update=provenance),
        "prospects": tuple(outlook.prospects()),
        "follow_up": FollowUp(
            follows=first.number,
            samples=tuple(_sample_facts(ledger, each) for each in evidence.samples),
            cleared=tuple(newly_cleared(before, assessment)),
            lapsed=tuple(lapsed(before, assessment)),
        ),
    }
    return before.model_copy(update=dict(assessment) | changes)


def _sample_facts(snapshot: Snapshot, sample: SampleDrawn) -> SampleFacts:
    return SampleFacts(
        sample=sample.sample,
        file=sample.file,
        caseload=sample.caseload_cases,
        cases=sample.cases,
        flagged=sample.flagged,
        results=results_of(snapshot.state, sample.sample),
        corrections=sum(each.corrected for each in findings_of(snapshot, sample.sample)),
        small_groups_reason=sample.small_groups_reason,
    )
