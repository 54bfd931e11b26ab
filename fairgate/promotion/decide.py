"""Write up the decision on a gated candidate, record it in the ledger, and promote it if the rules allow."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.metadata import version as installed

from fairgate.audits.caseload import assumed_repeats
from fairgate.audits.stored import StoredAudits
from fairgate.config.classes import error_classes
from fairgate.config.features import Features
from fairgate.core.clock import now, today
from fairgate.core.errors import FairgateError
from fairgate.evaluation.auditors import stored_auditor_effect
from fairgate.gate import practice
from fairgate.gate.decision import BatchRows, ChampionResult, Decision, Provenance
from fairgate.gate.policy import Policy, PolicyChange
from fairgate.gate.power import ASSUMED_CASELOAD, Outlook
from fairgate.gate.wording import display_name
from fairgate.promotion import admission, rules
from fairgate.promotion.evidence_tests import SharedTests
from fairgate.promotion.gating import GatedCandidate
from fairgate.promotion.precedence import DecisionBasis, stronger_decision
from fairgate.promotion.reassess import reassess, record_reassessment
from fairgate.promotion.shared_evidence import evidence_for_model, samples_drawn_for
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import promotion_report
from fairgate.storage.events import Actor, DecisionMade, PolicyRecorded, Reassessment
from fairgate.storage.files import StoredFile
from fairgate.storage.rows import put_rows
from fairgate.storage.workspace import Snapshot, Workspace

_LIBRARIES = ("fairgate", "catboost", "scikit-learn", "imbalanced-learn", "pandas", "numpy", "scipy")


@dataclass(frozen=True)
class Origin:
    """Who started a retraining, and its run in Prefect."""

    actor: Actor
    flow_run: str | None = None
    flow_run_url: str | None = None


def record_decision(workspace: Workspace, gated: GatedCandidate, origin: Origin) -> int:
    """Record the decision in one transaction, and return the new version's number.

    Raises if the champion, the policy or the evidence has changed since the candidate was gated.
    """
    seen, incumbent = gated.snapshot, gated.incumbent
    champion = None
    if incumbent.version and incumbent.tests:
        years = (gated.plan.test_year,)
        champion = reassess(seen, incumbent.version, "candidate_year", incumbent.tests, years=years)
    reassessments = _reassess_candidate(gated)
    auditors = stored_auditor_effect(gated.plan.audits, gated.years)
    with workspace.transaction() as ledger:
        if repeated := admission.earlier_decision(ledger.state, gated.plan.inputs_hash, today()):
            return repeated
        _check_nothing_changed(ledger, gated)
        policy = ledger.files.put_record("policies", gated.plan.programme_policy)
        if ledger.state.policy != policy:
            ledger.append(PolicyRecorded(policy=policy), origin.actor)
        missed_evidence = _evidence_entries(ledger, gated) != _evidence_entries(seen, gated)
        if champion:
            record_reassessment(ledger, champion, unless_repeated=True)
        decision = build_decision(ledger, gated, origin.actor).model_copy(update={"auditors": auditors})
        ledger.append(_store_files(ledger, gated, decision, origin), origin.actor)
        version = ModelVersion(ledger, decision.version)
        for event in reassessments:
            if event.source == "later_audits":
                record_reassessment(ledger, event.model_copy(update={"terms_hash": version.terms_hash}))
            elif version.standing != "superseded":
                record_reassessment(ledger, event)
        missed_evidence |= bool(ledger.state.unjudged) or rules.has_untested_audits(
            ledger.state, version.number
        )
        if decision.promoted and missed_evidence:
            raise FairgateError("Newer evidence came in while this candidate was tested. Run it again.")
    return decision.version


def _reassess_candidate(gated: GatedCandidate) -> list[Reassessment]:
    """Return the events for tests outside the verdict: on later audits, and other versions' evidence."""
    seen, later, shared = gated.snapshot, gated.later_audits, gated.shared
    version, events = len(seen.state.decisions) + 1, []
    if later.years:
        facts = {"years": tuple(later.years), "untested": tuple(later.untested)}
        events.append(reassess(seen, version, "later_audits", later.tests, **facts))
    if shared and shared.considered:
        events.append(reassess(seen, version, "other_versions", shared.tests, **shared.facts))
    return events


