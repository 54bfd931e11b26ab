"""Score a file's parts, side by side."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from fairgate.config import Config
from fairgate.core.ordered import in_order
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Table
from fairgate.model.bundle import Bundle
from fairgate.model.scores import score_table

_THREADS = 2

open_bundle = lru_cache(1)(Bundle.from_bytes)


@dataclass(frozen=True, repr=False)
class PartScorer:
    """All that a worker needs to score one part."""

    model: bytes
    version: int
    config: Config
    reasons: bool
    control_share: float
    control_seed: int

    def __call__(self, table: Table) -> pd.DataFrame:
        """One row of scores for each row of the part, beside the keys that a purge selects by."""
        id_columns = list(self.config.data.id)
        frame = with_ids(table.frame, id_columns)
        scores = score_table(
            open_bundle(self.model), replace(table, frame=frame), self.config.serves, reasons=self.reasons
        )
        key_columns = [ID, YEAR, PERIOD, *id_columns] if id_columns else [YEAR, PERIOD]
        keys = frame[key_columns].astype(dict.fromkeys(id_columns, "str"))
        scores = pd.concat([keys, frame[ROW].rename("row"), scores], axis=1)
        if table.broken:
            broken = pd.DataFrame(
                [(row, f"Not scored: the row {reason}.") for row, reason, _ in table.broken],
                columns=["row", "problem"],
            )
            scores = pd.concat([scores, broken]).astype(scores.dtypes).sort_values("row", ignore_index=True)
        if self.control_share:
            draws = (
                pd.util.hash_array(scores["row"].to_numpy(np.uint64) + np.uint64(self.control_seed)) / 2.0**64
            )
            scores["control"] = (draws < self.control_share) & scores["problem"].isna()
        return scores.assign(version=self.version)


Mapper = Callable[[PartScorer, Iterable[Table]], Iterable[pd.DataFrame]]
"""Applies a scorer to each part, and gives the results in order."""


def in_threads(scorer: PartScorer, tables: Iterable[Table]) -> Iterator[pd.DataFrame]:
    """Score on this machine. CatBoost predicts without Python's lock, so more parts are read meanwhile."""
    with ThreadPoolExecutor(_THREADS) as threads:
        yield from in_order((threads.submit(scorer, table) for table in tables), at_once=_THREADS + 1)
