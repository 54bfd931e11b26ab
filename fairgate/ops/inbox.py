"""The folders and queries that scheduled flows watch. Files stay where they are, and each is taken once."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fairgate.core.clock import today
from fairgate.core.records import Record, digest
from fairgate.intake.sources import file_name, file_system, files_in
from fairgate.storage.data_events import FileReleased
from fairgate.storage.documents import Documents
from fairgate.storage.inputs import Inputs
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
    """Of the job and the file's name, size and time; or of the job and the query."""
    rows_hash: str | None = None
    """Of a query's result when it was last taken, in any order of its rows."""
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


def queries_of(workspace: Workspace, job: Job) -> tuple[str, ...]:
    """The queries that take the place of this job's folder, if the config names any."""
    queries: tuple[str, ...] = getattr(workspace.config.inbox, _FOLDERS[job])
    return queries


def arrivals(workspace: Workspace, job: Job) -> list[Arrival]:
    """The files that this job has yet to take, oldest first."""
    files = _settled_files(workspace, _FOLDERS[job])
    keys = [digest([job, file_name(file.source), file.size, file.modified]) for file in files]
    found = [Arrival(source=file.source, job=job, key=key) for file, key in zip(files, keys, strict=True)]
    return _still_to_take(workspace, found)


def query_arrivals(workspace: Workspace, job: Job, query: str, given: Inputs) -> list[Arrival]:
    """Run a query, and return its result unless that is empty or the same as when this job last took it."""
    from fairgate.storage.source_database import NoRowsError

    try:
        source = given.one(query)
    except NoRowsError:
        return []
    arrival = Arrival(source=source, job=job, key=digest([job, query]), rows_hash=_rows_hash(source))
    return _still_to_take(workspace, [arrival])


def _still_to_take(workspace: Workspace, found: list[Arrival]) -> list[Arrival]:
    unchanged = (None, _refusal_hash(workspace), _hold_hash(workspace))
    taken = {each.key: each for each in _taken(workspace).all()}
    due = []
    for arrival in found:
        earlier = taken.get(arrival.key)
        if earlier is None or earlier.rows_hash != arrival.rows_hash:
            due.append(arrival)
        elif earlier.refused_under not in unchanged or (earlier.retry_at or math.inf) <= time.time():
            due.append(arrival.model_copy(update={"failures": earlier.failures}))
    return due


def _rows_hash(path: str) -> str:
    """Hash a Parquet file's rows in any order. Without ORDER BY, a database may change that at each run."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet

    from fairgate.intake.ids import id_hashes

    total = 0
    with pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(20_000):
            hashes = np.zeros(len(batch), np.uint64)
            for column in batch.columns:
                texts = pd.Series(pd.array(column.cast(pa.large_string()), dtype="str"))
                hashes = pd.util.hash_array(hashes ^ id_hashes(texts))
            total += int(hashes.sum())
        return digest([file.schema_arrow.names, file.metadata.num_rows, total % 2**64])


def newest_caseload(workspace: Workspace) -> str | None:
    """The caseload's query, or else the newest file in its folder."""
    if query := workspace.config.inbox.caseload:
        return query
    files = _settled_files(workspace, "caseload")
    return files[-1].source if files else None


def stored_caseloads(workspace: Workspace) -> dict[str, str]:
    """The queries and files of unaudited cases that the inbox has, by a name that is fit to show."""
    inbox = workspace.config.inbox
    found = {query: query for query in (inbox.caseload, *inbox.cases) if query}
    for folder in ("caseload", "cases"):
        newest_first = reversed(_settled_files(workspace, folder))
        found |= {f"{folder}/{file_name(file.source)}": file.source for file in newest_first}
    return found


def outputs_of(workspace: Workspace, arrival: Arrival) -> "Outputs":
    """Where the scores and the lists of a file in the inbox go."""
    from fairgate.scoring.targets import Outputs

    name, has_control = file_name(arrival.source), workspace.config.scoring.control > 0
    if arrival.rows_hash:  # A query keeps its name, and one month's files must not replace another's.
        name = f"{name.removesuffix('.parquet')}-{today()}-{arrival.rows_hash[:8]}"
    suffix = workspace.config.worklist.format
    return Outputs(
        scores=f"{inbox_folder(workspace, 'scored')}/{name}.scores.csv",
        worklist=workspace.config.inbox.worklists
        or f"{inbox_folder(workspace, 'worklists')}/{name}.worklist.{suffix}",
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
            paths = [path for path in system.find(at) if path[-1] != "/"] if system.isdir(at) else [at]
            modified = max((system.modified(path).timestamp() for path in paths), default=math.inf)
            files.append(_File(modified, sum(map(system.size, paths)), source))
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
