"""Choosing a Prefect server that exists. The temporary one is tested in tests/system."""

import os

import pytest
from filelock import FileLock
from prefect import flow
from prefect.client.orchestration import get_client
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from fairgate.core.errors import FairgateError
from fairgate.ops.engine import PrefectAddress, known_server, prefect_engine, stack_file
from fairgate.storage.files import write_atomically
from tests.support import free_port
from tests.workspaces import configure, workspace_of


@pytest.fixture
def empty(tmp_path):
    return workspace_of(configure(tmp_path / "empty"))


@pytest.fixture
def unset(monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")


def leave_note(workspace, url):
    """Write the note that `up` writes, and return the lock that it holds."""
    write_atomically(stack_file(workspace), PrefectAddress(url, "fairgate:secret").to_json())
    return FileLock(stack_file(workspace).with_suffix(".lock"))


def test_no_server_is_known_by_default(empty, unset):
    with known_server(empty) as found:
        assert not found


def test_the_server_of_up_is_used_while_it_runs(empty, prefect_server, unset):
    with leave_note(empty, prefect_server), known_server(empty) as found:
        assert found
        assert get_current_settings().api.auth_string.get_secret_value() == "fairgate:secret"


def test_using_the_server_of_up_changes_nothing_outside(empty, prefect_server, unset):
    environment = dict(os.environ)
    settings = get_current_settings()
    with leave_note(empty, prefect_server), prefect_engine(empty):
        assert dict(os.environ) == environment
    assert get_current_settings() == settings


def test_a_note_left_by_a_killed_up_is_ignored(empty, prefect_server, unset):
    leave_note(empty, prefect_server)
    with known_server(empty) as found:
        assert not found


def test_a_server_of_up_that_does_not_answer_is_named(empty, unset):
    lock = leave_note(empty, f"http://127.0.0.1:{free_port()}/api")
    with lock, pytest.raises(FairgateError, match="fairgate up"), prefect_engine(empty):
        pass


@pytest.mark.parametrize("url", ["http://me:hunter2@127.0.0.1:{port}/api", "127.0.0.1:{port}"])
def test_an_unreachable_server_is_named_without_its_address(empty, monkeypatch, url):
    monkeypatch.setenv("PREFECT_API_URL", url.format(port=free_port()))
    with pytest.raises(FairgateError, match="PREFECT_API_URL") as raised, prefect_engine(empty):
        pass
    assert "hunter2" not in str(raised.value)


def test_an_address_that_is_not_the_api_is_refused(empty, prefect_server, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_server.removesuffix("/api"))
    with pytest.raises(FairgateError, match="PREFECT_API_URL"), prefect_engine(empty):
        pass


def test_inside_a_users_flow_a_flow_is_its_subflow(empty, prefect_server, unset):
    @flow
    def inner():
        return flow_run.parent_flow_run_id

    @flow
    def outer():
        with prefect_engine(empty):
            assert str(get_client(sync_client=True).api_url).rstrip("/") == prefect_server
            assert inner() == flow_run.id

    outer()
    assert not (empty.store / "prefect").exists()
