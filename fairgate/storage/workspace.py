"""A folder with a `fairgate.yaml`, and the state that belongs to it."""

from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from fairgate.config import CONFIG_FILE, Config, load_config
from fairgate.core.errors import ConfigError
from fairgate.storage.database import Database
from fairgate.storage.files import FileStore
from fairgate.storage.ledger import Ledger
from fairgate.storage.settings import Settings
from fairgate.storage.state import State


class Workspace:
    """Opens each part when it is first used. The config is read once: make a new object to see an edit."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).resolve()
        self.settings = Settings()
        if not (self.root / CONFIG_FILE).is_file():
            raise ConfigError(
                f"{self.root} has no {CONFIG_FILE}. Point -C at a workspace, "
                "or draft a config with `fairgate init FILE...`."
            )

    @cached_property
    def config(self) -> Config:
        return load_config(self.root / CONFIG_FILE, Config)

    @cached_property
    def store(self) -> Path:
        """The folder for local state, which only its owner can enter."""
        folder = self.root / "store"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    @property
    def shared(self) -> bool:
        """Whether the records are in a database that other machines may use."""
        return self.settings.database_url is not None

    @cached_property
    def files(self) -> FileStore:
        url = self.settings.files_url
        return FileStore(f"{url.rstrip('/')}/{self.config.name}" if url else str(self.store))

    @cached_property
    def database(self) -> Database:
        database = self.unchecked_database()
        database.check(upgrade=not self.shared)
        return database

    def unchecked_database(self) -> Database:
        if not self.settings.database_url:
            return Database(sa.URL.create("sqlite", database=str(self.store / "records.db")))
        try:
            return Database(sa.make_url(self.settings.database_url.get_secret_value()), self.config.name)
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError(
                "FAIRGATE_DATABASE_URL is not a database address such as postgresql+psycopg://USER@HOST/NAME."
            ) from None

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.database, self.files)

    def state(self) -> State:
        """The current state. Looking at a new workspace does not create its store."""
        untouched = not (self.shared or self.settings.files_url or (self.root / "store").exists())
        return State() if untouched else self.ledger.state()
