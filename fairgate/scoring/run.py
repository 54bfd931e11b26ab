"""Apply the champion to a file of unaudited cases, in parts, so that memory stays flat."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from fairgate.config import Config
from fairgate.config.codes import clean_code
from fairgate.core.errors import DataError, FairgateError, UsageError
from fairgate.core.hashes import digest
from fairgate.core.ordered import in_order
from fairgate.core.records import Record
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault, Table, merge_faults, read_chunks
from fairgate.intake.requests import case_request
from fairgate.intake.sources import PARQUET, file_name, sha256_of
from fairgate.model.bundle import Bundle
from fairgate.model.scores import NOT_SERVED, score_table
from fairgate.promotion.service import serving_version
from fairgate.promotion.version import config_in_service
from fairgate.scoring.output import check_output, published, table_writer
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Actor
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.workspace import Workspace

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
        yield from in_order((threads.submit(scorer, table) for table in tables), at_once=_THREADS + 1)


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
        with published(out) as path:
            with table_writer(path, parquet=out.lower().endswith(PARQUET)) as write:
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


def explain(workspace: Workspace, case: str) -> list[dict[str, object]]:
    """Every kept score of one case, oldest first. The parts of an id are joined by "|"."""
    state, found = workspace.state(), []
    if not workspace.config.data.id:
        raise UsageError("Scores are found by id, and the config has no `data.id`.")
    for entry, stored in state.row_files():
        if isinstance(entry.event, Scored) and (part := state.after_purges(stored)):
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
