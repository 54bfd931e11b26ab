"""Who may put a decision on the record."""

from fairgate.core.errors import UsageError
from fairgate.storage.accounts import Accounts
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace


def check_signer(workspace: Workspace, actor: Actor, reason: str) -> None:
    """Raise unless there is a reason, and this person may act on it."""
    if not reason.strip():
        raise UsageError("The record needs a reason. Say why in a sentence.")
    check_not_a_viewer(workspace, actor)
    if workspace.shared and not actor.has_account:
        raise UsageError("On a shared database this takes a reviewer's account. Add --as NAME.")


def check_not_a_viewer(workspace: Workspace, actor: Actor) -> None:
    """Raise if this is an account without the reviewer's role."""
    if actor.has_account and Accounts(workspace.database).role_of(actor) != "reviewer":
        raise UsageError(f"'{actor.name}' may only view. This takes a reviewer's account.")
