"""Find audited cases among the kept scores, each beside the cases that it was scored with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairgate.fairness.intervals import Floats
from fairgate.fairness.picks import FlaggedSample, near_misses
from fairgate.intake.ids import is_known, matching_keys
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

ANY_CLASS = ""
_AT = "@at"
_AUDITED = " audited"


@dataclass(frozen=True, repr=False)
class ScoredCases:
    """The audited cases that one version scored."""

    version: int
    matches: pd.DataFrame
    """By the audit's position and then `kind`, which is a class or ANY_CLASS."""

    @property
    def positions(self) -> pd.Index:
        return self.matches.index.unique()

    def among_all(self, weights: Floats) -> FlaggedSample:
        """Whether each had any flag, and the share of its scored file that had."""
        return _draws(self.matches[self.matches["kind"] == ANY_CLASS], "share", weights)

    def among_near_misses(self, weights: Floats) -> Iterator[FlaggedSample]:
        """For each class, and for any: the cases that were flagged for it, or nearly."""
        close = self.matches[self.matches["flagged"] | self.matches["near"]]
        for _, own in close.groupby("kind"):
            yield _draws(own, "share_of_close", weights)


def _draws(matches: pd.DataFrame, chances: str, weights: Floats) -> FlaggedSample:
    return FlaggedSample(
        matches["flagged"].to_numpy(bool), matches[chances].to_numpy(float), weights[matches.index]
    )


def find_scored(snapshot: Snapshot, entries: Iterable[Entry], audits: pd.DataFrame) -> list[ScoredCases]:
    """Match audits, by id and month, to what purges have left of these entries' scores."""
    if ID not in audits:
        return []
    keys = audits[[ID, YEAR, PERIOD]].assign(**{_AT: np.arange(len(audits))}).dropna(subset=ID)
    wanted = matching_keys(keys[ID])
    found = defaultdict(list)
    for entry in entries:
        if not isinstance(run := entry.event, Scored):
            continue
        for part in filter(None, map(snapshot.state.after_purges, run.parts)):
            ids = get_rows(snapshot.files, part, [ID])
            if ID in ids and is_known(wanted, matching_keys(ids[ID])).any():
                found[run.version].append(match_scores(keys, get_rows(snapshot.files, part)))
    return [best_matches(version, parts) for version, parts in found.items()]


def best_matches(version: int, parts: Iterable[pd.DataFrame]) -> ScoredCases:
    """One score for each audit: of its very day and spelling, and the first, as picks may be scored again."""
    matches = pd.concat(parts).sort_values(["same_day", "same_spelling"], ascending=False, kind="stable")
    return ScoredCases(version, matches.drop_duplicates([_AT, "kind"]).set_index(_AT))


def match_scores(keys: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Pair audits with the scores of one part of a file, once for each kind of flag."""
    scores = scores[scores["problem"].isna()].reset_index(drop=True)
    cases = scores.reindex(columns=[ID, YEAR, PERIOD]).astype({PERIOD: "datetime64[s]"})
    cases, keys = (each.assign(key=matching_keys(each[ID])) for each in (cases, keys))
    pairs = cases.reset_index(names="place").merge(keys, on="key", suffixes=("", _AUDITED))
    same_year = _agree(pairs[YEAR], pairs[YEAR + _AUDITED])
    pairs = pairs[same_year & _agree(pairs[PERIOD].dt.month, pairs[PERIOD + _AUDITED].dt.month)]
    places = pairs["place"].to_numpy()

    unflagged = scores["flag"].isna().to_numpy()
    flagged = {name: (scores["flag"] == name).to_numpy(bool) for name in scores["flag"].dropna().unique()}
    near = {name: near_misses(own, unflagged, _ranking(scores, name)) for name, own in flagged.items()}
    flagged[ANY_CLASS] = ~unflagged
    near[ANY_CLASS] = np.any([np.zeros_like(unflagged), *near.values()], axis=0)
    return pd.concat(
        pairs[[_AT]].assign(
            kind=kind,
            same_day=pairs[PERIOD] == pairs[PERIOD + _AUDITED],
            same_spelling=pairs[ID] == pairs[ID + _AUDITED],
            flagged=own[places],
            near=near[kind][places],
            share=own.sum() / max(len(own), 1),
            share_of_close=own.sum() / max((own | near[kind]).sum(), 1),
        )
        for kind, own in flagged.items()
    )


def _ranking(scores: pd.DataFrame, name: str) -> Floats:
    """What a class was cut on: an expected amount, a probability or an outside score. Rules have none."""
    columns = [column for kind in ("expected", "p", "score") if (column := f"{kind}_{name}") in scores]
    return scores[columns[0]].fillna(-np.inf).to_numpy(float) if columns else np.full(len(scores), np.nan)


def _agree(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.isna() | second.isna() | (first == second)
