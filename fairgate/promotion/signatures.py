"""Signatures. The review site and the command line both come through here."""

from collections.abc import Collection

from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.gate.policy import Policy
from fairgate.promotion.service import check_signer
from fairgate.promotion.version import load_config_of, load_decision, load_policy
from fairgate.storage.events import Actor, Signed
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

_AGAIN = "Run `fairgate retrain` for a new report."


def obstacle(workspace: Workspace, state: State, version: int, actor: Actor) -> str | None:
    """Why this person cannot approve this version now."""
    made = state.decision(version)
    if made.verdict == "fail":
        return f"Version {version} failed the gate, and no signature can promote it."
    if version in state.promotions or version in state.signatures:
        return f"Version {version} has been settled already."
    if made.champion != state.champion:
        return f"The champion has changed since the report on version {version}. {_AGAIN}"
    policy = load_policy(workspace, state, version)
    if made.policy != state.policy or Policy.of(workspace.config).changes_since(policy):
        return f"The policy has changed since the report on version {version}. {_AGAIN}"
    if made.waiver_ends and made.waiver_ends < today():
        return f"A waiver that version {version} relies on ended on {made.waiver_ends}. {_AGAIN}"
    audits = StoredAudits(workspace, state, config=load_config_of(workspace, state, version))
    try:
        unchanged = audits.data_hash([*made.train_years, made.test_year]) == made.data_hash
    except DataError:
        unchanged = False
    if not unchanged:
        return f"The audits have changed since the report on version {version}. {_AGAIN}"
    # Dropping the rule is itself a loosening, which the same person may not sign alone.
    policies = [policy, *(load_policy(workspace, state, promoted) for promoted in [*state.promotions][-1:])]
    started_by = state.entry_of(version).actor
    if (
        any(each.signatures.second_person for each in policies)
        and started_by.name.casefold() == actor.name.casefold()
    ):
        return f"{actor.name} started this run, and the policy asks for a second person to approve it."
    return None


def approve(
    workspace: Workspace,
    version: int,
    *,
    reason: str,
    actor: Actor,
    report_hash: str | None = None,
    model_hash: str | None = None,
    acknowledged: Collection[int] | None = None,
) -> None:
    """The hashes are those that the signer saw.

    `acknowledged` are places in `to_acknowledge`; None means all.
    """
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        made = writer.state.decision(version)
        if cause := obstacle(workspace, writer.state, version, actor):
            raise UsageError(cause)
        if report_hash not in (None, made.report.sha256) or model_hash not in (None, made.model.sha256):
            raise UsageError(f"That is not the report or model of version {version}. Open its report again.")
        for stored in (made.report, made.model):
            workspace.files.get(stored)
        findings = load_decision(workspace, writer.state, version).to_acknowledge
        if acknowledged is not None and set(acknowledged) != set(range(len(findings))):
            raise UsageError("To approve, tick every open point to show that you accept it.")
        signed = Signed(
            version=version,
            approved=True,
            reason=reason,
            report_hash=made.report.sha256,
            model_hash=made.model.sha256,
            acknowledged=tuple(findings),
        )
        writer.append(signed, actor)


def reject(workspace: Workspace, version: int, *, reason: str, actor: Actor) -> None:
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        made, standing = writer.state.decision(version), writer.state.standing(version)
        if standing not in ("pending", "superseded"):
            raise UsageError(f"Version {version} awaits no signature. Its standing is “{standing}”.")
        signed = Signed(
            version=version,
            approved=False,
            reason=reason,
            report_hash=made.report.sha256,
            model_hash=made.model.sha256,
        )
        writer.append(signed, actor)
