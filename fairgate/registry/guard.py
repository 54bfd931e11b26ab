"""Stop a model that was loaded from MLflow from flagging when it may not serve, or cannot find out.

The model asks an authority: its ledger if it can reach that, or else the tags in MLflow.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

import mlflow
import sqlalchemy as sa
from mlflow.utils.file_utils import local_file_uri_to_path

from fairgate.core.clock import now, today
from fairgate.core.errors import FairgateError, RecordError, UsageError
from fairgate.core.records import Record
from fairgate.promotion.rules import why_not_serving
from fairgate.registry import tags
from fairgate.registry.client import DATABASE_FILE, HOME_FILE, local_uri, mlflow_settings
from fairgate.storage.database import Database, ledger_table
from fairgate.storage.files import FileStore
from fairgate.storage.ledger import Ledger, Link, replay
from fairgate.storage.moves import MovedError, find_move
from fairgate.storage.settings import Settings
from fairgate.storage.state import State

REMOTE_INTERVAL = timedelta(seconds=10)

Ruling = Callable[[date], str | None]
"""Returns why the model may not flag on a given day, or None if it may."""
log = logging.getLogger(__name__)
PATIENCE = timedelta(minutes=5)
"""How long the last answer stays valid while the authority cannot be reached."""


class Identity(Record):
    """Says which version a stored model is. It holds no path or address, since workspaces move."""

    version: int
    run_id: str
    shared_as: str | None
    """The programme's name in a shared database. None where the ledger is in the workspace."""


class Authority(Protocol):
    label: ClassVar[str]
    interval: ClassVar[timedelta]
    """How long an answer is used before asking again."""

    def ask(self, identity: Identity, model_hash: str) -> Ruling: ...


@dataclass(frozen=True)
class WorkspaceLedger:
    label: ClassVar[str] = "the workspace's ledger"
    interval: ClassVar[timedelta] = timedelta(0)
    store: Path

    def ask(self, identity: Identity, model_hash: str) -> Ruling:
        address = (self.store / "records.db").as_uri()
        read_only = sa.URL.create("sqlite", database=address, query={"mode": "ro", "uri": "true"})
        ledger = Ledger(Database(read_only), FileStore(str(self.store)))
        return _ledger_ruling(ledger.state, identity.version, model_hash)


@dataclass(frozen=True)
class SharedLedger:
    label: ClassVar[str] = "the ledger at FAIRGATE_DATABASE_URL"
    interval: ClassVar[timedelta] = REMOTE_INTERVAL
    database: Database

    def ask(self, identity: Identity, model_hash: str) -> Ruling:
        return _ledger_ruling(self._state, identity.version, model_hash)

    def _state(self) -> State:
        """Read the state from the database alone, since a serving machine may not have the file store."""
        with self.database.read() as connection:
            rows = connection.execute(self.database.select(ledger_table).order_by(ledger_table.c.number))
            return replay([Link(row.number, row.body, row.hash) for row in rows])


@dataclass(frozen=True)
class RegistryTags:
    label: ClassVar[str] = "MLflow"
    interval: ClassVar[timedelta] = REMOTE_INTERVAL
    uri: str

    def ask(self, identity: Identity, model_hash: str) -> Ruling:
        database = _sqlite_file(self.uri)
        if database and not database.exists():
            # MLflow would create an empty one.
            raise FairgateError("MLFLOW_TRACKING_URI does not name the MLflow that holds this model.")
        with mlflow_settings():
            client = mlflow.MlflowClient(self.uri, self.uri)
            found = client.search_model_versions(f"run_id = '{identity.run_id}'", max_results=1000)
        own = [
            each.tags
            for each in found
            if each.tags.get(tags.NAME) == each.name
            and each.tags.get(tags.VERSION) == str(identity.version)
            and each.tags.get(tags.MODEL_HASH) == model_hash
        ]
        if not own:
            return _refusal(f"MLflow does not list this model as version {identity.version}.")
        return lambda day: next(filter(None, (tags.why_tags_refuse(each, day) for each in own)), None)


