"""Apply the champion to a file of unaudited cases, in parts, so that memory stays flat."""

import logging
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fairgate.config import Config
from fairgate.config.base import Record, digest
from fairgate.config.codes import clean_code
from fairgate.errors import DataError, FairgateError, UsageError
from fairgate.intake.prepare import with_ids
from fairgate.intake.quarantine import spreadsheet_text
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault, Table, merge_faults, read_chunks
from fairgate.intake.requests import case_request
from fairgate.intake.sources import PARQUET, file_name, file_system, sha256_of
from fairgate.steps.service import serving_version
from fairgate.steps.stored import config_in_service
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Actor
from fairgate.storage.files import whole_file
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.workspace import Workspace
from fairgate.training.bundle import Bundle
from fairgate.training.scoring import NOT_SERVED, score_table

log = logging.getLogger(__name__)

_THREADS = 2
_open_bundle = lru_cache(1)(Bundle.from_bytes)


class ScoreResult(Record):
    rows: int
    version: int
    flagged: dict[str, int]
    control: int
    not_served: int
    unreadable: int
    blank: tuple[str, ...]
    """Required features that no row has a value for."""
    out: str


@dataclass(frozen=True, repr=False)
class PartScorer:
    """All that a worker needs to score one part."""

    model: bytes
    version: int
    config: Config
    reasons: bool
    control: float
    salt: int

    def __call__(self, table: Table) -> pd.DataFrame:
        id_columns = list(self.config.data.id)
        frame = with_ids(table.frame, id_columns)
        scores = score_table(
            _open_bundle(self.model), replace(table, frame=frame), self.config.serves, reasons=self.reasons
        )
        keys = frame[[*([ID] if id_columns else []), YEAR, PERIOD, *id_columns]].astype(
            dict.fromkeys(id_columns, "str")
        )
        scores = pd.concat([keys, frame[ROW].rename("row"), scores], axis=1)
        if table.broken:
            broken = pd.DataFrame(
                [(row, f"Not scored: the row {reason}.") for row, reason, _ in table.broken],
                columns=["row", "problem"],
            )
            scores = pd.concat([scores, broken]).astype(scores.dtypes).sort_values("row", ignore_index=True)
        if self.control:
            lots = pd.util.hash_array(scores["row"].to_numpy(np.uint64) + np.uint64(self.salt)) / 2.0**64
            scores["control"] = (lots < self.control) & scores["problem"].isna()
        return scores.assign(version=self.version)


Mapper = Callable[[PartScorer, Iterable[Table]], Iterable[pd.DataFrame]]


