"""A workspace together with its ledger's state at one moment."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from fairgate.config import Config
from fairgate.storage.events import Actor, Event
from fairgate.storage.files import FileStore, StoredFile
from fairgate.storage.ledger import Writer
from fairgate.storage.state import State

if TYPE_CHECKING:
    import pandas as pd

    from fairgate.storage.workspace import Workspace


class Snapshot:
    """What is read through one snapshot agrees with itself, whatever is written meanwhile."""

    def __init__(self, workspace: "Workspace", state: State) -> None:
        self.workspace = workspace
        self.state = state

    @property
    def config(self) -> Config:
        """Today's config."""
        return self.workspace.config

    @property
    def files(self) -> FileStore:
        return self.workspace.files

    def rows(
        self, stored: StoredFile | None, columns: Collection[str] | None = None
    ) -> "pd.DataFrame | None":
        """The rows that purges have left in a file, with those of `columns` that it has."""
        left = self.state.after_purges(stored)
        return self.workspace.row_files.read(left, columns) if left else None


class Transaction(Snapshot):
    """A snapshot that nobody else can change, and whose state follows each append."""

    def __init__(self, workspace: "Workspace", writer: Writer) -> None:
        super().__init__(workspace, writer.state)
        self._writer = writer

    def append(self, event: Event, actor: Actor) -> None:
        self._writer.append(event, actor)

    def keep_only(self, folder: str, keys: Collection[str]) -> None:
        """Erase a folder's other files, but only those that were listed while the lock was still held.

        If the lock is lost, another writer may commit files that this state knows nothing of.
        """
        self.files.keep_only(folder, keys, self._writer.confirm_lock)
