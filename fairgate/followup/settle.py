"""Take in the results of a follow-up sample, and judge its model on them."""

from dataclasses import dataclass

from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.followup.decision import FollowedEvidence, record_followed_decision
from fairgate.followup.other_versions import share_evidence
from fairgate.followup.outcomes import FindingsFile, store_findings
from fairgate.followup.results import FindingsResult
from fairgate.followup.samples import add_samples, drawn_cases, findings_for, samples_for, versions_of_model
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.results import Assessment
from fairgate.gate.wording import describe_lapsed, describe_missing, describe_newly_cleared
from fairgate.promotion import admission, follow_ups
from fairgate.promotion.decide import Origin
from fairgate.promotion.reassess import Test, reassess, record
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.storage.files import StoredFile
from fairgate.storage.workspace import Workspace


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
    outstanding = sample.cases - follow_ups.results_of(ledger.state, number)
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


def catch_up(workspace: Workspace, number: int, origin: Origin) -> int:
    """Give a new decision the results that its model already has. Returns the version that then counts."""
    version = ModelVersion(workspace.snapshot(), number)
    if not (_takes_a_new_decision(version) and _findings(version)):
        return number
    return _decide(workspace, number, origin).version


def judge_sample(workspace: Workspace, number: int, origin: Origin) -> VersionResult | None:
    """Judge each version of the sampled model that has served, and its latest. None if it has no result."""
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
            record(ledger, reassess(ledger, latest.number, "sample", [], findings=findings))
    return served.get(sampled.number, judged) if sampled.number == state.champion else judged


def _findings(version: ModelVersion) -> tuple[int, ...]:
    return tuple(each.findings for each in findings_for(version.snapshot, samples_for(version)))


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
    """Stop at the first sample that fails. Otherwise a new one's missing results could hide the failure."""
    snapshot, samples, findings = version.snapshot, samples_for(version), _findings(version)
    terms, random = signed_terms(version.signed_config, snapshot.config), version.random_inputs
    files = [snapshot.state.findings[number].file_hash for number in findings]
    for count in range(1, len(samples) + 1):
        evidence = add_samples(version, random.evidence, samples[:count], findings=findings, terms=terms)
        test = Test(
            "sample",
            f"Version {version.number}, on its random audits and {evidence.followed_results:,} results of "
            "blind follow-up audits",
            random.with_evidence(evidence, allocate_look("own sample", count), today()),
            version.policy,
            files,
        )
        if test.assessment.verdict == "fail":
            break
    return FollowedEvidence(test, samples[:count], findings, terms)


def _decide(workspace: Workspace, number: int, origin: Origin) -> VersionResult:
    """A version that awaits a signature gets a new decision, so that its signer signs what is known now."""
    while True:
        # The latest, since this loop or another run may have recorded that decision.
        *_, version = versions_of_model(ModelVersion(workspace.snapshot(), number))
        if version.recorded.findings == _findings(version) or not _takes_a_new_decision(version):
            return _reassess(version)
        record_followed_decision(version, _evidence(version), origin)


def _reassess(version: ModelVersion, findings: tuple[int, ...] = ()) -> VersionResult:
    """Judge a version that is past its decision. `findings` are the files that this settles."""
    snapshot = version.snapshot
    if version.recorded.findings == _findings(version) or version.recorded.verdict == "fail":
        return VersionResult.of_decision(version)
    evidence = _evidence(version)
    terms = snapshot.files.put_record("configs", evidence.terms)
    event = reassess(
        snapshot, version.number, "sample", [evidence.test], findings=findings, outcome_terms=terms
    )
    with snapshot.workspace.transaction() as ledger:
        record(ledger, event, unless_repeated=True)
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
