"""The stages that try waiting versions on the inbox's files of cases."""

from fairgate.core.clock import today
from fairgate.core.records import digest
from fairgate.ops import inbox
from fairgate.promotion import rules
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import stage


@stage("try the waiting versions")
def _try_waiting_versions(workspace: Workspace, source: str) -> None:
    from fairgate.scoring.trial import (
        try_waiting_versions,
    )  # Most runs have no need of the models' libraries.

    try_waiting_versions(workspace.snapshot(), source)


def on_scored_file(workspace: Workspace, source: str) -> bool:
    """Try them on a file, and return whether that ran. A fault here must not affect the champion's list."""
    if not rules.waiting(workspace.state(), today()):
        return False
    return _try_waiting_versions(workspace, source, return_state=True).is_completed()


def on_unscored_files(workspace: Workspace) -> None:
    """While no model may score, files wait in the inbox. Try each waiting version on each of them once."""
    state = workspace.state()
    waiting = rules.waiting(state, today())
    if not waiting or rules.serving(state, today()):
        return
    tried = Documents(workspace.database, "tried", inbox.Arrival)
    for arrival in inbox.arrivals(workspace, "score"):
        key = digest([arrival.key, waiting])
        if not tried.get(key) and on_scored_file(workspace, arrival.source):
            with tried.write() as transaction:
                transaction.put(key, arrival)
