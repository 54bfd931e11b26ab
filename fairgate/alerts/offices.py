"""Notice when an office that usually sends cases has not sent a month's."""

from collections.abc import Iterator, Mapping
from datetime import date

from fairgate.alerts.store import Problem
from fairgate.core.clock import today
from fairgate.core.records import Record
from fairgate.storage.database import Documents
from fairgate.storage.workspace import Workspace

_USUAL_CASES = 10
_MONTHS_REMEMBERED = 6
"""An office that has sent nothing for this long is taken to have closed."""


class _Month(Record):
    month: str
    first_arrival: date
    places: dict[str, float] = {}
    """The most cases that one file has had from each place. A tab sets a place within another."""

    def has(self, place: str) -> bool:
        """Return whether cases have come from this place, from within it, or from one that holds it."""
        wanted = f"{place}\t"
        return any(wanted.startswith(f"{name}\t") or name.startswith(wanted) for name in self.places)


def note_arrival(workspace: Workspace, month: str, places: Mapping[str, float]) -> None:
    """Record that cases of a month, such as "2024-03", have come from these places."""
    named = {name: cases for name, cases in places.items() if name}
    if not named:
        return
    with _months(workspace).write() as transaction:
        known = transaction.get(month) or _Month(month=month, first_arrival=today())
        most = {name: max(cases, known.places.get(name, 0)) for name, cases in named.items()}
        transaction.put(month, known.model_copy(update={"places": known.places | most}))


def missing_offices(workspace: Workspace) -> Iterator[Problem]:
    """Yield each place that sent two months in a row, and has sent nothing for a later month that is due.

    A month is due `monitoring.late_days` after its first file, or once a file of a later month has come.
    """
    months = _months(workspace).all()[-_MONTHS_REMEMBERED - 2 :]
    late_days = workspace.last_good_config.monitoring.late_days
    for at in range(2, len(months)):
        earlier, last, due = months[at - 2 : at + 1]
        if due is months[-1] and (today() - due.first_arrival).days <= late_days:
            return
        for place, cases in last.places.items():
            is_usual = min(cases, earlier.places.get(place, 0)) >= _USUAL_CASES
            if is_usual and not any(each.has(place) for each in months[at:]):
                name = place.replace("\t", ", ")
                message = (
                    f"No cases of {due.month} have come from {name}, which sent them for {earlier.month} and "
                    f"{last.month}. Its claimants are neither scored nor monitored. Ask it for the file."
                )
                yield Problem(kind="stale", subject=f"cases from {name}", severity="warning", message=message)


def _months(workspace: Workspace) -> Documents[_Month]:
    return Documents(workspace.database, "arrived_places", _Month)