def find_authority(identity: Identity, model_file: Path) -> Authority:
    """Choose the authority once, as the model loads. If a ledger later fails, tags never replace it."""
    store = _find_store(model_file)
    if store and Settings().database_url and (move := find_move(store)):
        identity = identity.model_copy(update={"shared_as": move.programme})
    if identity.shared_as is None:
        return WorkspaceLedger(store) if store else RegistryTags(mlflow.get_registry_uri())
    if url := Settings().database_url:
        return SharedLedger(Database(sa.make_url(url.get_secret_value()), identity.shared_as))
    return RegistryTags(local_uri(store) if store else mlflow.get_registry_uri())


def _find_store(model_file: Path) -> Path | None:
    """Return the `store` folder that the model was loaded from, if it is on this machine."""
    holding = next(filter(_is_store, model_file.resolve().parents), None)
    databases = filter(None, map(_sqlite_file, [mlflow.get_registry_uri(), mlflow.get_tracking_uri()]))
    tracking = next(filter(_is_store, (database.parent for database in databases)), None)
    if holding is None or tracking is None:
        return holding or tracking
    # Until a command has run in a copy, its MLflow database still points at the original's files.
    points_at = Path(local_file_uri_to_path((tracking / HOME_FILE).read_text(encoding="utf-8")))
    return tracking if model_file.resolve().is_relative_to(points_at.resolve()) else holding


def _is_store(folder: Path) -> bool:
    return (folder / HOME_FILE).is_file() and (folder / DATABASE_FILE).is_file()


def _sqlite_file(uri: str) -> Path | None:
    if not uri.startswith("sqlite"):
        return None
    return Path(sa.make_url(uri).database or "").resolve()


def _ledger_ruling(read_state: Callable[[], State], version: int, model_hash: str) -> Ruling:
    try:
        state = read_state()
    except (RecordError, MovedError) as error:
        return _refusal(f"Version {version} may not flag. {error}")
    made = state.decisions.get(version)
    if made is None or made.model.sha256 != model_hash:
        return _refusal(f"This model is not version {version} of the ledger, so it may not flag.")
    return partial(why_not_serving, state, version)


def _refusal(reason: str) -> Ruling:
    return lambda day: reason


# These are not MlflowExceptions, because MLflow's server adds the request's cases to the text of those.
class NotInServiceError(UsageError):
    """The version may not flag people now."""


class ServiceUnknownError(NotInServiceError):
    """The model could not find out whether it may flag."""


class Guard:
    def __init__(self, authority: Authority, identity: Identity, model_hash: str) -> None:
        self._authority = authority
        self._identity = identity
        self._model_hash = model_hash
        self._lock = threading.Lock()
        self._ruling: Ruling | None = None
        self._ruled_at: datetime | None = None
        self._tried_at: datetime | None = None
        self._fault = ""

    def check(self) -> None:
        """Raise `NotInServiceError` unless the model may flag now."""
        with self._lock:
            if not _within(self._authority.interval, self._tried_at):
                self._ask()
            if self._ruling is None or not _within(PATIENCE, self._ruled_at):
                raise ServiceUnknownError(
                    f"Version {self._identity.version} does not flag, because it cannot find out from "
                    f"{self._authority.label} whether it may. {self._fault}"
                )
            if reason := self._ruling(today()):
                raise NotInServiceError(reason)

    def _ask(self) -> None:
        asked_at = now()
        try:
            self._ruling = self._authority.ask(self._identity, self._model_hash)
            self._ruled_at = asked_at
            self._fault = ""
        except Exception as error:
            # Whatever the cause, there is no answer. A library's own text could quote a password.
            if isinstance(error, FairgateError):
                self._fault = str(error)
            else:
                self._fault = f"Check the address and its credentials ({type(error).__name__})."
            log.warning("No answer from %s. %s", self._authority.label, self._fault)
        self._tried_at = now()


def _within(span: timedelta, moment: datetime | None) -> bool:
    """Return whether a moment is less than `span` ago. False if the clock was set back to before it."""
    return moment is not None and moment <= now() < moment + span