def in_threads(scorer: PartScorer, tables: Iterable[Table]) -> Iterator[pd.DataFrame]:
    """In order. CatBoost predicts without Python's lock, so the next parts are read and encoded meanwhile."""
    with ThreadPoolExecutor(_THREADS) as threads:
        waiting: deque[Future[pd.DataFrame]] = deque()
        for table in tables:
            waiting.append(threads.submit(scorer, table))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def score_file(
    workspace: Workspace,
    source: str,
    out: str,
    *,
    reasons: bool = True,
    control: float | None = None,
    actor: Actor | None = None,
    mapper: Mapper = in_threads,
) -> ScoreResult:
    state, name = workspace.state(), file_name(source)
    version = serving_version(state)
    config = config_in_service(workspace, state, version)
    check_output(source, out)
    model = workspace.files.get(state.decision(version).model)
    features = _open_bundle(model).manifest.recipe.features
    request = case_request(config.data, config.serves, features)
    share = config.scoring.control if control is None else control
    faults: list[Fault] = []
    blank = [column for column in features.columns if column not in features.optional]

    def tables() -> Iterator[Table]:
        for table in read_chunks(source, request, config.reading(config.source_of(name))):
            faults.extend(replace(fault, values=()) for fault in table.all_faults)
            blank[:] = [column for column in blank if not table.frame[column].count()]
            yield table

    counts, flagged, parts = (
        pd.Series(0, ["rows", "control", "not_served", "unreadable"]),
        pd.Series(dtype=int),
        [],
    )
    try:
        file_hash = sha256_of(source)
        salt = int(digest([file_hash, config.training.seed])[:15], 16)
        run_hash = digest(
            [
                file_hash,
                version,
                reasons,
                share,
                config.model_dump(mode="json", include={"data", "sources", "serves"}),
            ]
        )
        kept = any(isinstance(e.event, Scored) and e.event.run_hash == run_hash for e in state.entries)
        with ExitStack() as stack:
            path = stack.enter_context(_published(out))
            with _table_writer(path, parquet=out.lower().endswith(PARQUET)) as write:
                for scores in mapper(PartScorer(model, version, config, reasons, share, salt), tables()):
                    write(scores[[column for column in scores if not str(column).startswith("@")]])
                    parts += [] if kept else [put_rows(workspace.files, "scores", scores)]
                    unserved = int((scores["problem"] == NOT_SERVED).sum())
                    counts += [
                        len(scores),
                        scores["control"].sum() if share else 0,
                        unserved,
                        scores["problem"].count() - unserved,
                    ]
                    flagged = flagged.add(scores["flag"].value_counts(), fill_value=0)
            if counts["unreadable"] > config.data.max_quarantine * counts["rows"]:
                raise DataError(
                    f"{counts['unreadable']:,} of {counts['rows']:,} rows are bad. "
                    f"{' '.join(map(str, merge_faults(faults)[:3]))}"
                )
            # The champion may have been suspended meanwhile. The file appears only once this has been
            # recorded.
            with workspace.ledger.write() as writer:
                present = set(workspace.files.names("scores"))
                if serving_version(writer.state) != version or any(
                    file_name(part.key) not in present for part in parts
                ):
                    raise FairgateError(
                        "The champion changed, or a purge ran, while this file was scored. Score it again."
                    )
                if not kept:
                    event = Scored(
                        version=version,
                        file=name,
                        run_hash=run_hash,
                        rows=counts["rows"],
                        flagged=int(flagged.sum()),
                        parts=tuple(parts),
                    )
                    writer.append(event, actor or Actor.system_user())
    except DataError as error:
        raise DataError(f"{name} was not scored. {error}") from None
    return ScoreResult(
        **{str(key): count for key, count in counts.items()},
        version=version,
        flagged=flagged.astype(int).to_dict(),
        blank=tuple(blank),
        out=out,
    )


def check_output(source: str, out: str) -> None:
    if not out.lower().endswith((".csv", *PARQUET)):
        raise UsageError("--out must end in .csv or .parquet.")
    if file_system(source)[1] == file_system(out)[1] or Path(source).resolve() == Path(out).resolve():
        raise UsageError("--out is the file to be scored, which would be lost. Give another name.")


def explain(workspace: Workspace, case: str) -> list[dict[str, object]]:
    """Every kept score of one case, oldest first. The parts of an id are joined by "|"."""
    state, found = workspace.state(), []
    if not workspace.config.data.id:
        raise UsageError("Scores are found by id, and the config has no `data.id`.")
    for entry, stored in state.row_files():
        if isinstance(entry.event, Scored) and (part := state.left_of(stored)):
            scores = get_rows(workspace.files, part)
            own = scores[scores.reindex(columns=[ID])[ID] == clean_code(case)].astype(object)
            found += [
                {"scored_at": entry.at.isoformat(timespec="seconds"), "file": entry.event.file}
                | {
                    str(key): None if pd.isna(value) else value
                    for key, value in row.items()
                    if not str(key).startswith("@")
                }
                for row in own.to_dict("records")
            ]
    return found


@contextmanager
def _published(out: str) -> Iterator[Path]:
    system, path = file_system(out)
    if not out.startswith("s3://"):
        with whole_file(Path(path)) as unfinished:
            yield unfinished
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "scores")
        system.put_file(str(Path(folder, "scores")), path)


@contextmanager
def _table_writer(path: Path, *, parquet: bool) -> Iterator[Callable[[pd.DataFrame], None]]:
    with ExitStack() as stack:
        writers: list[Any] = []

        def write(frame: pd.DataFrame) -> None:
            if not parquet:
                frame = frame.assign(
                    **{
                        str(name): spreadsheet_text(text)
                        for name, text in frame.items()
                        if text.dtype == "str"
                    }
                )
            table = pa.Table.from_pandas(frame, preserve_index=False)
            if not writers:
                # Ids and probabilities hardly repeat, so trying a dictionary on them only costs time.
                coded = [str(name) for name in frame if str(name).startswith(("flag", "reason_", "problem"))]
                opened = (
                    partial(pyarrow.parquet.ParquetWriter, use_dictionary=coded)
                    if parquet
                    else pyarrow.csv.CSVWriter
                )
                writers.append(stack.enter_context(opened(str(path), table.schema)))
            writers[0].write_table(table)

        yield write
