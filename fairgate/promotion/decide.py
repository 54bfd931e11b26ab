"""Record a gated candidate in the ledger, and promote it if the rules allow."""

import hashlib
from dataclasses import dataclass

from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import today
from fairgate.core.errors import FairgateError
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.promotion import admission, rules
from fairgate.promotion.facts import write_up
from fairgate.promotion.gating import Gated
from fairgate.promotion.reassess import reassess, record
from fairgate.promotion.shared_evidence import evidence_for_model
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import promotion_report
from fairgate.storage.events import Actor, DecisionMade, PolicyRecorded
from fairgate.storage.files import StoredFile
from fairgate.storage.reassessments import Reassessed
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace


@dataclass(frozen=True)
class Origin:
    """Who started a retraining, and its run in Prefect."""

    actor: Actor
    flow_run: str | None = None
    flow_run_url: str | None = None


def record_decision(workspace: Workspace, gated: Gated, origin: Origin) -> int:
    """Record it in one transaction, which fails if what the gate saw has changed. Returns the version."""
    seen, incumbent = gated.snapshot, gated.incumbent
    champion = None
    if incumbent.version and incumbent.tests:
        years = (gated.plan.test_year,)
        champion = reassess(seen, incumbent.version, "candidate_year", incumbent.tests, years=years)
    reassessments = _reassess_candidate(gated)
    with workspace.transaction() as ledger:
        if repeated := admission.earlier_decision(ledger.state, gated.plan.inputs_hash, today()):
            return repeated
        _check_nothing_changed(ledger, gated)
        policy = ledger.files.put_record("policies", gated.plan.programme_policy)
        if ledger.state.policy != policy:
            ledger.append(PolicyRecorded(policy=policy), origin.actor)
        missed_evidence = _evidence_entries(ledger, gated) != _evidence_entries(seen, gated)
        if champion:
            record(ledger, champion, unless_repeated=True)
        decision = write_up(ledger, gated, origin.actor)
        ledger.append(_store_files(ledger, gated, decision, origin), origin.actor)
        version = ModelVersion(ledger, decision.version)
        for event in reassessments:
            if event.source == "later_audits":
                record(ledger, event.model_copy(update={"terms_hash": version.terms_hash}))
            elif version.standing != "superseded":
                record(ledger, event)
        missed_evidence |= bool(ledger.state.unjudged) or rules.has_unmet_audits(ledger.state, version.number)
        if decision.promoted and missed_evidence:
            raise FairgateError("Newer evidence came in while this candidate was tested. Run it again.")
    return decision.version


def _reassess_candidate(gated: Gated) -> list[Reassessed]:
    """Its tests on what has no say in its verdict: later audits, and the evidence of other versions."""
    seen, later, shared = gated.snapshot, gated.later_audits, gated.shared
    version, events = len(seen.state.decisions) + 1, []
    if later.years:
        facts = {"years": tuple(later.years), "untested": tuple(later.untested)}
        events.append(reassess(seen, version, "later_audits", later.tests, **facts))
    if shared and shared.considered:
        events.append(reassess(seen, version, "other_versions", shared.tests, **shared.facts))
    return events


def _evidence_entries(snapshot: Snapshot, gated: Gated) -> tuple[int, ...]:
    return evidence_for_model(snapshot.state, gated.model_hash, gated.same_trees).entries


def _check_nothing_changed(ledger: Snapshot, gated: Gated) -> None:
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
    """Write a decision's facts, and its page beside them."""
    page = promotion_report(decision).encode()
    stem = f"v{decision.version}-{hashlib.sha256(page).hexdigest()[:12]}"
    files = ledger.files
    return files.put_record("reports", decision, stem=stem), files.put("reports", page, ".html", stem=stem)


def _store_files(ledger: Snapshot, gated: Gated, decision: Decision, origin: Origin) -> DecisionMade:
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
