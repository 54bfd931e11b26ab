"""Take in the results of a follow-up sample, and judge its model again on all the evidence."""

from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.followup.decision import FollowedEvidence, record_followed_decision
from fairgate.followup.looks import Judged, record_look
from fairgate.followup.outcomes import FindingsFile, store_findings
from fairgate.followup.results import FindingsResult
from fairgate.followup.samples import add_samples, drawn_cases, is_same_model, samples_for
from fairgate.gate.settled import lapsed, newly_cleared
from fairgate.promotion import follow_ups
from fairgate.promotion.decide import Origin
from fairgate.promotion.failures import record_failed_test
from fairgate.promotion.precedence import twins_of
from fairgate.promotion.signed_model import Test
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.storage.follow_up_events import FindingsStored
from fairgate.storage.snapshot import Transaction
from fairgate.storage.workspace import Workspace


def take_results(workspace: Workspace, file: FindingsFile, number: int, origin: Origin) -> FindingsResult:
    """Store a file's results and judge the model, in one transaction, so that none goes unjudged."""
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
        judged = _judge_model(ledger, ModelVersion(ledger, sample.version), origin)
    outstanding = sample.cases - follow_ups.results_of(ledger.state, number)
    result = received.as_result(file.name, sample=number, outstanding=outstanding)
    if judged is None:
        return result
    version = ModelVersion(workspace.snapshot(), judged.version)
    first = ModelVersion(version.snapshot, version.recorded.follows or version.number)
    return result.model_copy(
        update={
            "version": judged.version,
            "verdict": judged.assessment.verdict,
            "checks": judged.assessment.checks,
            "findings": judged.assessment.findings,
            "cleared": tuple(newly_cleared(first.decision, judged.assessment)),
            "still_open": tuple(lapsed(first.decision, judged.assessment)),
            "notes": tuple(_notes(version, outstanding)),
            "report": workspace.files.locate(judged.report),
        }
    )


def catch_up(workspace: Workspace, number: int, origin: Origin) -> int:
    """Give a new decision the results that its model already has. Returns the version that then counts."""
    with workspace.transaction() as ledger:
        version = ModelVersion(ledger, number)
        if not (_takes_a_new_decision(version) and _findings_for(version)):
            return number
        return _decide(ledger, version, origin).version


def _judge_model(ledger: Transaction, sampled: ModelVersion, origin: Origin) -> Judged | None:
    """Judge the model's latest version, and each that has served. None if it has no result yet."""
    if not _findings_for(sampled):
        return None
    versions = [ModelVersion(ledger, number) for number in ledger.state.decisions]
    *earlier, latest = [each for each in versions if is_same_model(sampled, each)]
    served = {each.number: _look(ledger, each) for each in earlier if each.number in ledger.state.promotions}
    judged = _decide(ledger, latest, origin) if _takes_a_new_decision(latest) else _look(ledger, latest)
    _hold_to_failure(ledger, judged)
    return served.get(sampled.number, judged) if sampled.number == ledger.state.champion else judged


def _findings_for(version: ModelVersion) -> list[FindingsStored]:
    samples = {each.sample for each in samples_for(version)}
    return [each for each in version.snapshot.state.findings.values() if each.sample in samples]


def _takes_a_new_decision(version: ModelVersion) -> bool:
    """Results cannot undo a signature, or a failure other than one that corrections could change."""
    state, recorded = version.snapshot.state, version.recorded
    if any(version.number in each for each in (state.promotions, state.signatures, state.block_failures)):
        return False
    if recorded.verdict != "fail":
        return True
    # Erased results count as missing, which could blur a failure into a review.
    erased = any(state.samples[number].drawn.key in state.purged for number in recorded.samples)
    return recorded.follows is not None and not erased


def _evidence(version: ModelVersion) -> FollowedEvidence:
    """The first look that fails is final. Otherwise a new sample's missing results could hide its failure."""
    snapshot, samples = version.snapshot, samples_for(version)
    findings = tuple(each.findings for each in _findings_for(version))
    terms = signed_terms(version.signed_config, snapshot.config)
    random = version.random_inputs.model_copy(update={"today": today()})
    for count in range(1, len(samples) + 1):
        inputs = add_samples(snapshot, random, samples[:count], findings=findings, terms=terms)
        assessment, _ = inputs.judge(version.policy)
        if assessment.verdict == "fail":
            break
    return FollowedEvidence(inputs, assessment, samples[:count], findings, terms)


def _decide(ledger: Transaction, version: ModelVersion, origin: Origin) -> Judged:
    if not _has_seen_all(version):
        version = ModelVersion(ledger, record_followed_decision(ledger, version, _evidence(version), origin))
    return Judged(version.number, version.decision, version.recorded.report)


def _look(ledger: Transaction, version: ModelVersion) -> Judged:
    if _has_seen_all(version) or version.recorded.verdict == "fail":
        return Judged(version.number, version.decision, version.recorded.report)
    inputs = _evidence(version).inputs
    assert inputs.look is not None
    return record_look(ledger, version.number, inputs.evidence, inputs.look, files=_file_hashes(version))


def _has_seen_all(version: ModelVersion) -> bool:
    return version.recorded.findings == tuple(each.findings for each in _findings_for(version))


def _file_hashes(version: ModelVersion) -> list[str]:
    return [each.file_hash for each in _findings_for(version)]


def _hold_to_failure(ledger: Transaction, judged: Judged) -> None:
    """A version with the same trees and policy differs only in where its cut-offs fell, so it fails too."""
    version, state = ModelVersion(ledger, judged.version), ledger.state
    test = Test(f"Follow-up audits of version {version.number}", judged.assessment, _file_hashes(version))
    for twin in twins_of(state, version.number):
        alike = twin.policy == version.recorded.policy and twin.model != version.recorded.model
        if alike and twin.version in state.promotions:
            record_failed_test(ledger, twin.version, test, judged.report)


def _notes(version: ModelVersion, outstanding: int) -> list[str]:
    notes = []
    if outstanding:
        notes.append("A check is settled only if it holds however the outstanding results come out.")
    if version.standing == "pending":
        if version.decision.findings and not version.decision.prospects:
            notes.append("No follow-up can settle the points that remain. They are for the signer.")
        notes.append(f"It needs a signature: `fairgate approve {version.number} --reason ...`, or `reject`.")
    return notes
