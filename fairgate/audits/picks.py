"""Test whether audits that are offered as random were really "picks": cases chosen by a model's flags.

Audits are matched to the stored scores, and the share flagged is compared with that of the files in which
they were scored. Where no scores are stored, recent versions score the audits now.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.core.errors import DataError, UsageError
from fairgate.fairness.intervals import Floats
from fairgate.fairness.picks import FlaggedSample, near_misses, weighted_share
from fairgate.gate.decision import Decision
from fairgate.intake.codes import matches
from fairgate.intake.ids import is_known, matching_keys
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import id_array, outcomes_of
from fairgate.intake.read import ID, PERIOD, ROW, YEAR
from fairgate.intake.weights import weights_or_ones
from fairgate.storage.data_events import Scored
from fairgate.storage.events import DecisionMade, Entry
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
    """Indexed by the audit's position, with one row for each `kind`: a class, or ANY_CLASS."""

    @property
    def positions(self) -> pd.Index:
        return self.matches.index.unique()

    def among_all(self, weights: Floats) -> FlaggedSample:
        """Return whether each audit was flagged, with the flag rate of its scored file."""
        return _draws(self.matches[self.matches["kind"] == ANY_CLASS], "share", weights)

    def among_near_misses(self, weights: Floats) -> Iterator[FlaggedSample]:
        """Yield the audits that were flagged or nearly flagged, for each class and for any class."""
        close = self.matches[self.matches["flagged"] | self.matches["near"]]
        for _, own in close.groupby("kind"):
            yield _draws(own, "share_of_close", weights)


def _draws(matches: pd.DataFrame, chances: str, weights: Floats) -> FlaggedSample:
    return FlaggedSample(
        matches["flagged"].to_numpy(bool), matches[chances].to_numpy(float), weights[matches.index]
    )


def find_scored(snapshot: Snapshot, entries: Iterable[Entry], audits: pd.DataFrame) -> list[ScoredCases]:
    """Match audits, by id and month, to the scores that these entries stored and no purge has erased."""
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
    """Keep one score per audit, preferring the same day and the same spelling of its id.

    Ties go to the first score, since picked cases may be scored again later.
    """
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
    """Return what a class was ranked by: an expected amount, a probability or an outside score. NaN for
    rules.
    """
    columns = [column for kind in ("expected", "p", "score") if (column := f"{kind}_{name}") in scores]
    return scores[columns[0]].fillna(-np.inf).to_numpy(float) if columns else np.full(len(scores), np.nan)


