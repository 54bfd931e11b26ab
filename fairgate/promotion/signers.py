"""Who may put a decision on the record."""

import re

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


def why_not_a_second_person(workspace: Workspace, signer: Actor, starter: Actor) -> str | None:
    """Say why the signer cannot be taken for someone other than whoever started a run, or return None.

    A run is started by a system user, so the two are compared by login name. An address such as
    a.smith@agency.gov may belong to any login, unless FAIRGATE_LOGIN_DOMAIN says that it starts with one.
    """
    (signer_login, signer_domain), (login, domain) = _login(signer), _login(starter)
    if signer_login == login:
        return f"{signer.name} started this run, and the policy asks for a second person to approve it."
    login_domains = ("", (workspace.settings.login_domain or "").casefold())
    same_domain = signer_domain == domain or {signer_domain, domain}.issubset(login_domains)
    is_login = signer.name != signer.subject and not re.search(r"\s", signer.name)
    if signer.identified_by == starter.identified_by != "single sign-on" or (same_domain and is_login):
        return None
    return (
        f"The policy asks for a second person, and '{signer.name}' cannot be compared with the system user "
        f"'{starter.name}', who started this run. Sign with an account that has your login name. Or ask the "
        "platform team to set FAIRGATE_OIDC_NAME_CLAIM to a claim with that name, or FAIRGATE_LOGIN_DOMAIN "
        "if every address starts with it."
    )


def _login(actor: Actor) -> tuple[str, str]:
    """Split `name@domain` or `DOMAIN\\name` into the name and the domain, which may be empty."""
    before, _, name = actor.name.casefold().rpartition("\\")
    name, _, after = name.partition("@")
    return name, after or before
