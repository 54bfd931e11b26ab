"""Work that is killed just before its nth write. It runs in a child process."""

import itertools
import os
import signal
import sys

import sqlalchemy as sa

from fairgate.audits.ingest import ingest_file
from fairgate.promotion.decide import retrain
from fairgate.promotion.signatures import approve
from fairgate.registry.sync import sync_registry
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace


def ingest(workspace, source):
    assert ingest_file(workspace, source).status != "refused"


def promote_by_signature(workspace, _):
    if workspace.state().champion is None:
        approve(workspace, 1, reason="Read.", actor=Actor.system_user())
    sync_registry(workspace)


def promote_at_once(workspace, _):
    retrain(workspace)
    sync_registry(workspace)


def killed_at(nth, work, root, source):
    """A write is a file put in place, or a commit that changed the records or MLflow."""
    writes, changed = itertools.count(1), set()

    def count():
        if next(writes) == nth:
            os.kill(os.getpid(), signal.SIGKILL)

    @sa.event.listens_for(sa.Engine, "before_cursor_execute")
    def note(connection, _cursor, statement, *_):
        if statement.lstrip().startswith(("INSERT", "UPDATE", "DELETE")):
            changed.add(connection)

    @sa.event.listens_for(sa.Engine, "commit")
    def before_commit(connection):
        if connection in changed:
            changed.discard(connection)
            count()

    sys.addaudithook(lambda event, given: event == "os.rename" and str(root) in str(given[1]) and count())
    work(Workspace(root), source)