def _agree(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.isna() | second.isna() | (first == second)


if TYPE_CHECKING:
    from fairgate.model.bundle import Bundle

USE_FINDINGS = (
    "Give the results of flagged cases to `fairgate findings FILE`, with `--sample N` for a follow-up sample."
)
MARK_THEM = "If any rows are random audits, mark those in a column, and name it under `data.selection`."

_NEARLY_ALL = 0.9
"""To overrule a column that marks cases as random, the flagged share must be this far from chance to 100%."""
_CONCLUSIVE_SHARE = 0.98
_RECENT_VERSIONS = 3
_MAX_PREDICTED = 5000


@dataclass(frozen=True)
class FlagExcess:
    """Evidence that more audits were flagged than chance explains."""

    version: int
    cases: int
    share: float
    expected: float
    were_scored: bool
    """False if the flags were predicted now, and not read from stored scores."""
    proves_picks: bool = True
    """False if a random sample of a riskier part of the caseload could give the same excess."""

    def __str__(self) -> str:
        if self.were_scored:
            return (
                f"Version {self.version} flagged {self.share:.0%} of {self.cases:,} of these cases, "
                f"against {self.expected:.0%} of all that were scored with them."
            )
        return (
            f"Version {self.version} would flag {self.share:.0%} of {self.cases:,} of these cases, "
            f"against about {self.expected:.0%} of a random sample."
        )


def find_excess(
    snapshot: Snapshot,
    audits: pd.DataFrame,
    config: Config,
    *,
    marked: bool,
    before: int | None = None,
    file: LazyFrame | None = None,
) -> FlagExcess | None:
    """Return the strongest evidence that flags chose these audits, or None.

    `marked` says that a column marks them as random. Only ledger entries before the number `before` are
    considered. Columns that `audits` lacks are read from `file`, the table that they were selected from.
    """
    entries = snapshot.state.entries[: before - 1] if before else snapshot.state.entries
    if audits.empty:
        return None
    audits = audits.reset_index(drop=True)
    weights = weights_or_ones(audits, config.data.weight)
    scored = find_scored(snapshot, entries, audits)
    found = [excess_in_scores(each, weights, marked=marked) for each in scored]
    if not marked and not any(each and each.proves_picks for each in found):
        found += [
            _Prediction(snapshot, decision, config, file).excess(audits, weights, scored)
            for decision in _recent_decisions(snapshot, entries)
        ]
    return max(filter(None, found), key=lambda each: (each.proves_picks, each.share), default=None)


def excess_in_scores(scored: ScoredCases, weights: Floats, *, marked: bool) -> FlagExcess | None:
    """Test the audits against one version's stored scores. Their flag rate is known, so drift does not
    matter.
    """
    draws = scored.among_all(weights)
    close = list(scored.among_near_misses(weights))
    if marked:
        proven = draws.mostly_flagged(_NEARLY_ALL)
    else:
        proven = draws.mostly_flagged() or any(each.outnumber_near_misses() for each in close)
    if proven or (not marked and any(each.exceeds_expected_rate() for each in close)):
        return FlagExcess(scored.version, len(draws), draws.share, draws.expected, True, proves_picks=proven)
    return None


def _recent_decisions(snapshot: Snapshot, entries: Sequence[Entry]) -> list[DecisionMade]:
    """Return the last few champions, and the last few candidates, which may have had a follow-up sample."""
    state = snapshot.state
    decided = [entry.event.version for entry in entries if isinstance(entry.event, DecisionMade)]
    promoted = [version for version in state.promotions if version in decided]
    recent = {*decided[-_RECENT_VERSIONS:], *promoted[-_RECENT_VERSIONS:], *state.lineage[-1:]}
    by_model = {
        state.decisions[each].model.sha256: state.decisions[each] for each in decided if each in recent
    }
    return list(by_model.values())


@dataclass(frozen=True, repr=False)
class _Prediction:
    """Tests audits that have no stored scores by scoring them now. Drift could explain many of the flags."""

    snapshot: Snapshot
    decision: DecisionMade
    config: Config
    file: LazyFrame | None

    def excess(
        self, audits: pd.DataFrame, weights: Floats, scored: Sequence[ScoredCases]
    ) -> FlagExcess | None:
        from fairgate.model.bundle import Bundle  # Imported late, since it loads CatBoost.

        for own in scored:
            if own.version == self.decision.version:
                audits = audits.drop(own.positions)
        if audits.empty:
            return None
        bundle = Bundle.from_bytes(self.snapshot.files.get(self.decision.model))
        cases = _cases_to_predict(audits, bundle, self.file)
        if cases.empty:
            return None
        manifest = bundle.manifest
        try:
            scores = bundle.scores(manifest.recipe.build(cases))
        except (DataError, UsageError):
            return None  # A version that cannot read these cases did not pick them.
        flags = bundle.flags(scores, id_array(cases))
        # If another version flagged many of the cases that these were scored with, this one may do so too.
        known = [draws.expected for each in scored if len(draws := each.among_all(weights))]
        expected = max([sum(manifest.capacities.values()), *known])
        draws = FlaggedSample(
            flags != manifest.cutoffs.unflagged, np.full(len(cases), expected), weights[cases.index]
        )
        if not draws.surely_mostly_flagged():
            return None
        if draws.share < _CONCLUSIVE_SHARE and self._errors_are_as_in_a_random_sample(cases, draws, bundle):
            return None
        return FlagExcess(self.decision.version, len(cases), draws.share, expected, were_scored=False)

    def _errors_are_as_in_a_random_sample(
        self, cases: pd.DataFrame, draws: FlaggedSample, bundle: "Bundle"
    ) -> bool:
        """Tell drift from picks: picks have a high error rate, and cases flagged by drift do not."""
        confusion = pd.DataFrame(self.snapshot.files.get_record(self.decision.facts, Decision).confusion)
        no_error = bundle.manifest.classes[bundle.manifest.cutoffs.unflagged]
        by_flag = [confusion, confusion.drop(index=no_error)]
        midway = np.mean([1 - each[no_error].sum() / max(each.to_numpy().sum(), 1) for each in by_flag])
        amount = self.config.data.amount
        if amount and amount not in cases:
            cases = cases.assign(**{amount: np.nan})
        labels = outcomes_of(cases, self.config)
        audited = draws.flagged & (labels >= 0)
        has_error = labels != list(self.config.classes).index(correct_class(self.config.classes))
        return bool(weighted_share(has_error[audited], draws.weights[audited]).high < midway)


def _cases_to_predict(audits: pd.DataFrame, bundle: "Bundle", file: LazyFrame | None) -> pd.DataFrame:
    """Return a sample of the audits that the model serves. It is empty if they lack a required feature."""
    features = bundle.manifest.recipe.features
    audits = _with_columns(audits, bundle.manifest.serves, file)
    serves = {column: codes for column, codes in bundle.manifest.serves.items() if column in audits}
    served = audits[matches(audits, serves)]
    sample = served.sample(min(len(served), _MAX_PREDICTED), random_state=0)
    sample = _with_columns(sample, features.columns, file)
    absent = [name for name in features.columns if name not in sample]
    if not set(absent) <= set(features.optional):
        return audits.iloc[:0]
    return sample.assign(**dict.fromkeys(absent, np.nan))


def _with_columns(audits: pd.DataFrame, names: Iterable[str], file: LazyFrame | None) -> pd.DataFrame:
    """Add to the audits any of these columns that they lack and that the file has."""
    if file is None or not (lacking := [name for name in names if name in file and name not in audits]):
        return audits
    more = file.take(file[ROW].searchsorted(audits[ROW].to_numpy())).load(lacking)
    return pd.concat([audits, more.set_axis(audits.index)], axis=1)