def _evidence_entries(snapshot: Snapshot, gated: GatedCandidate) -> tuple[int, ...]:
    return evidence_for_model(snapshot.state, gated.model_hash, gated.same_trees).entries


def _check_nothing_changed(ledger: Snapshot, gated: GatedCandidate) -> None:
    seen = gated.snapshot.state
    if ledger.state.champion != seen.champion or ledger.state.policy != seen.policy:
        raise FairgateError(
            "The champion or the policy changed while this candidate was tested. Run it again."
        )
    if len(ledger.state.decisions) != len(seen.decisions):
        raise FairgateError("Another decision was recorded while this candidate was tested. Run it again.")
    if gated.caseload and ledger.state.purged_at != seen.purged_at:
        raise FairgateError("Cases were purged after the caseload was read. Run it again.")
    audits_now = StoredAudits(ledger, config=gated.plan.config)
    if audits_now.data_hash(gated.years) != gated.plan.audits.data_hash(gated.years):
        raise FairgateError("The audits changed while this candidate was trained. Run it again.")


def store_report(ledger: Snapshot, decision: Decision) -> tuple[StoredFile, StoredFile]:
    """Store a decision as JSON and as an HTML report, and return both files."""
    page = promotion_report(decision).encode()
    stem = f"v{decision.version}-{hashlib.sha256(page).hexdigest()[:12]}"
    files = ledger.files
    return files.put_record("reports", decision, stem=stem), files.put("reports", page, ".html", stem=stem)


def _store_files(ledger: Snapshot, gated: GatedCandidate, decision: Decision, origin: Origin) -> DecisionMade:
    """Write the decision's files, and return the event that points at them."""
    files, plan, caseload = ledger.files, gated.plan, gated.caseload
    facts, report = store_report(ledger, decision)
    policy = files.put_record("policies", Policy.of(plan.config))
    return DecisionMade(
        version=decision.version,
        name=decision.name,
        verdict=decision.verdict,
        promoted=decision.promoted,
        test_year=decision.test_year,
        train_years=decision.train_years,
        champion=gated.incumbent.version,
        references=decision.references,
        batches=tuple(batch.batch for batch in decision.provenance.batches),
        inputs_hash=plan.inputs_hash,
        data_hash=decision.provenance.data_hash,
        months=decision.months,
        waiver_ends=decision.waiver_ends,
        caseload=put_rows(files, "caseloads", caseload.frame) if caseload else None,
        config=files.put_record("configs", plan.config),
        policy=policy,
        model=files.put("models", gated.model, ".zip"),
        evidence=files.put_record("evidence", gated.inputs),
        facts=facts,
        report=report,
        same_trees=gated.same_trees,
        caseload_cases=caseload.effective_cases if caseload else None,
        flow_run=origin.flow_run,
        flow_run_url=origin.flow_run_url,
        submitted=decision.submitted.kind if decision.submitted else None,
        programme_policy=None if policy == ledger.state.policy else ledger.state.policy,
    )


