"""The folders that scheduled flows watch. Files are left where they are, and each is taken once."""

import time
from dataclasses import dataclass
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


@dataclass(frozen=True, order=True)
class _File:
    modified: float
    size: int
    source: str


def inbox_folder(workspace: Workspace, name: str) -> str:
    return f"{(workspace.settings.inbox or str(workspace.root / 'inbox')).rstrip('/')}/{name}"


def arrivals(workspace: Workspace, job: Job) -> list[Arrival]:
    """The files that this job has yet to take, oldest first."""
    config = _config_hash(workspace)
    done = {each.key for each in _taken(workspace).all() if each.refused_under in (None, config)}
    found = [
        Arrival(source=file.source, key=digest([job, file_name(file.source), file.size, file.modified]))
        for file in _settled_files(workspace, "audits" if job == "ingest" else "cases")
    ]
    return [each for each in found if each.key not in done]


def newest_caseload(workspace: Workspace) -> str | None:
    files = _settled_files(workspace, "caseload")
    return files[-1].source if files else None


def scores_path(workspace: Workspace, source: str) -> str:
    """Where the scores of a file in the inbox go."""
    return f"{inbox_folder(workspace, 'scored')}/{file_name(source)}.scores.csv"


def mark_taken(workspace: Workspace, arrival: Arrival, *, refused: bool) -> None:
    refused_under = _config_hash(workspace) if refused else None
    with _taken(workspace).write() as transaction:
        transaction.put(arrival.key, arrival.model_copy(update={"refused_under": refused_under}))


def _settled_files(workspace: Workspace, folder: str) -> list[_File]:
    """A folder's files, oldest first. One written to lately may be half uploaded, so it waits."""
    system, path = file_system(inbox_folder(workspace, folder))
    sources = files_in(path) if system.exists(path) else []
    files = sorted(_File(system.modified(each).timestamp(), system.size(each), each) for each in sources)
    return [file for file in files if time.time() - file.modified >= workspace.settings.settle_seconds]


def _taken(workspace: Workspace) -> Documents[Arrival]:
    return Documents(workspace.database, "arrival", Arrival)


def _config_hash(workspace: Workspace) -> str:
    return digest(workspace.config.model_dump(mode="json"))
