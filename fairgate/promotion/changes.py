"""Say what a command did to the model in service."""

from datetime import date

from fairgate.core.records import Record
from fairgate.promotion import rules
from fairgate.storage.state import State


class ServiceChange(Record):
    served_before: int | None
    serves_now: int | None
    fault: bool
    """Audits showed that the champion fails, or could not test it. Nobody asked for this change."""
    message: str


def service_change(before: State, after: State, day: date) -> ServiceChange | None:
    """What has changed in the model that serves, or in the evidence for it, between two states."""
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
