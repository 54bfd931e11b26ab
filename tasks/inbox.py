"""Tasks for runs that nobody is watching."""

from collections.abc import Callable

from fairgate.alerts.delivery import raise_alerts
from fairgate.alerts.store import Problem
from fairgate.core.errors import DataError
from fairgate.intake.sources import file_name
from fairgate.ops import inbox
from fairgate.ops.due import Due, give_up, retraining_due
from fairgate.ops.inbox import Arrival, Job
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import step


@step("look in the inbox", retries=2)
def arrivals(workspace: str, job: Job) -> list[Arrival]:
    """Cases wait in the inbox while there is no champion that could take them."""
    opened = Workspace(workspace)
    state = opened.state()
    ready = {"ingest": True, "score": state.serving, "monitor": state.champion}[job]
    return inbox.arrivals(opened, job) if ready else []


@step("note a file as taken", retries=2)
def mark_taken(
    workspace: str, arrival: Arrival, refusal: str | None = None, *, refused: bool = False
) -> None:
    opened = Workspace(workspace)
    if refusal:
        name = file_name(arrival.source)
        raise_alerts(
            opened, [Problem(kind="data_refused", subject=name, severity="critical", message=refusal)]
        )
    inbox.mark_taken(opened, arrival, refused=refused or bool(refusal))


def take_each(workspace: str, job: Job, work: Callable[[str], object]) -> None:
    """One bad file does not hold up the rest."""
    for arrival in arrivals(workspace, job):
        try:
            work(arrival.source)
        except DataError as error:
            mark_taken(workspace, arrival, str(error))
        else:
            mark_taken(workspace, arrival)


def scores_path(workspace: str, source: str) -> str:
    return f"{inbox.inbox_folder(Workspace(workspace), 'scored')}/{file_name(source)}.scores.csv"


@step("see whether retraining is due", retries=2)
def due_retraining(workspace: str) -> tuple[Due | None, str | None]:
    """With it, the newest file in the inbox's `caseload` folder."""
    opened = Workspace(workspace)
    return retraining_due(opened), next(
        (source for *_, source in reversed(inbox.settled_files(opened, "caseload"))), None
    )


@step("note a refusal", retries=2)
def note_refusal(workspace: str, due: Due) -> None:
    give_up(Workspace(workspace), due)
