"""Withdraw a batch, and put the champion through the gate again when its audits change."""

import logging

from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.evaluation.predictions import apply_bundle, compile_dossier
from fairgate.promotion.service import check_signer, record_block_failure
from fairgate.promotion.version import load_bundle, load_decision, signed_policy
from fairgate.reports.pages import audit_report
from fairgate.storage.data_events import BatchStored, BatchWithdrawn
from fairgate.storage.events import FAIRGATE, Actor, Regated
from fairgate.storage.rows import get_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


def withdraw(workspace: Workspace, batch: int, *, reason: str, actor: Actor) -> None:
    """Its rows stop counting. They stay on file, since earlier decisions point at them."""
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        if batch not in writer.state.active:
            raise UsageError(f"Batch {batch} is not in use. `fairgate status` lists those that are.")
        writer.append(BatchWithdrawn(batch=batch, reason=reason), actor)


def regate_champion(workspace: Workspace) -> None:
    """Does nothing unless audits of its years were added, corrected or withdrawn since its last test."""
    state = workspace.state()
    if (version := state.champion) is None or not _touched(state, version):
        return
    made, audits = state.decision(version), StoredAudits(workspace, state)
    data_hash = audits.data_hash([*made.train_years, made.test_year])
    if data_hash == state.regates.get(version, made).data_hash:
        return
    log.info("Audits behind the champion changed, so it goes through the gate again")
    policy, files = signed_policy(workspace, state, version, workspace.config), workspace.files
    event = Regated(version=version, verdict="fail", data_hash=data_hash, evidence=None, report=None)
    failures = [f"No audit of its test year, {made.test_year}, is left."]
    if audits.year(made.test_year).rows.served:
        bundle, caseload = load_bundle(workspace, state, version), state.after_purges(made.caseload)
        outcome = apply_bundle(
            bundle, audits, [made.test_year], get_rows(files, caseload) if caseload else None
        )
        failures = []
        event = event.model_copy(
            update={"verdict": "review", "new_findings": ("It can no longer be tested on them",)}
        )
        if outcome:
            dossier = compile_dossier(bundle, *outcome, references=made.references, today=today())
            result = dossier.judge(policy)[0]
            accepted = {finding.title for finding in load_decision(workspace, state, version).findings}
            page = audit_report(
                result,
                workspace.config,
                subject=f"Version {version}, tested again on {made.test_year} after its audits changed",
            )
            failures = [
                f"{each.title}. {each.message}" for each in result.findings if each.leads_to == "fail"
            ]
            event = Regated(
                version=version,
                verdict=result.verdict,
                data_hash=data_hash,
                evidence=files.put_record("evidence", dossier),
                report=files.put("reports", page.encode(), ".html"),
                new_findings=tuple(each.title for each in result.findings if each.title not in accepted),
            )
    with workspace.ledger.write() as writer:
        if writer.state.regates.get(version, made).data_hash != data_hash:
            writer.append(event, FAIRGATE)
            if failures:
                record_block_failure(writer, version, failures, policy, event.report)


def _touched(state: State, version: int) -> bool:
    """A purge alone is no reason: it removes rows that were sound."""
    made = state.decision(version)
    last_test, years = state.regates.get(version, made), {*made.train_years, made.test_year}
    for entry in reversed(state.entries):
        if entry.event is last_test:
            break
        if isinstance(entry.event, BatchStored | BatchWithdrawn) and years & set(
            state.batches[entry.event.batch].years
        ):
            return True
    return False
