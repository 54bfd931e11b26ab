"""Store the results of a follow-up sample, and judge its model on them.

A version that awaits a signature is superseded by a new decision. Any other version is reassessed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairgate.audits.caseload import unnamed_people_note
from fairgate.config import Config
from fairgate.core.clock import now, today
from fairgate.core.errors import DataError
from fairgate.followup.other_versions import OwnEvidence, own_evidence, share_evidence, shared_tests
from fairgate.followup.outcomes import FindingsFile, findings_of, store_findings
from fairgate.followup.results import FindingsResult
from fairgate.followup.samples import (
    add_samples,
    caseloads_of,
    drawn_cases,
    findings_for,
    samples_for,
    versions_of_model,
)
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.decision import Decision, FollowUp, SampleFacts
from fairgate.gate.power import Outlook
from fairgate.gate.results import Assessment
from fairgate.gate.wording import describe_lapsed, describe_missing, describe_newly_cleared
from fairgate.promotion import admission, shared_evidence
from fairgate.promotion.decide import Origin, earlier_failures, store_report
from fairgate.promotion.evidence_tests import EvidenceTest
from fairgate.promotion.reassess import reassess, record_reassessment
from fairgate.promotion.shared_evidence import evidence_for_model, results_of
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import SampleDrawn
from fairgate.storage.files import StoredFile
from fairgate.storage.workspace import Snapshot, Workspace

_KEPT = ("auc", "money_found", "money")
"""The figures of a class that come from the random audits alone."""
_ALONE = "The follow-up sample is not of the test year, so wrong flags were judged on that sample alone."


@dataclass(frozen=True, repr=False)
class SampleEvidence:
    test: EvidenceTest
    samples: Sequence[SampleDrawn]
    findings: tuple[int, ...]
    terms: Config
    """The config that put each outcome in its class."""


@dataclass(frozen=True, repr=False)
class VersionResult:
    version: int
    assessment: Assessment
    report: StoredFile

    @classmethod
    def of_decision(cls, version: ModelVersion) -> "VersionResult":
        return cls(version.number, version.decision, version.recorded.report)


def take_results(workspace: Workspace, file: FindingsFile, number: int, origin: Origin) -> FindingsResult:
    """Store a file's results and judge the model. If that is interrupted, the next run judges it."""
    with workspace.transaction() as ledger:
        sample = ledger.state.sample(number)
        received = store_findings(
            ledger, file, drawn_cases(ledger, sample), sample=number, actor=origin.actor
        )
        if not received.matched:
            raise DataError(
                f"No row of {file.name} is a case of sample {number}. Check the sample's number, and that "
                "the ids and periods are those of its sheet."
            )
    judged = judge_sample(workspace, number, origin)
    outstanding = sample.cases - shared_evidence.results_of(ledger.state, number)
    result = received.as_result(file.name, sample=number, outstanding=outstanding)
    if judged is None:
        return result
    share_evidence(workspace)
    version = ModelVersion(workspace.snapshot(), judged.version)
    first = ModelVersion(version.snapshot, version.recorded.follows or version.number)
    return result.model_copy(
        update={
            "version": judged.version,
            "verdict": judged.assessment.verdict,
            "checks": judged.assessment.checks,
            "findings": judged.assessment.findings,
            "cleared": tuple(describe_newly_cleared(first.decision, judged.assessment)),
            "still_open": tuple(describe_lapsed(first.decision, judged.assessment)),
            "notes": tuple(_notes(version, outstanding)),
            "report": workspace.files.locate(judged.report),
        }
    )


def apply_earlier_results(workspace: Workspace, number: int, origin: Origin) -> int:
    """Judge a new decision on the results that its model already has. Return the resulting version."""
    version = ModelVersion(workspace.snapshot(), number)
    if not (_takes_a_new_decision(version) and _findings(version)):
        return number
    return _decide(workspace, number, origin).version


def judge_sample(workspace: Workspace, number: int, origin: Origin) -> VersionResult | None:
    """Judge the sampled model's latest version and those that served. Return None if it has no results."""
    snapshot = workspace.snapshot()
    state, sampled = snapshot.state, ModelVersion(snapshot, snapshot.state.sample(number).version)
    if not (findings := _findings(sampled)):
        return None
    *earlier, latest = versions_of_model(sampled)
    served = {each.number: _reassess(each) for each in earlier if each.number in state.promotions}
    if _takes_a_new_decision(latest):
        judged = _decide(workspace, latest.number, origin)
    else:
        judged = _reassess(latest, findings)
    with workspace.transaction() as ledger:
        if not ledger.state.unjudged.keys().isdisjoint(findings):
            record_reassessment(ledger, reassess(ledger, latest.number, "sample", [], findings=findings))
    return served.get(sampled.number, judged) if sampled.number == state.champion else judged


