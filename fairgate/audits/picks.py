"""Say whether audits that are offered as random were chosen by a model's flags."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairgate.audits.scored_cases import ScoredCases, find_scored
from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.core.errors import DataError, UsageError
from fairgate.fairness.intervals import Floats
from fairgate.fairness.picks import FlaggedSample, weighted_share
from fairgate.gate.decision import Decision
from fairgate.intake.codes import matches
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import id_array, outcomes_of
from fairgate.intake.read import ROW
from fairgate.intake.weights import weights_or_ones
from fairgate.storage.events import DecisionMade, Entry
from fairgate.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from fairgate.model.bundle import Bundle

USE_FINDINGS = (
    "Give the results of flagged cases to `fairgate findings FILE`, with `--sample N` for a follow-up sample."
)
MARK_THEM = "If any rows are random audits, mark those in a column, and name it under `data.selection`."

_NEARLY_ALL = 0.9
"""How far towards all the share flagged must be, to overrule a column that calls the cases random."""
_ALL_BUT_A_FEW = 0.98
_RECENT_VERSIONS = 3
_MOST_PREDICTED = 5000


@dataclass(frozen=True)
class Excess:
    """More of some audits were flagged than chance allows."""

    version: int
    cases: int
    share: float
    expected: float
    were_scored: bool
    """If not, the flags are those that the version would give."""
    proves_picks: bool = True
    """If not, a random sample of a riskier part of the caseload could show as much."""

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
) -> Excess | None:
    """The strongest sign that flags chose these audits.

    With `marked`, a column calls them random. Only the entries `before` that number can have chosen them.
    Columns that the audits lack are read from `file`, all the rows that they are among.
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


def excess_in_scores(scored: ScoredCases, weights: Floats, *, marked: bool) -> Excess | None:
    """What one version's kept scores show. The share flagged among all of them is known, drift or not."""
    draws = scored.among_all(weights)
    close = list(scored.among_near_misses(weights))
    if marked:
        proven = draws.mostly_flagged(_NEARLY_ALL)
    else:
        proven = draws.mostly_flagged() or any(each.outnumber_near_misses() for each in close)
    if proven or (not marked and any(each.exceeds_expected_rate() for each in close)):
        return Excess(scored.version, len(draws), draws.share, draws.expected, True, proves_picks=proven)
    return None


def _recent_decisions(snapshot: Snapshot, entries: Sequence[Entry]) -> list[DecisionMade]:
    """The last few champions, and the last few candidates, which may have had a follow-up sample."""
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
    """A version's flags on audits for which none were kept. Drift could explain many of them."""

    snapshot: Snapshot
    decision: DecisionMade
    config: Config
    file: LazyFrame | None

    def excess(self, audits: pd.DataFrame, weights: Floats, scored: Sequence[ScoredCases]) -> Excess | None:
        from fairgate.model.bundle import Bundle  # Only now, as it imports CatBoost.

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
        if draws.share < _ALL_BUT_A_FEW and self._errors_are_as_in_a_random_sample(cases, draws, bundle):
            return None
        return Excess(self.decision.version, len(cases), draws.share, expected, were_scored=False)

    def _errors_are_as_in_a_random_sample(
        self, cases: pd.DataFrame, draws: FlaggedSample, bundle: "Bundle"
    ) -> bool:
        """Picks are rich in errors. Cases that are flagged because a feature has drifted are not."""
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
    """A sample of those that it serves. None, if they lack a feature."""
    features = bundle.manifest.recipe.features
    audits = _with_columns(audits, bundle.manifest.serves, file)
    serves = {column: codes for column, codes in bundle.manifest.serves.items() if column in audits}
    served = audits[matches(audits, serves)]
    sample = served.sample(min(len(served), _MOST_PREDICTED), random_state=0)
    sample = _with_columns(sample, features.columns, file)
    absent = [name for name in features.columns if name not in sample]
    if not set(absent) <= set(features.optional):
        return audits.iloc[:0]
    return sample.assign(**dict.fromkeys(absent, np.nan))


def _with_columns(audits: pd.DataFrame, names: Iterable[str], file: LazyFrame | None) -> pd.DataFrame:
    """Give some of a file's rows those of these columns that it has."""
    if file is None or not (lacking := [name for name in names if name in file and name not in audits]):
        return audits
    more = file.take(file[ROW].searchsorted(audits[ROW].to_numpy())).load(lacking)
    return pd.concat([audits, more.set_axis(audits.index)], axis=1)
