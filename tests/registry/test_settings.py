"""Fairgate's use of MLflow leaves the user's own as it was."""

import logging
import os

import mlflow
import pytest

from fairgate.registry.client import mlflow_client, mlflow_settings, tracking_uri
from fairgate.registry.sync import sync_registry
from tests.registry.support import NAME, client_of

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    monkeypatch.delenv(TIMEOUT, raising=False)


def register_again(workspace):
    client_of(workspace).delete_registered_model(NAME)
    sync_registry(workspace)


def test_a_variable_is_set_for_fairgates_calls(registered):
    with mlflow_client(registered):
        assert os.environ[TIMEOUT] == "20"


def test_the_users_own_value_wins(monkeypatch):
    monkeypatch.setenv(TIMEOUT, "300")
    with mlflow_settings():
        assert os.environ[TIMEOUT] == "300"
    assert os.environ[TIMEOUT] == "300"


def test_calls_that_overlap_keep_the_settings_until_the_last_ends():
    first = mlflow_settings()
    first.__enter__()
    with mlflow_settings():
        first.__exit__(None, None, None)
        assert TIMEOUT in os.environ
    assert TIMEOUT not in os.environ


def test_registering_leaves_the_environment_as_it_was(registered):
    before = dict(os.environ)
    register_again(registered)
    assert dict(os.environ) == before


def test_registering_leaves_a_loggers_level_as_it_was(registered, caplog):
    caplog.set_level(logging.INFO, "mlflow")
    register_again(registered)
    assert logging.getLogger("mlflow").level == logging.INFO


def test_registering_leaves_the_users_tracking_address_and_run_as_they_were(registered, replaced):
    mlflow.set_tracking_uri(tracking_uri(replaced))
    try:
        with mlflow.start_run(experiment_id="0") as own:
            register_again(registered)
            assert mlflow.get_tracking_uri() == tracking_uri(replaced)
            assert mlflow.active_run().info.run_id == own.info.run_id
            assert mlflow.get_run(own.info.run_id).data.params == {}
    finally:
        mlflow.set_tracking_uri(None)
