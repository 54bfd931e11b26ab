"""Open an MLflow client for a workspace, even after the workspace has moved or MLflow has been upgraded."""

import logging
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, LifecycleStage
from mlflow.exceptions import MlflowException
from sqlalchemy import URL

from fairgate.core.errors import FairgateError
from fairgate.storage.files import write_atomically
from fairgate.storage.workspace import Workspace

_VARIABLES = {
    # MLflow would otherwise wait minutes for a server that is down. The next run catches it up.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # It would copy the uv project of the current folder into the model.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
_NOISY_LOGGERS = ("mlflow", "alembic", "urllib3")
DATABASE_FILE = "mlflow.db"
HOME_FILE = "mlflow.home"
"""Holds the URI of the artifact folder that the database's absolute paths refer to."""
_OTHER_SCHEMA = "out-of-date database schema"
"""MLflow's message for a database that another version of it created, whether older or newer."""
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


class _SharedSettings:
    """Process-wide variables and log levels. The first caller sets them, and the last restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._undo = ExitStack()

    def enter(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._apply()

    def leave(self) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._undo.close()

    def _apply(self) -> None:
        for name, value in _VARIABLES.items():
            if name not in os.environ:
                os.environ[name] = value
                self._undo.callback(os.environ.pop, name, None)
        for logger in map(logging.getLogger, _NOISY_LOGGERS):
            self._undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)


_settings = _SharedSettings()


@contextmanager
def mlflow_settings() -> Iterator[None]:
    """Make MLflow quiet and quick to give up, except where the user has set a variable."""
    _settings.enter()
    try:
        yield
    finally:
        _settings.leave()


def tracking_uri(workspace: Workspace) -> str:
    return workspace.settings.mlflow_url or local_uri(workspace.store)


def local_uri(store: Path) -> str:
    return URL.create("sqlite", database=str(store / DATABASE_FILE)).render_as_string()


@contextmanager
def mlflow_client(workspace: Workspace) -> Iterator[MlflowClient]:
    uri = tracking_uri(workspace)
    with mlflow_settings(), FileLock(workspace.store / "mlflow.lock"):
        if not workspace.settings.mlflow_url:
            _prepare_local(workspace.store)
        with explain_mlflow_errors():
            try:
                client = MlflowClient(uri, uri)
            except MlflowException as error:
                if workspace.settings.mlflow_url or _OTHER_SCHEMA not in error.message:
                    raise
                _upgrade_local(workspace.store)
                client = MlflowClient(uri, uri)
            yield client


@contextmanager
def explain_mlflow_errors() -> Iterator[None]:
    """Replace an MLflow error with one that names the fix."""
    try:
        yield
    except MlflowException as error:
        if _OTHER_SCHEMA in error.message:
            raise FairgateError(
                "MLflow's database was made by another version of MLflow. The ledger is not affected. Back "
                "the database up, run `mlflow db upgrade` on it, then run `fairgate verify --repair`."
            ) from None
        raise FairgateError(
            f"MLflow did not answer as it should ({error.error_code}). The ledger is not affected. "
            "Check FAIRGATE_MLFLOW_URL and its credentials, then run `fairgate verify --repair`."
        ) from None


def experiment_id(client: MlflowClient, workspace: Workspace, name: str) -> str:
    """Find or create an experiment. A deleted one keeps its name and refuses runs, so it is restored."""
    if experiment := client.get_experiment_by_name(name):
        restore_experiment(client, experiment)
        return str(experiment.experiment_id)
    location = None if workspace.settings.mlflow_url else _artifact_root(workspace.store)
    return client.create_experiment(name, location)


def restore_experiment(client: MlflowClient, experiment: Experiment) -> None:
    if experiment.lifecycle_stage == LifecycleStage.DELETED:
        client.restore_experiment(experiment.experiment_id)


def _artifact_root(store: Path) -> str:
    return (store / "mlflow").as_uri()


def _upgrade_local(store: Path) -> None:
    """Upgrade the local database to the schema of the installed MLflow.

    MLflow's migrations are not atomic, so they run on a copy, which is then written back in one transaction.
    """
    with tempfile.TemporaryDirectory(dir=store, prefix="mlflow.upgrade") as folder:
        _copy_database(store / DATABASE_FILE, Path(folder, DATABASE_FILE))
        command = [sys.executable, "-m", "mlflow", "db", "upgrade", local_uri(Path(folder))]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            raise FairgateError(
                f"The installed MLflow cannot upgrade {store / DATABASE_FILE}, which a newer one may have "
                "made. The ledger is not affected. Install that MLflow again, or move the file away and "
                "run `fairgate verify --repair`."
            )
        _copy_database(Path(folder, DATABASE_FILE), store / DATABASE_FILE)


def _copy_database(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def _prepare_local(store: Path) -> None:
    """Create the local database, or update its paths if the workspace has moved.

    MLflow stores absolute paths, so a moved workspace would break and a copy would use the original's files.
    """
    database = store / DATABASE_FILE
    marker = store / HOME_FILE
    here = _artifact_root(store)
    if not database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        # Its many migrations are not one transaction, so a crash must not leave half of them under the real
        # name.
        fresh = store / "mlflow.new"
        for leftover in store.glob("mlflow.new*"):
            leftover.unlink()
        built = SqlAlchemyStore(URL.create("sqlite", database=str(fresh)).render_as_string(), here)
        built.engine.dispose()
        write_atomically(marker, here.encode())
        fresh.replace(database)
    before = marker.read_text(encoding="utf-8")
    if before != here:
        with closing(sqlite3.connect(database)) as connection, connection:
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1) "
                    f"WHERE instr({column} || '/', :before || '/') = 1",
                    {"here": here, "before": before},
                )
        write_atomically(marker, here.encode())
