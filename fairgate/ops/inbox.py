"""The folders that scheduled flows watch. Files are left where they are, and each is taken once."""

import time
from typing import Literal

from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.intake.sources import file_name, file_system, files_in
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace

Job = Literal["ingest", "score", "monitor"]


class Arrival(Record):
    source: str
    key: str
    """Of the job and the file's name, size and time."""
    refused_under: str | None = None
    """The config under which it was refused. Another config gives it another try."""


def inbox_folder(workspace: Workspace, name: str) -> str:
    return f"{(workspace.settings.inbox or str(workspace.root / 'inbox')).rstrip('/')}/{name}"


def settled_files(workspace: Workspace, folder: str) -> list[tuple[float, int, str]]:
    """Oldest first. One that was written to lately may be half uploaded, and is left for the next look."""
    system, path = file_system(inbox_folder(workspace, folder))
    sources = files_in(path) if system.exists(path) else []
    found = sorted((system.modified(source).timestamp(), system.size(source), source) for source in sources)
    return [each for each in found if time.time() - each[0] >= workspace.settings.settle_seconds]


def arrivals(workspace: Workspace, job: Job) -> list[Arrival]:
    config = _config_hash(workspace)
    done = {each.key for each in _taken(workspace).all() if each.refused_under in (None, config)}
    files = settled_files(workspace, "audits" if job == "ingest" else "cases")
    found = (
        Arrival(source=source, key=digest([job, file_name(source), size, at])) for at, size, source in files
    )
    return [each for each in found if each.key not in done]


def mark_taken(workspace: Workspace, arrival: Arrival, *, refused: bool = False) -> None:
    with _taken(workspace).write() as transaction:
        transaction.put(
            arrival.key,
            arrival.model_copy(update={"refused_under": _config_hash(workspace) if refused else None}),
        )


def _taken(workspace: Workspace) -> Documents[Arrival]:
    return Documents(workspace.database, "arrival", Arrival)


def _config_hash(workspace: Workspace) -> str:
    return digest(workspace.config.model_dump(mode="json"))
