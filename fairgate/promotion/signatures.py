"""Approve or reject a version, and decide who may sign."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress

from fairgate.audits.closing import stored_years, year_settings
from fairgate.audits.years import data_hash_of
from fairgate.core.clock import today
from fairgate.core.errors import ConfigError, DataError, RecordError, UsageError
from fairgate.gate.policy import Policy
from fairgate.promotion import admission, rules
from fairgate.promotion.retest import retest
from fairgate.promotion.version import ModelVersion
from fairgate.storage.accounts import Accounts
from fairgate.storage.events import Actor, VersionSigned
from fairgate.storage.workspace import Snapshot, Workspace


def why_nobody_can_sign(version: ModelVersion) -> str | None:
    """Return why no reviewer can approve this version now, or None if one can.

    This is the quick check for `status`, the site, alerts and metrics. `approve` also rereads the audits.
    """
    try:
        return _obstacle(version, _seems_to_have_same_audits)
    except ConfigError as error:
        return f"Nothing can be approved until the config is mended. {error}"
    except RecordError as error:
        return str(error)


def why_sample_is_wasted(version: ModelVersion) -> str | None:
    """Return why nobody could approve this version, whatever a follow-up sample showed."""
    obstacle = why_nobody_can_sign(version)
    needs_sample = admission.why_sample_is_needed(version.snapshot.state, version.number)
    return None if obstacle == needs_sample else obstacle


def waiting_obstacles(snapshot: Snapshot) -> dict[int, str | None]:
    """Return, for each pending version, why it cannot be approved, or None if it can."""
    waiting = rules.waiting(snapshot.state, today())
    return {number: why_nobody_can_sign(ModelVersion(snapshot, number)) for number in waiting}


def _obstacle(version: ModelVersion, has_same_audits: Callable[[ModelVersion], bool]) -> str | None:
    snapshot, number = version.snapshot, version.number
    obstacle = admission.why_not_approve(snapshot.state, number, today())
    # The need for a sample comes last, so that nobody draws one for a version that is out of date.
    if obstacle != admission.why_sample_is_needed(snapshot.state, number):
        return obstacle
    remedy = admission.new_report(snapshot.state, number)
    if Policy.of(snapshot.config).changes_since(version.programme_policy):
        return f"The policy has changed since the report on version {number}. {remedy}"
    if not has_same_audits(version):
        return f"The audits have changed since the report on version {number}. {remedy}"
    return obstacle


def why_not_sign(version: ModelVersion, actor: Actor) -> str | None:
    """Return why this person cannot approve this version now, or None if they can."""
    return _obstacle(version, _has_same_audits) or why_someone_else_must_sign(version, actor)


def why_someone_else_must_sign(version: ModelVersion, actor: Actor) -> str | None:
    snapshot, number = version.snapshot, version.number
    runs = {number, version.recorded.follows or number}
    starters = [snapshot.state.entry_of(run).actor for run in runs] if _needs_second_person(version) else []
    reasons = (why_not_a_second_person(snapshot.workspace, actor, starter) for starter in starters)
    return next(filter(None, reasons), None)


def approve(
    workspace: Workspace,
    number: int,
    *,
    reason: str,
    actor: Actor,
    report_hash: str | None = None,
    model_hash: str | None = None,
    acknowledged: Collection[int] | None = None,
) -> tuple[str, ...]:
    """Retest a version on any later audits, promote it, and return the points that the signer accepted.

    The hashes are those that the signer saw. `acknowledged` holds the indexes of the points that they ticked,
    and None means all of them.
    """
    if ModelVersion(workspace.snapshot(), number).standing == "pending":
        retest(workspace, number)
    with workspace.transaction() as ledger:
        version = ModelVersion(ledger, number)
        report, model = version.recorded.report, version.recorded.model
        if obstacle := why_not_sign(version, actor):
            raise UsageError(obstacle)
        if report_hash not in (None, report.sha256) or model_hash not in (None, model.sha256):
            raise UsageError(f"That is not the report or model of version {number}. Open its report again.")
        for stored in (report, model):
            ledger.files.get(stored)  # Raises if it is missing or was altered.
        points = tuple(version.points_to_accept)
        if acknowledged is not None and set(acknowledged) != set(range(len(points))):
            raise UsageError("To approve, tick every open point to show that you accept it.")
        ledger.append(_signature(version, approved=True, reason=reason, points=points), actor)
    return points


def reject(workspace: Workspace, number: int, *, reason: str, actor: Actor) -> None:
    """Reject a version permanently."""
    with workspace.transaction() as ledger:
        version = ModelVersion(ledger, number)
        if version.standing not in ("pending", "superseded"):
            raise UsageError(f"Version {number} awaits no signature. Its standing is “{version.standing}”.")
        ledger.append(_signature(version, approved=False, reason=reason), actor)


def _signature(
    version: ModelVersion, *, approved: bool, reason: str, points: tuple[str, ...] = ()
) -> VersionSigned:
    return VersionSigned(
        version=version.number,
        approved=approved,
        reason=reason,
        report_hash=version.recorded.report.sha256,
        model_hash=version.recorded.model.sha256,
        acknowledged=points,
    )


def _seems_to_have_same_audits(version: ModelVersion) -> bool:
    """Like `_has_same_audits`, but use the ledger or cached counts where they suffice."""
    snapshot, state = version.snapshot, version.snapshot.state
    changes = [state.purged_at, *(state.audits_changed_at.get(year, 0) for year in version.years)]
    if version.recorded.follows is None and max(changes) < state.decided_at[version.number]:
        return True
    if year_settings(version.signed_config) == year_settings(snapshot.config):
        with suppress(DataError):
            years = stored_years(snapshot)
            if years.keys() >= set(version.years):
                return data_hash_of(years[year] for year in version.years) == version.recorded.data_hash
    return _has_same_audits(version)


def _has_same_audits(version: ModelVersion) -> bool:
    from fairgate.audits.stored import StoredAudits  # Only now, as it imports pandas.

    audits = StoredAudits(version.snapshot, config=version.signed_config)
    try:
        return audits.data_hash(version.years) == version.recorded.data_hash
    except DataError:
        return False


def _needs_second_person(version: ModelVersion) -> bool:
    """Return whether this policy or the last promoted one asks for a second person.

    Removing the rule loosens the policy, so that change needs a second person too.
    """
    last_promoted = [ModelVersion(version.snapshot, n) for n in list(version.snapshot.state.promotions)[-1:]]
    return any(each.policy.signatures.second_person for each in [version, *last_promoted])


def check_signer(workspace: Workspace, actor: Actor, reason: str) -> None:
    """Raise unless a reason is given and this person may sign."""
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
    """Return why the signer may be the person who started a run, or None if they clearly differ.

    A run is started by a system user, so the two are compared by login name. An address such as
    a.smith@agency.gov could belong to any login, unless FAIRGATE_LOGIN_DOMAIN says that it starts with one.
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