def build_decision(ledger: Snapshot, gated: GatedCandidate, actor: Actor) -> Decision:
    """Build the decision for the next version. The ledger must already hold the current policy."""
    state, plan, candidate, assessment = ledger.state, gated.plan, gated.candidate, gated.assessment
    config, manifest = plan.config, gated.as_signed.bundle.manifest
    since_promotion = _policy_changes(ledger, list(state.promotions), plan.programme_policy)
    unsigned = [change for change in since_promotion if change.loosens]
    obstacle = _obstacle(ledger, gated)
    reasons = [] if assessment.verdict == "fail" else _reasons_for_signature(ledger, gated, unsigned)
    if assessment.verdict != "fail" and samples_drawn_for(state, gated.same_trees):
        reasons.append(admission.SAMPLED)
    caseload_cases = ASSUMED_CASELOAD
    if gated.caseload:
        caseload_cases = round(gated.caseload.effective_cases / assumed_repeats(gated.caseload.frame))
    outlook = Outlook(
        assessment,
        Policy.of(config),
        config.follow_up.others,
        caseload_cases,
        has_caseload=gated.inputs.evidence.pooling == "all",
    )
    trials = [candidate.trial, *candidate.rivals] if candidate else []
    return Decision(
        **dict(assessment),
        name=config.name,
        about=config.about,
        version=len(state.decisions) + 1,
        decided_at=now(),
        test_year=plan.test_year,
        train_years=gated.train_years,
        serves=config.serves,
        promoted=assessment.verdict == "pass" and not reasons and not obstacle,
        signature_reasons=tuple(reasons),
        obstacle=obstacle,
        months=config.scoring.months,
        waiver_ends=min((waiver.expires for waiver in assessment.waivers), default=None),
        champion=_champion_result(ledger, gated),
        quality=gated.quality,
        imbalance=config.training.imbalance if candidate else "none",
        trials=tuple(sorted(trials, key=lambda trial: trial.window)),
        screening=plan.feature_checks.among(manifest.encoding.names),
        gaps=tuple(gated.gaps),
        mitigation=candidate.mitigation if candidate else None,
        workload=gated.workload,
        baseline=gated.baseline,
        practice=tuple(gated.practice),
        all_stored=gated.all_stored,
        earlier=tuple(gated.earlier),
        tries=1
        + sum(each.test_year == plan.test_year and not each.follows for each in state.decisions.values()),
        policy_changes=tuple(_policy_changes(ledger, list(state.decisions), plan.programme_policy)),
        unsigned_changes=tuple(unsigned),
        provenance=_provenance(ledger, gated, actor),
        prospects=tuple(outlook.prospects()),
        earlier_failures=earlier_failures(ledger, plan.test_year, gated.same_trees, gated.shared),
        submitted=manifest.submitted,
    )


def earlier_failures(
    snapshot: Snapshot, test_year: int, same_trees: Collection[int], shared: SharedTests | None
) -> tuple[str, ...]:
    """Describe the failures of the same model, the champion, and models tested on this year or later.

    Each model is listed once, by its latest failure, unless the report already mentions it elsewhere.
    """
    state, latest = snapshot.state, {}
    for number in sorted(state.failed_at, key=state.failed_at.__getitem__):
        if number in same_trees or number == state.champion or state.decisions[number].test_year >= test_year:
            latest[state.first_version_of_model[number]] = number
    notices = shared.notices if shared else []
    named = {state.first_version_of_model[number] for number in shared.versions_named} if shared else set()
    failures = (
        ModelVersion(snapshot, number).failure for trees, number in latest.items() if trees not in named
    )
    return (*notices, *(f"An earlier version failed. {failure}" for failure in failures))


def _policy_changes(ledger: Snapshot, versions: Sequence[int], policy: Policy) -> list[PolicyChange]:
    """Return how a policy differs from that of the last of these versions."""
    return policy.changes_since(ModelVersion(ledger, versions[-1]).programme_policy) if versions else []


def _obstacle(ledger: Snapshot, gated: GatedCandidate) -> str | None:
    """Return why a candidate that did not fail the gate still may not serve, even with a signature."""
    if gated.assessment.verdict == "fail":
        return None
    later = gated.later_audits
    if later.failures:
        worst = later.failures[0].failures[0]
        return f"It fails a block check on audits later than its test year. {worst}"
    grounds = DecisionBasis(
        model=gated.model_hash,
        policy=ledger.state.policy,
        caseload_cases=gated.caseload.effective_cases if gated.caseload else 0,
    )
    twins = [
        each for each in gated.same_trees if ledger.state.decisions[each].test_year == gated.plan.test_year
    ]
    if stronger := stronger_decision(ledger.state, twins, grounds):
        return admission.describe_supersession(ledger.state, stronger, is_later=False)
    assert gated.shared is not None, "no candidate serves without a test on the evidence of other versions"
    if gated.shared.obstacle:
        return gated.shared.obstacle
    if later.untested:
        return f"It must first be tested on all audits after its test year. {' '.join(later.untested)}"
    return None


