"""The ledger's write lock on PostgreSQL, when its connection or its holder fails."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from fairgate.audits.retention import place_hold, sweep
from fairgate.errors import FairgateError
from fairgate.storage import database
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace
from tests.support import wait_until
from tests.workspaces import WHY, configure

HOLD_THE_LOCK = """
import sys
from fairgate.storage import database, workspace
database._SILENCE_SECONDS = 2
with workspace.Workspace(sys.argv[1]).transaction():
    print(flush=True)
    input()
"""


@pytest.fixture
def root(services, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRGATE_DATABASE_URL", services.env["FAIRGATE_DATABASE_URL"])
    return configure(tmp_path, name=tmp_path.name).root


def ask(services, query):
    return services.postgres_tool("psql", "-At", "-c", query, text=True).stdout.strip()


def commit_a_file(root):
    place_hold(Workspace(root), ids=["7"], people=[], years=[], reason=WHY, actor=Actor.system_user())


def assert_the_file_is_there(root):
    workspace = Workspace(root)
    (hold,) = workspace.state().holds.values()
    assert workspace.files.get(hold.ids)


def test_a_sweep_that_has_lost_the_lock_deletes_nothing(services, root):
    with pytest.raises(FairgateError, match="records database"), Workspace(root).transaction() as ledger:
        holder = ledger._writer.connection.scalar(sa.select(sa.func.pg_backend_pid()))
        ask(services, f"SELECT pg_terminate_backend({holder})")
        commit_a_file(root)
        sweep(ledger)
    assert_the_file_is_there(root)


def test_a_sweep_that_waited_sees_what_was_committed_whatever_the_default_isolation(
    services, root, monkeypatch
):
    monkeypatch.setenv("PGOPTIONS", r"-c default_transaction_isolation=repeatable\ read")
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"

    def sweep_next():
        with Workspace(root).transaction() as ledger:
            sweep(ledger)

    with ThreadPoolExecutor() as pool:
        # Both queue behind this, and PostgreSQL serves them in order.
        with Workspace(root).transaction():
            writer = pool.submit(commit_a_file, root)
            wait_until(lambda: ask(services, waiting) == "1")
            sweeper = pool.submit(sweep_next)
            wait_until(lambda: ask(services, waiting) == "2")
        writer.result(), sweeper.result()
    assert_the_file_is_there(root)


def test_a_slow_writer_keeps_the_lock_and_a_frozen_one_loses_it(root, monkeypatch):
    command = [sys.executable, "-c", HOLD_THE_LOCK, root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            time.sleep(3)
            with monkeypatch.context() as patch, pytest.raises(FairgateError, match="Another run"):
                patch.setattr(database, "_WAIT_SECONDS", 1)
                commit_a_file(root)
            holder.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(database, "_WAIT_SECONDS", 30)
            commit_a_file(root)
        finally:
            holder.kill()
    assert_the_file_is_there(root)
