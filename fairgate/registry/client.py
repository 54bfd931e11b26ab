"""An MLflow client for a workspace, wherever that workspace now lies."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import URL

from fairgate.core.errors import FairgateError
from fairgate.storage.files import write_whole
from fairgate.storage.workspace import Workspace

_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def tracking_uri(workspace: Workspace) -> str:
    local = URL.create("sqlite", database=str(workspace.store / "mlflow.db"))
    return workspace.settings.mlflow_url or local.render_as_string()


@contextmanager
def mlflow_client(workspace: Workspace) -> Iterator[MlflowClient]:
    for noisy in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    uri = tracking_uri(workspace)
    with FileLock(workspace.store / "mlflow.lock"):
        if not workspace.settings.mlflow_url:
            _prepare_local(workspace.store)
        try:
            yield MlflowClient(uri, uri)
        except MlflowException as error:
            raise FairgateError(
                f"MLflow did not answer as it should ({error.error_code}). The ledger is not affected. "
                "Check FAIRGATE_MLFLOW_URL and its credentials, then run `fairgate verify --repair`."
            ) from None


def experiment_id(client: MlflowClient, workspace: Workspace, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        return str(experiment.experiment_id)
    return client.create_experiment(
        name, None if workspace.settings.mlflow_url else _artifacts(workspace.store)
    )


def _artifacts(store: Path) -> str:
    return (store / "mlflow").as_uri()


def _prepare_local(store: Path) -> None:
    """MLflow keeps absolute paths, so a moved workspace would break and a copy would use the
    original's files.
    """
    database, marker, here = store / "mlflow.db", store / "mlflow.home", _artifacts(store)
    if not database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        # Its many migrations are not one transaction, so a crash must not leave half of them under the real
        # name.
        fresh = store / "mlflow.new"
        for leftover in store.glob("mlflow.new*"):
            leftover.unlink()
        built = SqlAlchemyStore(URL.create("sqlite", database=str(fresh)).render_as_string(), here)
        built.engine.dispose()
        write_whole(marker, here.encode())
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
        write_whole(marker, here.encode())
