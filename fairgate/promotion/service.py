"""Suspend, resume or roll back the model in service, and describe how service has changed."""

from collections.abc import Collection
from datetime import date

from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.core.records import Record
from fairgate.promotion import admission, rules
from fairgate.promotion.retest import retest
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Actor, ChampionRolledBack, ScoringResumed, ScoringSuspended
from fairgate.storage.state import State, Suspension
from fairgate.storage.workspace import Workspace


def suspend(workspace: Workspace, *, reason: str, actor: Actor) -> None:
    """Stop every version from scoring until a reviewer resumes. Each stop is recorded with its own reason."""
    with workspace.transaction() as ledger:
        ledger.append(ScoringSuspended(version=ModelVersion.champion(ledger).number, reason=reason), actor)


def suspensions_in_force(workspace: Workspace) -> list[int]:
    snapshot = workspace.snapshot()
    return [each.number for each in snapshot.state.suspensions_of(ModelVersion.champion(snapshot).number)]


def resume(
    workspace: Workspace, suspensions: Collection[int], *, reason: str, actor: Actor
) -> list[Suspension]:
    """Lift the suspensions with these numbers, and return them.

    Any suspension recorded meanwhile stays in force, including one from the retest that this runs first.
    """
    retest(workspace, ModelVersion.champion(workspace.snapshot()).number)
    with workspace.transaction() as ledger:
        if obstacle := admission.why_not_resume(ledger.state, suspensions):
            raise UsageError(obstacle)
        lifted = [ledger.state.suspensions[number] for number in sorted(set(suspensions))]
        lifts = tuple(each.number for each in lifted)
        ledger.append(
            ScoringResumed(version=ModelVersion.champion(ledger).number, reason=reason, lifts=lifts), actor
        )
    return lifted


def rollback(workspace: Workspace, champion: int | None, *, reason: str, actor: Actor) -> None:
    """Retest the previous champion on all audits, and restore it. `champion` must still be the champion."""
    snapshot = workspace.snapshot()
    champion = champion or ModelVersion.champion(snapshot).number
    for earlier in snapshot.state.lineage[-2:-1]:
        retest(workspace, earlier)
    with workspace.transaction() as ledger:
        state = ledger.state
        if state.champion != champion:
            raise UsageError(f"Version {champion} is no longer the champion. See how things stand now.")
        if obstacle := admission.why_not_roll_back(state, today()):
            raise UsageError(obstacle)
        restored = state.lineage[-2]
        ledger.files.get(state.decision(restored).model)
        ledger.append(ChampionRolledBack(version=champion, restored=restored, reason=reason), actor)


class ServiceChange(Record):
    """A change in which model version scores, or a new problem with the champion."""

    served_before: int | None
    """The version that could score before, or None."""
    serves_now: int | None
    """The version that can score now, or None."""
    fault: bool
    """Whether the champion failed a test or could not be tested."""
    message: str
    """A description of the change."""


def service_change(before: State, after: State, day: date) -> ServiceChange | None:
    """Return what changed between two states in the model that serves or its evidence, if anything."""
    served_before = rules.serving(before, day)
    serves_now = rules.serving(after, day)
    faults = _new_faults(before, after)
    if served_before == serves_now and not faults:
        return None
    if serves_now is None:
        outcome = f"Version {after.champion} is suspended, and nothing is scored."
    elif serves_now == served_before:
        outcome = "It is still scoring."
    else:
        outcome = f"Version {serves_now} now scores."
    if serves_now is None and not after.suspensions_of(after.champion):
        outcome = "Nothing is scored."
    message = " ".join([*faults, outcome])
    return ServiceChange(
        served_before=served_before, serves_now=serves_now, fault=bool(faults), message=message
    )


def _new_faults(before: State, after: State) -> list[str]:
    champion = after.champion
    events = [entry.event for entry in after.entries[len(before.entries) :]]
    own = [each for each in events if each.kind == "reassessment" and each.version == champion]
    failures = [failure for each in own for failure in each.new_failures]
    retests = [each for each in own if each.source == "later_audits"]
    faults = []
    if failures:
        faults.append(f"The champion, version {champion}, failed a block check. {failures[0].failures[0]}")
    if retests and retests[-1].untested:
        causes = " ".join(retests[-1].untested)
        faults.append(f"The champion, version {champion}, could not be tested on all stored audits. {causes}")
    return faults
