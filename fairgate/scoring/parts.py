"""Score a file's parts in parallel, and collect what a run needs from them while memory stays flat."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO

import numpy as np
import pandas as pd

from fairgate.config.data import Filter
from fairgate.core.runtime import results_in_order
from fairgate.intake.codes import as_codes
from fairgate.intake.people import person_ids
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, ParsedTable
from fairgate.model.bundle import Bundle, Manifest
from fairgate.model.scores import flag_scores, scores_and_features
from fairgate.scoring.check import Checker
from fairgate.scoring.flags import RESTS
from fairgate.scoring.groups import CaseGroups, count_cells
from fairgate.scoring.histograms import Counts
from fairgate.scoring.reading import DRAW, CaseColumns, CaseFile, control_draws, must_work_draws
from fairgate.scoring.reasons import Reasons, Wording
from fairgate.scoring.worklist import EXPECTED, MARK_DRAW, OFFICE
from fairgate.storage.files import FileStore, StoredFile
from fairgate.storage.rows import decode_rows, encode_rows

PURGE_KEYS = [ID, PERSON, YEAR, PERIOD]
"""Every stored table has these columns, since a purge selects rows by them."""
_THREADS = 2
_WRITERS = 4


@dataclass(frozen=True, repr=False)
class ScoredPart:
    """The results for one part of a file."""

    scores: pd.DataFrame
    """The part's rows of `--out`."""
    flags: pd.DataFrame
    for_worklist: pd.DataFrame | None
    """The worklist's columns for each of `flags`."""
    control_list: pd.DataFrame | None
    kept_scores: bytes | None
    kept_values: bytes | None
    """The scores, and the features of each flag, encoded for the store. None if there are no rows."""
    unflagged: pd.DataFrame
    """The number of scored cases without a flag, by group."""
    unrecognised: dict[str, int]
    counts: Counts | None
    """The histograms for the check before release. None if no row was scored."""


