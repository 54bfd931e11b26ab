"""The folders and queries that scheduled flows watch. Each file is processed once, and is left in place."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fairgate.core.clock import today
from fairgate.core.records import Record, digest
from fairgate.intake.sources import file_name, file_system, files_in
from fairgate.storage.database import Documents
from fairgate.storage.events import FileReleased
from fairgate.storage.inputs import Inputs
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from fairgate.scoring.output import Outputs

Job = Literal["ingest", "score", "monitor", "findings"]
_FOLDERS: dict[Job, str] = {"ingest": "audits", "score": "cases", "monitor": "cases", "findings": "findings"}

_RETRY_AFTER_SECONDS = (0, 3600, 24 * 3600)
"""The waits after the first, the second and any later unexpected error."""


class Arrival(Record):
    """A file or query result in the inbox, and how processing it has gone."""

    source: str
    job: Job | None = None
    key: str
    """A hash of the job and either the file's name, size and time, or the query."""
    rows_hash: str | None = None
    """A hash of a query's result that does not depend on the order of its rows."""
    refused_under: str | None = None
    """A hash of the settings when it was refused or held. It is retried once they change."""
    failures: int = 0
    """The number of attempts that ended in an unexpected error."""
    retry_at: float | None = None


@dataclass(frozen=True, order=True)
class _File:
    modified: float
    size: int
    source: str


def inbox_folder(workspace: Workspace, name: str) -> str:
    return f"{(workspace.settings.inbox or str(workspace.root / 'inbox')).rstrip('/')}/{name}"


def queries_of(workspace: Workspace, job: Job) -> tuple[str, ...]:
    """Return the queries that replace this job's folder, if the config names any."""
    queries: tuple[str, ...] = getattr(workspace.config.inbox, _FOLDERS[job])
    return queries


def arrivals(workspace: Workspace, job: Job) -> list[Arrival]:
    """Return the files that this job has yet to process, oldest first."""
    files = _settled_files(workspace, _FOLDERS[job])
    keys = [digest([job, file_name(file.source), file.size, file.modified]) for file in files]
    found = [Arrival(source=file.source, job=job, key=key) for file, key in zip(files, keys, strict=True)]
    return _unprocessed(workspace, found)


def query_arrivals(workspace: Workspace, job: Job, query: str, given: Inputs) -> list[Arrival]:
    """Run a query, and return its result unless that is empty or unchanged since it was last processed."""
    from fairgate.storage.source_database import NoRowsError

    try:
        source = given.one(query)
    except NoRowsError:
        return []
    arrival = Arrival(source=source, job=job, key=digest([job, query]), rows_hash=_rows_hash(source))
    return _unprocessed(workspace, [arrival])


def _unprocessed(workspace: Workspace, found: list[Arrival]) -> list[Arrival]:
    unchanged = (None, _refusal_hash(workspace), _hold_hash(workspace))
    taken = {each.key: each for each in _processed(workspace).all()}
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
    """Return the caseload's query, or else the newest file in its folder."""
    if query := workspace.config.inbox.caseload:
        return query
    files = _settled_files(workspace, "caseload")
    return files[-1].source if files else None


def stored_caseloads(workspace: Workspace) -> dict[str, str]:
    """Return the inbox's queries and files of unaudited cases, by display name."""
    inbox = workspace.config.inbox
    found = {query: query for query in (inbox.caseload, *inbox.cases) if query}
    for folder in ("caseload", "cases"):
        newest_first = reversed(_settled_files(workspace, folder))
        found |= {f"{folder}/{file_name(file.source)}": file.source for file in newest_first}
    return found


def outputs_of(workspace: Workspace, arrival: Arrival) -> "Outputs":
    """Return where to write the scores and lists for a file in the inbox."""
    from fairgate.scoring.output import Outputs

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


def mark_processed(workspace: Workspace, arrival: Arrival, *, refused: bool) -> None:
    _put(workspace, arrival, _refusal_hash(workspace) if refused else None)


def mark_held(workspace: Workspace, arrival: Arrival) -> None:
    _put(workspace, arrival, _hold_hash(workspace))


def mark_failed(workspace: Workspace, arrival: Arrival) -> None:
    """Record an unexpected error. The file is retried at increasing intervals."""
    wait = _RETRY_AFTER_SECONDS[min(arrival.failures, len(_RETRY_AFTER_SECONDS) - 1)]
    failed = arrival.model_copy(update={"failures": arrival.failures + 1, "retry_at": time.time() + wait})
    _put(workspace, failed, _refusal_hash(workspace))


def _put(workspace: Workspace, arrival: Arrival, refused_under: str | None) -> None:
    with _processed(workspace).write() as transaction:
        transaction.put(arrival.key, arrival.model_copy(update={"refused_under": refused_under}))


def _settled_files(workspace: Workspace, folder: str) -> list[_File]:
    """Return a folder's files, oldest first. Recently changed ones are skipped, as they may be uploading."""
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


def _processed(workspace: Workspace) -> Documents[Arrival]:
    return Documents(workspace.database, "arrival", Arrival)


def _refusal_hash(workspace: Workspace) -> str:
    """Hash what could make a refused file acceptable: the config, and the withdrawn lists."""
    config, withdrawn = workspace.config.model_dump(mode="json"), sorted(workspace.state().withdrawn_lists)
    return digest([config, withdrawn] if withdrawn else config)


def _hold_hash(workspace: Workspace) -> str:
    """Hash what could make a held file acceptable: the config, the champion and the releases."""
    state = workspace.state()
    releases = sum(isinstance(entry.event, FileReleased) for entry in state.entries)
    return digest([_refusal_hash(workspace), state.champion, releases])
