"""Copy a local workspace's record, files, accounts and models to shared services.

The order makes a crash harmless. The files go first, while the local record still serves. That record is
then closed, and only after that does the ledger appear in the shared database, in one transaction. So at
no moment do two records serve, and running it again carries on from wherever it stopped.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

import sqlalchemy as sa

from fairgate.audits.retention import sweep
from fairgate.core.clock import today
from fairgate.core.errors import RecordError, UsageError
from fairgate.core.progress import say, track
from fairgate.core.records import Displayable, Record, digest
from fairgate.record.verify import verify
from fairgate.storage import moves
from fairgate.storage.accounts import Accounts
from fairgate.storage.heads import mark_head
from fairgate.storage.ledger import Ledger, Link
from fairgate.storage.tables import documents_table, ledger_table
from fairgate.storage.workspace import Workspace

# The marks of the ledger's heads must not arrive before the ledger. The others belong to this machine.
_NOT_COPIED = ("heads", "evidently", "logs", "mlflow", "prefect", "probe")


class Copied(Displayable, Record):
    """What the shared services hold after the copy, all of which has been verified there."""

    entries: int
    files: int
    accounts: int
    models: int
    head: str

    def lines(self) -> list[str]:
        return [
            f"Copied and verified. Ledger entries: {self.entries:,}; files: {self.files:,}; "
            f"accounts: {self.accounts:,}; models: {self.models:,}. Head: {self.head}",
            "The local record is closed. A purge no longer reaches the claimants' rows in `store`, so remove "
            "that folder once the shared services are backed up.",
        ]


def copy_to_services(shared: Workspace) -> Copied:
    """Copy the record in the workspace's `store` to the services that the FAIRGATE_* variables name.

    Raises:
        UsageError: A service is not named, or it holds another record under this programme's name.
        RecordError: The record does not verify, here or there.
    """
    local = _local_view(shared)
    shared.unchecked_database().check(upgrade=True)
    shared.files.create()
    own, there = local.ledger.links(), Ledger(shared.database, shared.files).links()
    if not own:
        raise UsageError("There is no local record to copy. Run `fairgate migrate` without --copy.")
    if there and there[: len(own)] != own:
        raise UsageError(
            f"The shared database has another record named '{shared.name}'. Nothing was copied. "
            "Use an empty database, or change this programme's `name`."
        )
    if not there:
        _copy_record(local, shared)
    _close(local, shared, finished=True)
    with shared.transaction() as ledger:
        sweep(ledger)  # Of files that an earlier try copied, and that were purged locally since.
    state = shared.state()
    mark_head(shared.files, state, 0)
    if state.decisions:
        _move_models(local, shared)
    _require_sound(shared, "The copy is made, but does not verify.")
    return Copied(
        entries=len(own),
        files=len(list(_local_files(local.store))),
        accounts=len(Accounts(shared.database).all()),
        models=len(state.decisions),
        head=state.numbered_head,
    )


def _local_view(shared: Workspace) -> Workspace:
    """The same workspace as it was before the variables were set."""
    if not (shared.shared and shared.settings.files_url):
        raise UsageError("Say where to copy to, with FAIRGATE_DATABASE_URL and FAIRGATE_FILES_URL.")
    local = Workspace(shared.root)
    # A pilot may have kept its files, or its models, on the services already.
    held_here = {"database_url": "records.db", "files_url": "heads", "mlflow_url": "mlflow.db"}
    unset = [name for name, path in held_here.items() if (local.store / path).exists()]
    local.settings = shared.settings.model_copy(update=dict.fromkeys([*unset, "database_url"]))
    return local


def _copy_record(local: Workspace, shared: Workspace) -> None:
    move = moves.find_move(local.store)
    if move and (move.finished or (move.target, move.programme) != (_address_hash(shared), shared.name)):
        raise UsageError(
            f"This record moved to a shared database on {move.day}, as '{move.programme}', and may have gone "
            "on there. Set FAIRGATE_DATABASE_URL to that database, or restore it from its backup."
        )
    if move is None:
        _require_sound(local, "Nothing was copied, as the local record does not verify.")
    copied = _copy_files(local, shared, besides=())
    _close(local, shared, finished=False)
    say("Copying the ledger and the accounts")
    with shared.database.write() as connection:
        if connection.execute(shared.database.select(ledger_table).limit(1)).first():
            raise UsageError("Another run wrote to the shared record meanwhile. Run the command again.")
        _copy_files(local, shared, besides=copied)
        _insert_ledger(connection, shared.name, local.ledger.links())
        _insert_documents(connection, local, shared.name)


def _copy_files(local: Workspace, shared: Workspace, *, besides: Collection[str]) -> set[str]:
    keys = [key for key in _local_files(local.store) if key not in besides]
    for key in track(keys, "Copying", "files"):
        shared.files.put_copy(key, local.store / key)
    return set(keys)


def _local_files(store: Path) -> Iterator[str]:
    for folder in sorted(store.iterdir()):
        if folder.is_dir() and folder.name.partition(".")[0] not in _NOT_COPIED:
            files = (path for path in folder.rglob("[!.]*") if path.is_file())
            yield from sorted(path.relative_to(store).as_posix() for path in files)


def _insert_ledger(connection: sa.Connection, programme: str, links: list[Link]) -> None:
    connection.execute(ledger_table.insert(), [vars(link) | {"programme": programme} for link in links])


def _insert_documents(connection: sa.Connection, local: Workspace, programme: str) -> None:
    """Copy accounts, alerts, windows and the like. Of what is there already, only accounts are kept."""
    column = documents_table.c
    with local.database.read() as source:
        rows = source.execute(local.database.select(documents_table).where(column.kind != moves.KIND)).all()
    own = column.programme == programme
    connection.execute(documents_table.delete().where(own, column.kind.not_in(["account", "sign-on"])))
    kept = set(map(tuple, connection.execute(sa.select(column.kind, column.key).where(own))))
    new = [row._asdict() | {"programme": programme} for row in rows if (row.kind, row.key) not in kept]
    if new:
        connection.execute(documents_table.insert(), new)


def _close(local: Workspace, shared: Workspace, *, finished: bool) -> None:
    """Close the local record. This waits for any writer, and every later one is refused."""
    with moves.moves(local.database).write() as transaction:
        move = transaction.get(moves.KEY) or moves.Move(
            day=today(), programme=shared.name, target=_address_hash(shared)
        )
        transaction.put(moves.KEY, move.model_copy(update={"finished": finished or move.finished}))


def _move_models(local: Workspace, shared: Workspace) -> None:
    """Register every version from the ledger. Stop any model that serves by the local MLflow's tags."""
    from fairgate.registry import tags
    from fairgate.registry.client import mlflow_client
    from fairgate.registry.listing import find_listings
    from fairgate.registry.sync import sync_registry
    from fairgate.registry.versions import set_tags

    if local.settings.mlflow_url != shared.settings.mlflow_url:
        with mlflow_client(local) as client:
            for listing in find_listings(client, shared.state()):
                for version in listing.versions:
                    set_tags(client, version, {tags.MAY_FLAG: tags.NO, tags.STANDING: "moved"})
    sync_registry(shared)


def _require_sound(workspace: Workspace, otherwise: str) -> None:
    result = verify(workspace)
    if not result.ok:
        raise RecordError(" ".join([otherwise, *result.problems]))


def _address_hash(shared: Workspace) -> str:
    assert shared.settings.database_url is not None
    url = sa.make_url(shared.settings.database_url.get_secret_value())
    return digest([url.host, url.port, url.database])
