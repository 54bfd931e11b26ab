"""The folders that scheduled flows watch. Files are left where they are, and each is taken once."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.intake.sources import file_name, file_system, files_in
from fairgate.storage.data_events import FileReleased
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from fairgate.scoring.targets import Outputs

Job = Literal["ingest", "score", "monitor", "findings"]
_FOLDERS: dict[Job, str] = {"ingest": "audits", "score": "cases", "monitor": "cases", "findings": "findings"}

_RETRY_AFTER_SECONDS = (0, 3600, 24 * 3600)
"""After the first, the second and any later unexpected error, which may have been no fault of the file."""


class Arrival(Record):
    source: str
    job: Job | None = None
    key: str
    """Of the job and the file's name, size and time."""
    refused_under: str | None = None
    """A hash of the terms under which it was refused or held. Other terms give it another try."""
    failures: int = 0
    """How often an unexpected error has ended the work on it."""
    retry_at: float | None = None


@dataclass(frozen=True, order=True)
class _File:
    modified: float
    size: int
    source: str


def inbox_folder(workspace: Workspace, name: str) -> str:
    return f"{(workspace.settings.inbox or str(workspace.root / 'inbox')).rstrip('/')}/{name}"


def arrivals(workspace: Workspace, job: Job) -> list[Arrival]:
    """The files that this job has yet to take, oldest first."""
    unchanged = (None, _refusal_hash(workspace), _hold_hash(workspace))
    taken = {each.key: each for each in _taken(workspace).all()}
    found = []
    for file in _settled_files(workspace, _FOLDERS[job]):
        key = digest([job, file_name(file.source), file.size, file.modified])
        earlier = taken.get(key)
        if earlier is None:
            found.append(Arrival(source=file.source, job=job, key=key))
        elif earlier.refused_under not in unchanged or (earlier.retry_at or math.inf) <= time.time():
            found.append(Arrival(source=file.source, job=job, key=key, failures=earlier.failures))
    return found


def newest_caseload(workspace: Workspace) -> str | None:
    files = _settled_files(workspace, "caseload")
    return files[-1].source if files else None


def outputs_of(workspace: Workspace, source: str) -> "Outputs":
    """Where the scores and the lists of a file in the inbox go."""
    from fairgate.scoring.targets import Outputs

    name, has_control = file_name(source), workspace.config.scoring.control > 0
    suffix = workspace.config.worklist.format
    return Outputs(
        scores=f"{inbox_folder(workspace, 'scored')}/{name}.scores.csv",
        worklist=f"{inbox_folder(workspace, 'worklists')}/{name}.worklist.{suffix}",
        control_list=f"{inbox_folder(workspace, 'control')}/{name}.control.{suffix}" if has_control else None,
    )


def mark_taken(workspace: Workspace, arrival: Arrival, *, refused: bool) -> None:
    _put(workspace, arrival, _refusal_hash(workspace) if refused else None)


def mark_held(workspace: Workspace, arrival: Arrival) -> None:
    _put(workspace, arrival, _hold_hash(workspace))


def mark_failed(workspace: Workspace, arrival: Arrival) -> None:
    """Note an unexpected error. The file gets further tries, at longer and longer gaps."""
    wait = _RETRY_AFTER_SECONDS[min(arrival.failures, len(_RETRY_AFTER_SECONDS) - 1)]
    failed = arrival.model_copy(update={"failures": arrival.failures + 1, "retry_at": time.time() + wait})
    _put(workspace, failed, _refusal_hash(workspace))


def _put(workspace: Workspace, arrival: Arrival, refused_under: str | None) -> None:
    with _taken(workspace).write() as transaction:
        transaction.put(arrival.key, arrival.model_copy(update={"refused_under": refused_under}))


def _settled_files(workspace: Workspace, folder: str) -> list[_File]:
    """A folder's files, oldest first. One written to lately may be half uploaded, so it waits."""
    system, path = file_system(inbox_folder(workspace, folder))
    sources = files_in(path) if system.exists(path) else []
    files = []
    for source in sources:
        with suppress(FileNotFoundError):  # It was moved meanwhile, or is a link to nothing.
            _, at = file_system(source)
            files.append(_File(system.modified(at).timestamp(), system.size(at), source))
    return [
        file for file in sorted(files) if time.time() - file.modified >= workspace.settings.settle_seconds
    ]


def _taken(workspace: Workspace) -> Documents[Arrival]:
    return Documents(workspace.database, "arrival", Arrival)


def _refusal_hash(workspace: Workspace) -> str:
    """Changes with all that can let a refused file through: the config, and the withdrawal of a list."""
    config, withdrawn = workspace.config.model_dump(mode="json"), sorted(workspace.state().withdrawn_lists)
    return digest([config, withdrawn] if withdrawn else config)


def _hold_hash(workspace: Workspace) -> str:
    """Changes with all that can let a held file through: the config, the champion and releases."""
    state = workspace.state()
    releases = sum(isinstance(entry.event, FileReleased) for entry in state.entries)
    return digest([_refusal_hash(workspace), state.champion, releases])
