"""A folder with a `fairgate.yaml`, and the state that belongs to it."""

from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from fairgate.config import CONFIG_FILE, Config, load_config
from fairgate.errors import ConfigError
from fairgate.storage.database import Database
from fairgate.storage.files import FileStore
from fairgate.storage.ledger import Ledger
from fairgate.storage.settings import Settings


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
        return FileStore(self.settings.files_url or str(self.store))

    @cached_property
    def database(self) -> Database:
        if self.settings.database_url:
            return Database(sa.make_url(self.settings.database_url.get_secret_value()))
        return Database(sa.URL.create("sqlite", database=str(self.store / "records.db")))

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.database, self.files)
