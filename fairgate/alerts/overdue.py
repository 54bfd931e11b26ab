"""Find what is overdue: the results of a sample or of the champion's flags, and an office's monthly file."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from fairgate.alerts.store import Problem
from fairgate.core.clock import now, today
from fairgate.core.records import Record
from fairgate.gate.wording import display_name
from fairgate.promotion import rules
from fairgate.promotion.shared_evidence import results_of
from fairgate.promotion.version import ModelVersion
from fairgate.storage.casework_figures import Caseworks
from fairgate.storage.database import Documents
from fairgate.storage.workspace import Snapshot, Workspace

OVERDUE = timedelta(days=90)
_MOST_MISSING = 0.25
_USUAL_CASES = 10
_MONTHS_REMEMBERED = 6
"""An office that has sent nothing for this long is assumed to have closed."""


def overdue_results(snapshot: Snapshot) -> Iterator[Problem]:
    """Yield a problem for each set of results that is 90 days late and blocks the test of wrong flags."""
    state, due = snapshot.state, now() - OVERDUE
    models = {
        state.decision(number).model: number
        for number in [*rules.waiting(state, today()), *state.lineage[-1:]]
    }
    for number, sample in state.samples.items():
        missing = sample.cases - results_of(state, number)
        version = models.get(state.decision(sample.version).model)
        if (
            version
            and missing > _MOST_MISSING * sample.cases
            and state.entries[state.drawn_at[number] - 1].at < due
        ):
            cause = f"Follow-up sample {number} still lacks {missing:,} of its {sample.cases:,} results."
            remedy = f"Give them with `fairgate findings FILE --sample {number}`."
            yield _problem(ModelVersion(snapshot, version), f"sample {number}", cause, remedy)

    # A programme that has never given findings does not use them.
    casework = Caseworks(snapshot.workspace.database).get(str(state.champion)) if state.champion else None
    if casework is None:
        return
    lists = [
        entry.at
        for entry in state.runs
        if entry.number in state.lists and state.lists[entry.number] not in state.withdrawn_lists
        if entry.event.kind == "scores" and entry.event.version == state.champion and entry.at < due
    ]
    marked = sum(each.must_work for each in casework.totals)
    unworked = marked - sum(each.must_work_worked for each in casework.totals)
    if any(sent > casework.at for sent in lists):
        cause = f"No findings have come since {casework.at.date()}."
    elif lists and unworked and casework.basis is None:
        cause = f"{unworked:,} of the {marked:,} flags marked `must_work` have no result."
    else:
        return
    remedy = "Have the marked flags worked, and give the results with `fairgate findings FILE`."
    yield _problem(ModelVersion.champion(snapshot), f"findings, version {state.champion}", cause, remedy)


def _problem(version: ModelVersion, subject: str, cause: str, remedy: str) -> Problem:
    attributes = ", ".join(map(display_name, version.policy.groups))
    message = (
        f"Results are over {OVERDUE.days} days overdue. {cause} Without them, the wrong flags of version "
        f"{version.number} cannot be tested by {attributes}. {remedy}"
    )
    return Problem(kind="untested", subject=subject, severity="warning", message=message)


class _Month(Record):
    month: str
    first_arrival: date
    places: dict[str, float] = {}
    """The largest number of cases in one file from each place. Tabs separate the levels of a place's name."""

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
