"""Stop, restart or take back the model in service."""

from collections.abc import Sequence

from fairgate.core.errors import UsageError
from fairgate.gate.policy import Policy
from fairgate.storage.accounts import Accounts
from fairgate.storage.events import FAIRGATE, Actor, BlockCheckFailed, Resumed, RolledBack, Suspended
from fairgate.storage.files import StoredFile
from fairgate.storage.ledger import Writer
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace


def check_signer(workspace: Workspace, actor: Actor, reason: str) -> None:
    if not reason.strip():
        raise UsageError("The record needs a reason. Say why in a sentence.")
    if actor.identified_by == "account":
        reviewers = {
            account.name for account in Accounts(workspace.database).all() if account.role == "reviewer"
        }
        if actor.name not in reviewers:
            raise UsageError(f"'{actor.name}' may only view. This takes a reviewer's account.")
    elif workspace.shared:
        raise UsageError("On a shared database this takes a reviewer's account. Add --as NAME.")


def champion_of(state: State) -> int:
    if state.champion is None:
        raise UsageError("There is no champion yet. Run `fairgate retrain`, then `fairgate approve`.")
    return state.champion


def serving_version(state: State) -> int:
    """The version that may score now."""
    version = champion_of(state)
    if state.suspended:
        raise UsageError(
            f"Version {version} is suspended, so nothing is scored. See `fairgate status`, "
            "then `resume` or `rollback`."
        )
    if state.expired(version):
        raise UsageError(
            f"The promotion of version {version} ended on {state.ends(version)}. "
            "Run `fairgate retrain` for a new decision."
        )
    return version


def suspend(workspace: Workspace, *, reason: str, actor: Actor) -> None:
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        version = champion_of(writer.state)
        if not writer.state.suspended:
            writer.append(Suspended(version=version, reason=reason), actor)


def resume(workspace: Workspace, *, reason: str, actor: Actor) -> None:
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        version = champion_of(writer.state)
        if not writer.state.suspended:
            raise UsageError(f"Version {version} is not suspended.")
        writer.append(Resumed(version=version, reason=reason), actor)


def rollback(workspace: Workspace, *, reason: str, actor: Actor) -> None:
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        state = writer.state
        version = champion_of(state)
        if len(state.lineage) < 2:
            raise UsageError("There is no earlier champion to restore. To stop scoring, use `suspend`.")
        earlier = state.lineage[-2]
        if earlier in state.block_failures or state.expired(earlier):
            cause = (
                "has since failed a block check"
                if earlier in state.block_failures
                else "has run out its time"
            )
            raise UsageError(
                f"Version {earlier} {cause}, so it cannot be restored. To stop scoring, use `suspend`."
            )
        workspace.files.get(state.decision(earlier).model)
        writer.append(RolledBack(version=version, restored=earlier, reason=reason), actor)


def record_block_failure(
    writer: Writer, version: int, checks: Sequence[str], policy: Policy, report: StoredFile | None = None
) -> None:
    """The same evidence does not overrule a person who has seen it and resumed."""
    failure = BlockCheckFailed(version=version, checks=tuple(checks), report=report)
    earlier = (entry.event for entry in writer.state.entries if isinstance(entry.event, BlockCheckFailed))
    if any((each.version, each.checks) == (version, failure.checks) for each in earlier):
        return
    writer.append(failure, FAIRGATE)
    if policy.gate.on_champion_failure == "suspend" and version not in writer.state.suspended_versions:
        writer.append(Suspended(version=version, reason=f"It failed a block check. {checks[0]}"), FAIRGATE)


ACTIONS = {"rollback": rollback, "suspend": suspend, "resume": resume}