@dataclass(frozen=True, repr=False)
class PartScorer:
    """Scores one part. It holds the model as bytes, so that it can be sent to a Dask worker."""

    model: bytes
    version: int
    serves: Filter
    columns: CaseColumns
    wording: Wording
    reasons: bool
    control_share: float
    seed: int
    groups: CaseGroups
    checker: Checker
    worklist: bool
    control_list: bool

    def __call__(self, table: ParsedTable) -> ScoredPart:
        bundle, frame = _open_bundle(self.model), table.frame
        manifest = bundle.manifest
        scores, all_features = scores_and_features(bundle, table, self.serves)
        problems = scores.pop("problem")
        is_scored, is_flagged = problems.isna(), scores["flag"].notna()
        scored, keys = frame if is_scored.all() else frame[is_scored], frame.filter(PURGE_KEYS)
        # Selecting rows costs time for each column, and a file can have hundreds.
        identities = frame.filter([*PURGE_KEYS, ROW, DRAW, *self.columns.names])
        flagged = identities[is_flagged]
        flags = keys[is_flagged].join(self._flag_columns(manifest, flagged, scores[is_flagged]))
        features = all_features.take(np.flatnonzero(is_flagged[is_scored]))
        features.index = flagged.index
        assigned = self.groups.assign(scored)
        counts = self.checker.count(scored, scores["flag"][is_scored]) if len(scored) else None

        for_worklist = self.columns.for_lists(flagged) if self.worklist else None
        if self.reasons:
            reasons = Reasons(bundle, features, flags["flag"], self.wording)
            scores = scores.join(reasons.columns(brief=True))
            for_worklist = None if for_worklist is None else for_worklist.join(reasons.columns(brief=False))
        scores["problem"] = problems
        if self.control_share:
            scores["control"] = is_scored & (
                control_draws(frame[DRAW].to_numpy(), self.seed) < self.control_share
            )
        control_list = self.columns.for_lists(identities[scores["control"]]) if self.control_list else None

        scores = pd.concat([keys, self.columns.id_columns(frame), frame[ROW].rename("row"), scores], axis=1)
        scores = _with_broken_rows(scores, table).assign(version=self.version)
        values = pd.concat([flagged.filter([*PURGE_KEYS, ROW]), features], axis=1)
        return ScoredPart(
            scores=scores.drop(columns=keys.columns),
            flags=flags.join(assigned.groups),
            for_worklist=for_worklist,
            control_list=control_list,
            kept_scores=encode_rows(scores) if len(scores) else None,
            kept_values=encode_rows(values) if len(values) else None,
            unflagged=count_cells(assigned.groups[~is_flagged[is_scored]]),
            unrecognised=assigned.unrecognised,
            counts=counts,
        )

    def _flag_columns(self, manifest: Manifest, flagged: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that a list needs to rank, mark, rest and limit these flags."""
        flags = pd.DataFrame({"row": flagged[ROW], "flag": scores["flag"], **flag_scores(manifest, scores)})
        flags[MARK_DRAW] = must_work_draws(flagged[DRAW].to_numpy(), self.seed)
        if self.columns.rests != self.columns.person:
            flags[RESTS] = person_ids(flagged, self.columns.rests)
        if self.columns.office:
            flags[OFFICE] = as_codes(flagged[self.columns.office]).astype("str")
        for name in manifest.by_money:
            flags[EXPECTED] = scores[f"expected_{name}"].where(flags["flag"] == name, flags.get(EXPECTED))
        return flags


Mapper = Callable[[PartScorer, Iterable[ParsedTable]], Iterable[ScoredPart]]
"""Applies a scorer to each part, and yields the results in order."""


def in_threads(scorer: PartScorer, tables: Iterable[ParsedTable]) -> Iterator[ScoredPart]:
    """Score parts on this machine. CatBoost releases the GIL, so the next part is read meanwhile."""
    with ThreadPoolExecutor(_THREADS) as threads:
        yield from results_in_order((threads.submit(scorer, table) for table in tables), at_once=_THREADS + 1)


@dataclass(repr=False)
class Spool:
    """Encoded tables that wait in a scratch file until the run is recorded."""

    stream: IO[bytes]
    sizes: list[int] = field(default_factory=list)

    def add(self, encoded: bytes | None) -> None:
        if encoded:
            self.sizes.append(self.stream.write(encoded))

    def tables(self, columns: Collection[str]) -> Iterator[pd.DataFrame]:
        """Read each table back, with those of `columns` that it has."""
        return (decode_rows(content, columns) for content in self._contents())

    def store(self, files: FileStore, folder: str) -> tuple[StoredFile, ...]:
        """Put each table in the store. Threads let one be hashed while another waits for the disk."""
        with ThreadPoolExecutor(_WRITERS) as threads:
            started = (threads.submit(files.put, folder, content, ".parquet") for content in self._contents())
            return tuple(results_in_order(started, at_once=_WRITERS))

    def _contents(self) -> Iterator[bytes]:
        self.stream.seek(0)
        return (self.stream.read(size) for size in self.sizes)


@dataclass(repr=False)
class ScoredFile:
    """The collected parts of a file that is not on record yet. The fields match those of `ScoredPart`."""

    file: CaseFile
    scorer: PartScorer
    kept_scores: Spool
    kept_values: Spool
    flags: list[pd.DataFrame] = field(default_factory=list)
    for_worklist: list[pd.DataFrame | None] = field(default_factory=list)
    control_list: list[pd.DataFrame | None] = field(default_factory=list)
    unflagged: list[pd.DataFrame] = field(default_factory=list)
    unrecognised: Counter[str] = field(default_factory=Counter)
    counts: Counts | None = None
    control: int = 0
    run_hash: str = ""
    """Set once the whole file has been read."""

    def add(self, part: ScoredPart) -> None:
        self.kept_scores.add(part.kept_scores)
        self.kept_values.add(part.kept_values)
        self.flags.append(part.flags)
        self.for_worklist.append(part.for_worklist)
        self.control_list.append(part.control_list)
        self.unflagged.append(part.unflagged)
        self.unrecognised.update(part.unrecognised)
        self.control += int(part.scores["control"].sum()) if self.scorer.control_share else 0
        if part.counts:
            self.counts = Counts.total([self.counts, part.counts]) if self.counts else part.counts


@lru_cache(1)
def _open_bundle(model: bytes) -> Bundle:
    """Load the model once in each process. Each scoring thread predicts on its share of the cores."""
    return Bundle.from_bytes(model, threads=max((os.cpu_count() or 1) // _THREADS, 1))


def _with_broken_rows(scores: pd.DataFrame, table: ParsedTable) -> pd.DataFrame:
    """Add a row for each line that could not be split into cells."""
    if not table.broken:
        return scores
    problems = [(row, f"Not scored: the row {reason}.") for row, reason, _ in table.broken]
    broken = pd.DataFrame(problems, columns=["row", "problem"])
    if "control" in scores:
        broken["control"] = False
    return pd.concat([scores, broken]).astype(scores.dtypes).sort_values("row", ignore_index=True)
