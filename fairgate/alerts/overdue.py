"""Alerts for results that stay overdue: those of a follow-up sample, or of the champion's flags."""

from collections.abc import Iterator
from datetime import timedelta

from fairgate.alerts.store import Problem
from fairgate.core.clock import now, today
from fairgate.gate.wording import display_name
from fairgate.promotion import rules
from fairgate.promotion.follow_ups import results_of
from fairgate.promotion.version import ModelVersion
from fairgate.storage.casework_figures import Caseworks
from fairgate.storage.snapshot import Snapshot

_OVERDUE = timedelta(days=90)
_MOST_MISSING = 0.25


def overdue_results(snapshot: Snapshot) -> Iterator[Problem]:
    """Report the results whose absence, after 90 days, keeps wrong flags from being tested."""
    state, due = snapshot.state, now() - _OVERDUE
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
        f"Results are over {_OVERDUE.days} days overdue. {cause} Without them, the wrong flags of version "
        f"{version.number} cannot be tested by {attributes}. {remedy}"
    )
    return Problem(kind="untested", subject=subject, severity="warning", message=message)