def _findings(version: ModelVersion) -> tuple[int, ...]:
    return tuple(each.findings for each in findings_for(version.snapshot, samples_for(version)))


def _takes_a_new_decision(version: ModelVersion) -> bool:
    """Return whether results lead to a new decision for this version.

    They cannot undo a signature, nor any failure except one on a sample whose results may be corrected.
    """
    state, recorded = version.snapshot.state, version.recorded
    if any(version.number in each for each in (state.promotions, state.signatures, state.block_failures)):
        return False
    if recorded.verdict != "fail":
        return True
    # Erased results count as missing, which could blur a failure into a review.
    erased = any(state.samples[number].drawn.key in state.purged for number in recorded.samples)
    return recorded.follows is not None and not erased


def _evidence(version: ModelVersion) -> SampleEvidence:
    """Add the samples in order until one fails, since a later one's missing results could hide a failure."""
    snapshot, samples, findings = version.snapshot, samples_for(version), _findings(version)
    terms, random = signed_terms(version.signed_config, snapshot.config), version.random_inputs
    files = [snapshot.state.findings[number].file_hash for number in findings]
    for count in range(1, len(samples) + 1):
        evidence = add_samples(version, random.evidence, samples[:count], findings=findings, terms=terms)
        test = EvidenceTest(
            "sample",
            f"Version {version.number}, on its random audits and {evidence.followed_results:,} results of "
            "blind follow-up audits",
            random.with_evidence(evidence, allocate_look("own sample", count), today()),
            version.policy,
            files,
        )
        if test.assessment.verdict == "fail":
            break
    return SampleEvidence(test, samples[:count], findings, terms)


def _decide(workspace: Workspace, number: int, origin: Origin) -> VersionResult:
    """Record a new decision for a version that awaits a signature, so that its signer sees the results."""
    while True:
        # The latest, since this loop or another run may have recorded that decision.
        *_, version = versions_of_model(ModelVersion(workspace.snapshot(), number))
        if version.recorded.findings == _findings(version) or not _takes_a_new_decision(version):
            return _reassess(version)
        _record_decision(version, _evidence(version), origin)


def _reassess(version: ModelVersion, findings: tuple[int, ...] = ()) -> VersionResult:
    """Reassess a version whose decision is final. `findings` are the files that this marks as judged."""
    snapshot = version.snapshot
    if version.recorded.findings == _findings(version) or version.recorded.verdict == "fail":
        return VersionResult.of_decision(version)
    evidence = _evidence(version)
    terms = snapshot.files.put_record("configs", evidence.terms)
    event = reassess(
        snapshot, version.number, "sample", [evidence.test], findings=findings, outcome_terms=terms
    )
    with snapshot.workspace.transaction() as ledger:
        record_reassessment(ledger, event, unless_repeated=True)
    report = ledger.state.latest[version.number, "sample"].judgements[0].report
    assert report is not None
    return VersionResult(version.number, evidence.test.assessment, report)


def _notes(version: ModelVersion, outstanding: int) -> list[str]:
    notes = []
    if outstanding:
        notes.append(describe_missing(version.policy.gate.missing_odds))
    if version.standing != "pending":
        return notes
    if obstacle := admission.why_sample_is_needed(version.snapshot.state, version.number):
        return [*notes, obstacle]
    if version.decision.findings and not version.decision.prospects:
        notes.append("No follow-up can settle the points that remain. They are for the signer.")
    return [*notes, f"It needs a signature: `fairgate approve {version.number} --reason ...`, or `reject`."]


def _record_decision(version: ModelVersion, evidence: SampleEvidence, origin: Origin) -> None:
    """Record a new decision with the same model, audits, policy and rival champion.

    Its report names the ledger's head, so nothing is recorded if the ledger has grown in the meantime.
    """
    snapshot = version.snapshot
    first = ModelVersion(snapshot, version.recorded.follows or version.number)
    largest_caseload = round(max(each.cases for each in caseloads_of(snapshot, evidence.samples)))
    decision = _decision_on_samples(snapshot, first, evidence, origin)
    facts, report = store_report(snapshot, decision)
    changes = {
        "version": decision.version,
        "verdict": decision.verdict,
        "waiver_ends": decision.waiver_ends,
        "evidence": snapshot.files.put_record("evidence", evidence.test.inputs),
        "facts": facts,
        "report": report,
        "same_trees": tuple(snapshot.state.same_trees(version.number)),
        "caseload_cases": max(first.recorded.caseload_cases or 0, largest_caseload),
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


def _decision_on_samples(
    ledger: Snapshot, first: ModelVersion, evidence: SampleEvidence, origin: Origin
) -> Decision:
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
    notes = [unnamed_people_note(sample.file, each.repeats) for sample, each in caseloads if each.repeats > 1]
    return notes[-1:]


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
