"""Work that is killed just before its nth write. It runs in a child process."""

import itertools
import os
import signal
import sys

import sqlalchemy as sa

import fairgate
from tests.workspaces import sign

SLOW_IMPORTS = [
    "fairgate.api",
    "fairgate.audits.batch",
    "fairgate.flows.ingest",
    "fairgate.flows.retrain",
    "fairgate.monitoring.realised",
    "fairgate.registry.sync",
    "fairgate.reports.charts",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
]
"""Imported once, before the children are forked."""


def ingest(programme, source):
    assert not programme.ingest(source).refused


def promote_by_signature(programme):
    if programme.service().champion is None:
        sign(programme, 1)
    else:
        programme.retest()  # Any later run catches MLflow up.


def promote_at_once(programme):
    programme.retrain()


def killed_at(nth, work, root):
    """A write is a file put in place, or a commit that changed the records or MLflow."""
    writes = itertools.count(1)
    changed = set()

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

    def before_rename(event, arguments):
        if event == "os.rename" and str(root) in str(arguments[1]):
            count()

    sys.addaudithook(before_rename)
    work(fairgate.open(root))
