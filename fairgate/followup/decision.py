"""Record a model's verdict on its follow-up samples, as a new version that supersedes the old one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairgate.audits.caseload import unnamed_people_note
from fairgate.config import Config
from fairgate.core.clock import now, today
from fairgate.followup.other_versions import OwnEvidence, own_evidence, shared_tests
from fairgate.followup.outcomes import findings_of
from fairgate.followup.samples import caseloads_of
from fairgate.gate.decision import Decision, FollowUp, SampleFacts
from fairgate.gate.power import Outlook
from fairgate.gate.wording import describe_lapsed, describe_missing, describe_newly_cleared
from fairgate.promotion import admission
from fairgate.promotion.decide import Origin, store_report
from fairgate.promotion.facts import earlier_failures
from fairgate.promotion.follow_ups import results_of
from fairgate.promotion.precedence import caseload_size
from fairgate.promotion.reassess import Test
from fairgate.promotion.shared_evidence import evidence_for_model
from fairgate.promotion.version import ModelVersion
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.snapshot import Snapshot

_KEPT = ("auc", "money_found", "money")
"""A class's figures that rest on the random audits alone."""
_ALONE = "The follow-up sample is not of the test year, so wrong flags were judged on that sample alone."


@dataclass(frozen=True, repr=False)
class FollowedEvidence:
    test: Test
    samples: Sequence[SampleDrawn]
    findings: tuple[int, ...]
    terms: Config
    """The config that put each outcome in its class."""


def record_followed_decision(version: ModelVersion, evidence: FollowedEvidence, origin: Origin) -> None:
    """Record it with the same model, audits, policy and rival champion.

    Its report names the ledger's head, so nothing is recorded if the ledger has grown in the meantime.
    """
    snapshot = version.snapshot
    first = ModelVersion(snapshot, version.recorded.follows or version.number)
    largest_caseload = round(max(each.cases for each in caseloads_of(snapshot, evidence.samples)))
    decision = _write_up(snapshot, first, evidence, origin)
    facts, report = store_report(snapshot, decision)
    changes = {
        "version": decision.version,
        "verdict": decision.verdict,
        "waiver_ends": decision.waiver_ends,
        "evidence": snapshot.files.put_record("evidence", evidence.test.inputs),
        "facts": facts,
        "report": report,
        "same_trees": tuple(snapshot.state.same_trees(version.number)),
        "caseload_cases": max(caseload_size(first.recorded), largest_caseload),
        "flow_run": origin.flow_run,
        "flow_run_url": origin.flow_run_url,
        "follows": first.number,
        "samples": tuple(each.sample for each in evidence.samples),
        "findings": evidence.findings,
        "outcome_terms": snapshot.files.put_record("configs", evidence.terms),
    }
    with snapshot.workspace.transaction() as ledger:
        if ledger.state.head == snapshot.state.head:
            ledger.append(first.recorded.model_copy(update=changes), origin.actor)


def _write_up(ledger: Snapshot, first: ModelVersion, evidence: FollowedEvidence, origin: Origin) -> Decision:
    state, before, assessment = ledger.state, first.decision, evidence.test.assessment
    own = [*own_evidence(first), OwnEvidence.of_samples(ledger, assessment, evidence.samples[-1])]
    same_trees = state.same_trees(first.number)
    others = evidence_for_model(state, first.recorded.model.sha256, same_trees)
    # Its earlier judgements on these samples are what this decision replaces.
    replaced = {
        n for n, each in state.decisions.items() if each.follows and each.model == first.recorded.model
    }
    others = replace(others, same_trees=[each for each in others.same_trees if each.version not in replaced])
    shared = (
        None if assessment.verdict == "fail" else shared_tests(first.model, first.random_inputs, others, own)
    )
    reasons = [
        *before.signature_reasons,
        *admission.reasons_for_signature(state, before.test_year, today()),
        admission.SAMPLED,
    ]
    if evidence.test.inputs.evidence.followed_results < sum(each.cases for each in evidence.samples):
        reasons.append(describe_missing(first.policy.gate.missing_odds))
    outlook = Outlook(
        assessment,
        first.policy,
        ledger.config.follow_up.others,
        caseload=round(max(each.cases / each.repeats for each in caseloads_of(ledger, evidence.samples))),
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
        "notes": (
            *before.notes,
            *([_ALONE] if evidence.test.inputs.evidence.pooling == "none" else []),
            *_people_notes(ledger, evidence.samples),
        ),
        "obstacle": shared and shared.obstacle,
        "earlier_failures": earlier_failures(ledger, before.test_year, same_trees, shared),
        "version": len(state.decisions) + 1,
        "decided_at": now(),
        "signature_reasons": () if assessment.verdict == "fail" else tuple(dict.fromkeys(reasons)),
        "waiver_ends": min((waiver.expires for waiver in assessment.waivers), default=None),
        "provenance": before.provenance.model_copy(update=provenance),
        "prospects": tuple(outlook.prospects()),
        "follow_up": FollowUp(
            follows=first.number,
            samples=tuple(_sample_facts(ledger, each) for each in evidence.samples),
            cleared=tuple(describe_newly_cleared(before, assessment)),
            lapsed=tuple(describe_lapsed(before, assessment)),
        ),
    }
    return before.model_copy(update=dict(assessment) | changes)


def _people_notes(snapshot: Snapshot, samples: Sequence[SampleDrawn]) -> list[str]:
    caseloads = zip(samples, caseloads_of(snapshot, samples), strict=True)
    return [unnamed_people_note(sample.file, each.repeats) for sample, each in caseloads if each.repeats > 1][
        -1:
    ]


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
