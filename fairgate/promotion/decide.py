"""Record a gated candidate in the ledger, and promote it if the rules allow."""

import hashlib
from dataclasses import dataclass

from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import today
from fairgate.core.errors import FairgateError
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.model.bundle import Bundle
from fairgate.promotion import admission, rules
from fairgate.promotion.facts import write_up
from fairgate.promotion.failures import record_failed_test
from fairgate.promotion.gating import Gated
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import promotion_report
from fairgate.storage.events import FAIRGATE, Actor, DecisionMade, PolicyRecorded, Retested
from fairgate.storage.files import StoredFile
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.workspace import Workspace


@dataclass(frozen=True)
class Origin:
    """Who started a retraining, and its run in Prefect."""

    actor: Actor
    flow_run: str | None = None
    flow_run_url: str | None = None


def record_decision(workspace: Workspace, gated: Gated, origin: Origin) -> int:
    """Record it in one transaction, which fails if what the gate saw has changed. Returns the version."""
    with workspace.transaction() as ledger:
        if repeated := admission.earlier_decision(ledger.state, gated.plan.inputs_hash, today()):
            return repeated
        _check_nothing_changed(ledger, gated)
        policy = ledger.files.put_record("policies", Policy.of(gated.plan.config))
        if ledger.state.policy != policy:
            ledger.append(PolicyRecorded(policy=policy), origin.actor)
        for test in gated.incumbent.failures:
            record_failed_test(ledger, ModelVersion.champion(ledger).number, test)
        same_trees = _versions_with_same_trees(ledger, gated)
        decision = write_up(ledger, gated, same_trees, origin.actor)
        ledger.append(_store_files(ledger, gated, decision, same_trees, origin), origin.actor)
        _record_later_audits(ledger, gated, decision.version)
        if decision.promoted and rules.has_unmet_audits(ledger.state, decision.version):
            raise FairgateError("Newer audits came in while this candidate was tested. Run it again.")
    return decision.version


def _check_nothing_changed(ledger: Snapshot, gated: Gated) -> None:
    seen = gated.snapshot.state
    if ledger.state.champion != seen.champion or ledger.state.policy != seen.policy:
        raise FairgateError(
            "The champion or the policy changed while this candidate was tested. Run it again."
        )
    if gated.caseload and ledger.state.purged_at != seen.purged_at:
        raise FairgateError("Cases were purged after the caseload was read. Run it again.")
    audits_now = StoredAudits(ledger, config=gated.plan.config)
    if audits_now.data_hash(gated.years) != gated.plan.audits.data_hash(gated.years):
        raise FairgateError("The audits changed while this candidate was trained. Run it again.")


def _versions_with_same_trees(ledger: Snapshot, gated: Gated) -> tuple[int, ...]:
    """Earlier versions on this test year that differ from the candidate at most in their cut-offs."""
    trees = Bundle.from_bytes(gated.model).tree_files()
    return tuple(
        number
        for number, earlier in ledger.state.decisions.items()
        if earlier.test_year == gated.plan.test_year
        and ModelVersion(ledger, number).bundle.tree_files() == trees
    )


def store_report(ledger: Snapshot, decision: Decision) -> tuple[StoredFile, StoredFile]:
    """Write a decision's facts, and its page beside them."""
    page = promotion_report(decision).encode()
    stem = f"v{decision.version}-{hashlib.sha256(page).hexdigest()[:12]}"
    files = ledger.files
    return files.put_record("reports", decision, stem=stem), files.put("reports", page, ".html", stem=stem)


def _store_files(
    ledger: Snapshot, gated: Gated, decision: Decision, same_trees: tuple[int, ...], origin: Origin
) -> DecisionMade:
    """Write the decision's files, and return the event that points at them."""
    files, plan, caseload = ledger.files, gated.plan, gated.caseload
    facts, report = store_report(ledger, decision)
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
        policy=files.put_record("policies", Policy.of(plan.config)),
        model=files.put("models", gated.model, ".zip"),
        evidence=files.put_record("evidence", gated.inputs),
        facts=facts,
        report=report,
        same_trees=same_trees,
        caseload_cases=caseload.effective_cases if caseload else None,
        flow_run=origin.flow_run,
        flow_run_url=origin.flow_run_url,
    )


def _record_later_audits(ledger: Transaction, gated: Gated, version: int) -> None:
    later = gated.later_audits
    if not later.years:
        return
    for test in later.failures:
        record_failed_test(ledger, version, test)
    event = Retested(
        version=version,
        years=tuple(later.years),
        entries_seen=len(gated.snapshot.state.entries),
        terms_hash=ModelVersion(ledger, version).terms_hash,
        failed=bool(later.failures),
        untested=tuple(later.untested),
    )
    ledger.append(event, FAIRGATE)
