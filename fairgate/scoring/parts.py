"""Score a file's parts, side by side."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from fairgate.config.data import Filter
from fairgate.core.runtime import results_in_order
from fairgate.intake.codes import as_codes
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, ParsedTable, join_ids
from fairgate.model.bundle import Bundle
from fairgate.model.scores import flag_scores, score_table
from fairgate.scoring.check import Checker
from fairgate.scoring.columns import CaseColumns
from fairgate.scoring.flags import RESTS
from fairgate.scoring.groups import CaseGroups, count_cells
from fairgate.scoring.histograms import Counts
from fairgate.scoring.reading import DRAW, control_draws, must_work_draws
from fairgate.scoring.reasons import Reasons, Wording
from fairgate.scoring.worklist import EXPECTED, MARK_DRAW, OFFICE
from fairgate.storage.rows import encode_rows

_THREADS = 2


@lru_cache(1)
def open_bundle(model: bytes) -> Bundle:
    """Parts are scored side by side, so each takes its share of the cores. More threads would only spin."""
    return Bundle.from_bytes(model, threads=max((os.cpu_count() or 1) // _THREADS, 1))


@dataclass(frozen=True, repr=False)
class ScoredPart:
    """Tables that are kept have the keys that a purge selects by."""

    scores: pd.DataFrame
    """A row for each row of the part."""
    flags: pd.DataFrame
    """A row for each flag, as has `for_worklist`."""
    kept_scores: bytes | None
    kept_values: bytes | None
    """The scores and each flag's features, encoded for the store by the worker. None if there are no rows."""
    for_worklist: pd.DataFrame | None
    control_list: pd.DataFrame | None
    unflagged: pd.DataFrame
    """Scored cases without a flag, counted by their groups."""
    unrecognised: dict[str, int]
    counts: Counts | None
    """What the check before release needs. None if no row was scored."""


@dataclass(frozen=True, repr=False)
class PartScorer:
    """All that a worker needs to score one part."""

    model: bytes
    version: int
    serves: Filter
    columns: CaseColumns
    wording: Wording
    reasons: bool
    control_share: float
    control_seed: int
    groups: CaseGroups
    checker: Checker
    worklist: bool
    control_list: bool

    def __call__(self, table: ParsedTable) -> ScoredPart:
        bundle = open_bundle(self.model)
        frame = table.frame
        keys = frame[[column for column in (ID, PERSON, YEAR, PERIOD) if column in frame]]
        scores = score_table(bundle, table, self.serves)
        is_flagged = scores["flag"].notna()
        flagged = frame[is_flagged]
        features = bundle.manifest.recipe.build(flagged)[bundle.manifest.encoding.names]
        features.index = flagged.index
        labels = pd.Index(bundle.manifest.classes).get_indexer(pd.Index(scores["flag"][is_flagged]))
        flags = keys[is_flagged].assign(
            row=flagged[ROW],
            flag=scores["flag"][is_flagged],
            **flag_scores(bundle.manifest, scores[is_flagged]),
            **{MARK_DRAW: must_work_draws(flagged[DRAW].to_numpy(), self.control_seed)},
        )
        if self.columns.rests != self.columns.person:
            flags[RESTS] = join_ids(flagged, self.columns.rests)
        if self.columns.office:
            flags[OFFICE] = as_codes(flagged[self.columns.office]).astype("str")
        if bundle.manifest.by_money:
            flags[EXPECTED] = _expected_amounts(scores[is_flagged], bundle.manifest.by_money)
        is_scored = scores["problem"].isna()
        scored = frame if is_scored.all() else frame[is_scored]
        assigned = self.groups.assign(scored)
        counts = self.checker.count(scored, scores["flag"][is_scored]) if len(scored) else None

        for_worklist = self.columns.for_lists(flagged) if self.worklist else None
        problems = scores.pop("problem")
        if self.reasons:
            reasons = Reasons(bundle, features, labels, self.wording)
            scores = scores.join(reasons.columns(brief=True))
            if for_worklist is not None:
                for_worklist = for_worklist.join(reasons.columns(brief=False))
        scores["problem"] = problems

        control_list = None
        if self.control_share:
            drawn = control_draws(frame[DRAW].to_numpy(), self.control_seed) < self.control_share
            scores["control"] = drawn & problems.isna()
            if self.control_list:
                control_list = self.columns.for_lists(frame[scores["control"]])

        scores = pd.concat([keys, self.columns.id_columns(frame), frame[ROW].rename("row"), scores], axis=1)
        scores = _with_broken_rows(scores, table).assign(version=self.version)
        values = pd.concat([keys[is_flagged], flagged[ROW], features], axis=1)
        return ScoredPart(
            scores=scores,
            flags=flags.join(assigned.groups),
            kept_scores=encode_rows(scores) if len(scores) else None,
            kept_values=encode_rows(values) if len(values) else None,
            for_worklist=for_worklist,
            control_list=control_list,
            unflagged=count_cells(assigned.groups[~is_flagged[is_scored]]),
            unrecognised=assigned.unrecognised,
            counts=counts,
        )


def _expected_amounts(flagged: pd.DataFrame, by_money: Iterable[str]) -> pd.Series:
    """Each flag's expected amount, or a blank if its class is ranked by probability."""
    amounts = pd.Series(float("nan"), flagged.index)
    for name in by_money:
        amounts = amounts.mask(flagged["flag"] == name, flagged[f"expected_{name}"])
    return amounts


def _with_broken_rows(scores: pd.DataFrame, table: ParsedTable) -> pd.DataFrame:
    """Add a row for each one that could not be split into cells."""
    if not table.broken:
        return scores
    broken = pd.DataFrame(
        [(row, f"Not scored: the row {reason}.") for row, reason, _ in table.broken],
        columns=["row", "problem"],
    )
    if "control" in scores:
        broken["control"] = False
    return pd.concat([scores, broken]).astype(scores.dtypes).sort_values("row", ignore_index=True)


Mapper = Callable[[PartScorer, Iterable[ParsedTable]], Iterable[ScoredPart]]
"""Applies a scorer to each part, and gives the results in order."""


def in_threads(scorer: PartScorer, tables: Iterable[ParsedTable]) -> Iterator[ScoredPart]:
    """Score on this machine. CatBoost predicts without Python's lock, so more parts are read meanwhile."""
    with ThreadPoolExecutor(_THREADS) as threads:
        yield from results_in_order((threads.submit(scorer, table) for table in tables), at_once=_THREADS + 1)