def _reasons_for_signature(
    ledger: Snapshot, gated: GatedCandidate, unsigned: Sequence[PolicyChange]
) -> list[str]:
    reasons = [*gated.plan.signature_reasons, *practice.reasons_for_signature(gated.practice)]
    if ledger.state.champion:
        reasons += _changes_of_model(ModelVersion.champion(ledger), gated)
    if unsigned:
        settings = ", ".join(change.setting.removeprefix("cases.") for change in unsigned)
        reasons.append(f"The policy has changed since it was last signed, and may be looser: {settings}.")
    reasons += admission.reasons_for_signature(ledger.state, gated.plan.test_year, today())
    if gated.plan.config.signatures.always:
        reasons.append("The config asks for a signature on every promotion.")
    return reasons


def _changes_of_model(champion: ModelVersion, gated: GatedCandidate) -> list[str]:
    """Describe how a candidate differs from the champion, other than by being fitted on newer audits."""
    config, signed = gated.plan.config, champion.signed_config
    if gated.candidate is None:
        dropped = [display_name(name) for name in error_classes(signed.classes) if name not in config.classes]
        return (
            [f"The champion flags cases for {' and '.join(dropped)}, and that would stop."] if dropped else []
        )
    if submitted := champion.decision.submitted:
        return [f"It would replace version {champion.number}, which was submitted as {submitted.summary}."]
    now, before = _definitions(config.features), _definitions(signed.features)
    changes = {
        "adds": [name for name in now if name not in before],
        "drops": [name for name in before if name not in now],
        "redefines": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    listed = "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)
    return [f"Its config lists other features than the champion's: it {listed}."] if listed else []


def _definitions(features: Features) -> dict[str, Features]:
    """Return each feature's definition, ignoring the config's order and which features are optional."""
    return {name: features.only([name]).model_copy(update={"optional": ()}) for name in features.names}


def _champion_result(ledger: Snapshot, gated: GatedCandidate) -> ChampionResult | None:
    incumbent = gated.incumbent
    if incumbent.version is None:
        return None
    failed = [sentence for test in incumbent.tests for sentence in test.failures]
    return ChampionResult(
        version=incumbent.version,
        failed_checks=tuple(dict.fromkeys(failed)),
        suspended=bool(ledger.state.suspensions_of(incumbent.version)),
        figures=incumbent.figures,
    )


def _provenance(ledger: Snapshot, gated: GatedCandidate, actor: Actor) -> Provenance:
    audits, state = gated.plan.audits, ledger.state
    submitted = gated.as_signed.bundle.manifest.submitted
    libraries = [*_LIBRARIES, "skops"] if submitted and submitted.estimator else _LIBRARIES
    return Provenance(
        started_by=actor.name,
        years=tuple(audits.year(year).rows for year in gated.years),
        batches=tuple(
            BatchRows(
                batch=each.batch,
                file=each.file,
                rows=each.rows,
                quarantined=each.quarantined,
                sha256=each.file_hash,
            )
            for each in audits.batches_of(gated.years)
        ),
        data_hash=audits.data_hash(gated.years),
        policy_hash=ledger.files.put_record("policies", gated.as_signed.policy).sha256,
        model_hash=gated.model_hash,
        ledger_entries=len(state.entries),
        ledger_head=state.head,
        libraries={name: installed(name) for name in libraries},
        seed=gated.plan.config.training.seed,
    )
