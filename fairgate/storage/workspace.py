"""A workspace is a folder with a `fairgate.yaml`. A snapshot is a workspace with its state at one moment."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

import sqlalchemy as sa

from fairgate.config import CONFIG_FILE, Config, load_config
from fairgate.config.base import read_name
from fairgate.core.errors import ConfigError, UsageError
from fairgate.storage.database import Database
from fairgate.storage.events import Actor, Event
from fairgate.storage.files import FileStore, StoredFile, scratch_file
from fairgate.storage.inputs import Inputs, inputs
from fairgate.storage.ledger import CheckedChain, Ledger, Writer
from fairgate.storage.moves import is_left_behind, local_database
from fairgate.storage.settings import Settings
from fairgate.storage.state import State

if TYPE_CHECKING:
    import pandas as pd

    from fairgate.storage.rows import RowFiles


class Workspace:
    """One run's view of a workspace. It loads the config, the ledger and each file of rows once."""

    def __init__(self, root: Path | str, checked: CheckedChain | None = None) -> None:
        """Open a workspace. Those that share `checked` verify the ledger only once between them."""
        self._checked = checked
        self.root = Path(root).resolve()
        self.settings = Settings()
        if not (self.root / CONFIG_FILE).is_file():
            raise ConfigError(
                f"{self.root} has no {CONFIG_FILE}. Point -C at a workspace, "
                "or draft a config with `fairgate init FILE...`."
            )

    def __reduce__(self) -> tuple[type["Workspace"], tuple[Path]]:
        """Send only the path to a Dask worker, which opens it with its own credentials."""
        return Workspace, (self.root,)

    @cached_property
    def config(self) -> Config:
        return load_config(self.root / CONFIG_FILE, Config)

    @cached_property
    def last_good_config(self) -> Config:
        """The config or, if it is invalid, the latest decision's. A typo must not block a suspension."""
        try:
            return self.config
        except ConfigError:
            decisions = list(self.state().decisions.values())
            if not decisions:
                raise
            return self.files.get_record(decisions[-1].config, Config)

    @cached_property
    def name(self) -> str:
        """The programme's name, even if the rest of the config is wrong."""
        try:
            return self.config.name
        except ConfigError:
            if name := read_name(self.root / CONFIG_FILE):
                return name
            if self.shared or self.settings.files_url:
                raise
            return self.last_good_config.name

    @cached_property
    def store(self) -> Path:
        """The folder for local state, which only its owner can enter."""
        folder = self.root / "store"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def scratch_file(self) -> IO[bytes]:
        """Return an unnamed file for claimants' rows, inside the store if that exists."""
        return scratch_file(self.root / "store")

    def inputs(self) -> AbstractContextManager[Inputs]:
        """Return a context that turns tables and this config's queries into temporary paths."""
        return inputs(lambda: self.config.queries)

    @property
    def shared(self) -> bool:
        """Whether the records are in a database that other machines may use."""
        return self.settings.database_url is not None

    @cached_property
    def files(self) -> FileStore:
        url = self.settings.files_url
        return FileStore(f"{url.rstrip('/')}/{self.name}" if url else str(self.store))

    @cached_property
    def row_files(self) -> "RowFiles":
        from fairgate.storage.rows import RowFiles

        return RowFiles(self.files)

    @cached_property
    def database(self) -> Database:
        database = self.unchecked_database()
        database.check(upgrade=not self.shared)
        return database

    def unchecked_database(self) -> Database:
        """Return the database without checking the version of its schema."""
        if not self.settings.database_url:
            return local_database(self.store)
        try:
            return Database(sa.make_url(self.settings.database_url.get_secret_value()), self.name)
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError(
                "FAIRGATE_DATABASE_URL is not a database address such as postgresql+psycopg://USER@HOST/NAME."
            ) from None

    @cached_property
    def ledger(self) -> Ledger:
        if self.has_record_to_copy():
            raise UsageError(
                "The shared database has nothing of this programme, whose record is still in `store`. Run "
                "`fairgate migrate --copy`. To start an empty record instead, move that folder away."
            )
        return Ledger(self.database, self.files, self._checked)

    def has_record_to_copy(self) -> bool:
        """Return whether a shared database is configured but the record is still local."""
        return self.shared and is_left_behind(self.root / "store", self.database)

    def state(self) -> State:
        """Return the current state. This does not create the store of a new workspace."""
        untouched = not (self.shared or self.settings.files_url or (self.root / "store").exists())
        return State() if untouched else self.ledger.state()

    def snapshot(self) -> "Snapshot":
        return Snapshot(self, self.state())

    @contextmanager
    def transaction(self) -> Iterator["Transaction"]:
        """Read the state and append to the ledger, with no other writer in between."""
        with self.ledger.write() as writer:
            yield Transaction(self, writer)


class Snapshot:
    """A consistent view of a workspace, unaffected by later writes."""

    def __init__(self, workspace: Workspace, state: State) -> None:
        self.workspace = workspace
        self.state = state

    @property
    def config(self) -> Config:
        """The current config."""
        return self.workspace.config

    @property
    def files(self) -> FileStore:
        return self.workspace.files

    def rows(
        self, stored: StoredFile | None, columns: Collection[str] | None = None
    ) -> "pd.DataFrame | None":
        """Return the rows that purges have left in a file. Any of `columns` that it lacks are ignored."""
        left = self.state.after_purges(stored)
        return self.workspace.row_files.read(left, columns) if left else None


class Transaction(Snapshot):
    """A snapshot that holds the write lock. Its state is updated by each append."""

    def __init__(self, workspace: Workspace, writer: Writer) -> None:
        super().__init__(workspace, writer.state)
        self._writer = writer

    def append(self, event: Event, actor: Actor) -> None:
        self._writer.append(event, actor)

    def keep_only(self, folder: str, keys: Collection[str]) -> None:
        """Delete a folder's other files, after confirming that the lock is still held.

        Without the lock, another writer could have committed files that this state does not know about.
        """
        self.files.keep_only(folder, keys, self._writer.confirm_lock)
