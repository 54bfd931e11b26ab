"""Choose the investigators' findings that count as evidence, and add them to a model's random audits.

Findings are evidence only if each flag's inclusion probability is known. That holds among all the flags that
were sent, and among those that were marked at random. In both cases, most must have a result.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import pandas as pd

from fairgate.config.fairness_tests import FOLLOWED_TESTS
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.stages import Mask
from fairgate.gate.alpha_spending import Look, allocate_look
from fairgate.gate.evidence import Evidence
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME, WEIGHT, CellCounts, with_follow_up
from fairgate.gate.policy import Policy
from fairgate.intake.read import PERSON
from fairgate.storage.casework_figures import FEWEST_RESULTS, Basis, Part
from fairgate.storage.run_counts import RunCounts

SENT = "@sent"
"""False for a flag that was held back."""
MARKED = "@marked"
WITHDRAWN = "@withdrawn"
COUNTED_ELSEWHERE = "@counted elsewhere"
"""Another run of the same version flagged the case too, and the case is counted there."""
RESCORED_IN = "@rescored in"
"""The entry of the version's next list that scored the case again. 0 if that run replaced the flag."""

_PARTS: tuple[Part, ...] = get_args(Part)
_RESULTS_PER_MISSING = (9, 3, 1)
"""A stretch of runs qualifies if nine flags in ten have a result, or three in four, or half."""


@dataclass(frozen=True, repr=False)
class WorkedRun:
    """One scoring run, with the results of its flags."""

    counts: RunCounts
    flags: pd.DataFrame
    """The flags that are not purged, with each attribute, FLAG, OUTCOME, PERSON and the columns above."""
    entry: int = -1
    listed: bool = True
    unnamed_months: frozenset[str] = frozenset()
    """The months of its flags, if it names no person."""

    def flags_in(self, part: Part) -> pd.DataFrame:
        """Return the flags of a part that count as evidence, each with its WEIGHT."""
        rows = self.flags[self._counted(part)].assign(**{CASES: 1})
        if (erased := self._erased(part)) is not None:
            rows = pd.concat([rows, erased])
        return rows.assign(**{WEIGHT: 1 / (self.chance(part) or 1)})

    @cached_property
    def totals(self) -> dict[Part, Counter[tuple[str, bool]]]:
        """The same flags, counted by their class and by whether they have a result."""
        totals: dict[Part, Counter[tuple[str, bool]]] = {}
        names, has_result = self.flags[FLAG].to_numpy(), self.flags[OUTCOME].notna().to_numpy()
        for part in _PARTS:
            counted = self._counted(part)
            totals[part] = Counter(zip(names[counted].tolist(), has_result[counted].tolist(), strict=True))
            if (erased := self._erased(part)) is not None:
                for name, count in zip(erased[FLAG], erased[CASES].tolist(), strict=True):
                    totals[part][name, False] += count
        return totals

    def lapsed(self, part: Part) -> Mask:
        """Return whether each flag is left out because it was withdrawn, or never listed.

        Such flags count, with or without a result, once most of those of their class have one. Counting only
        the worked ones would make cases that investigators chose look like a whole list.
        """
        off_list = self._mask(WITHDRAWN) | (not self.listed)
        if not off_list.any():
            return off_list
        own = self.flags[off_list & self._in_part(part) & ~self._mask(COUNTED_ELSEWHERE)]
        worked = own[OUTCOME].notna().groupby(own[FLAG]).mean()
        return off_list & ~self.flags[FLAG].isin(worked.index[worked >= 0.5]).to_numpy()

    def _counted(self, part: Part) -> Mask:
        return self._in_part(part) & ~self._mask(COUNTED_ELSEWHERE) & ~self.lapsed(part)

    def _erased(self, part: Part) -> pd.DataFrame | None:
        """Return the counts of the flags that a purge has erased. They count as flags without a result."""
        counts, in_part = self.counts.marked if part == "must_work" else self.counts.sent, self._in_part(part)
        if counts.cases <= in_part.sum():
            return None
        return counts.with_results(self.flags[in_part]).iloc[in_part.sum() :]

    def _in_part(self, part: Part) -> Mask:
        return self._mask(SENT) & self._mask(MARKED) if part == "must_work" else self._mask(SENT)

    def _mask(self, column: str) -> Mask:
        return self.flags[column].to_numpy(bool)

    def caseload(self, part: Part, correct: str) -> pd.DataFrame:
        """Return the run's cases by group and flag. A withdrawn flag that lapsed counts as no flag."""
        cases = self.counts.cases
        is_taken_back = self._mask(WITHDRAWN) & self.lapsed(part)
        if not is_taken_back.any():
            return cases.to_frame()
        taken_back = self.flags.loc[is_taken_back, [*cases.attributes, FLAG]]
        moves = [taken_back.assign(**{CASES: -1}), taken_back.assign(**{FLAG: correct}).assign(**{CASES: 1})]
        moved = pd.concat([cases.to_frame().drop(columns=WEIGHT), *moves])
        return CellCounts.of(moved, cases.attributes).to_frame()

    def is_superseded(self, part: Part, entries: Collection[int]) -> bool:
        """Return whether most of its flags were withdrawn, or scored again in one of these entries."""
        withdrawn, lapsed = self._mask(WITHDRAWN), self.lapsed(part)
        if (withdrawn & ~lapsed).any():
            return False  # Its results are about the flags that it gave, and need its own flag rates.
        return bool((withdrawn | self.flags[RESCORED_IN].isin([0, *entries])).mean() > 0.5)

    def chance(self, part: Part) -> float:
        """Return the probability that a sent flag is included in this part."""
        return self.counts.must_work if part == "must_work" else 1


def tested_classes(policy: Policy) -> list[str]:
    """Return the classes whose results can change the verdict, or all error classes if none can."""
    tested = [
        name
        for name, effect in policy.effects.items()
        if any(policy.gate.rule(name, effect, test).role != "report" for test in FOLLOWED_TESTS)
    ]
    return tested or list(policy.effects)


def choose_basis(runs: Sequence[WorkedRun], classes: Collection[str]) -> Basis | None:
    """Return the part and the consecutive runs that should give the narrowest confidence intervals.

    Dropping single runs that lack results would be selection on the outcome. A stretch of runs avoids that:
    the confidence sequence is valid wherever it ends, and `add_findings` corrects for the choice of start.
    """
    found = (each for least in _RESULTS_PER_MISSING for each in stretches(runs, classes, least))
    return min(found, key=_likely_width, default=None)


def _likely_width(basis: Basis) -> float:
    """Estimate the margin of a large group's log ratio, from sampling error and missing results."""
    later_start = 1 + math.log(basis.first_run) / 10
    return 9 * later_start / math.sqrt(basis.results) + 0.6 * basis.missing / (basis.results + basis.missing)


def stretches(runs: Sequence[WorkedRun], classes: Collection[str], results_per_missing: int) -> list[Basis]:
    """Return the stretches that have enough results, and at least so many for each missing one."""
    found = (each for part in _PARTS for each in _best_stretches(runs, part, classes, results_per_missing))
    return [each for each in found if each.results >= max(FEWEST_RESULTS, results_per_missing * each.missing)]


def _best_stretches(
    runs: Sequence[WorkedRun], part: Part, classes: Collection[str], results_per_missing: int
) -> Iterator[Basis]:
    """For each run, yield the stretch ending there with the most surplus results (Kadane's algorithm)."""
    best = None
    for number, run in enumerate(runs, start=1):
        results, missing = (sum(run.totals[part][name, known] for name in classes) for known in (True, False))
        if best is None or best.results < results_per_missing * best.missing:
            best = Basis(part=part, first_run=number, last_run=number, results=0, missing=0)
        added = {"last_run": number, "results": best.results + results, "missing": best.missing + missing}
        best = best.model_copy(update=added)
        yield best


def add_findings(evidence: Evidence, runs: Sequence[WorkedRun], basis: Basis) -> tuple[Evidence, Look]:
    """Add a basis's findings to the random audits. Also return the share of the error rate they may use."""
    stretch = [run for run in runs[basis.first_run - 1 : basis.last_run] if run.chance(basis.part)]
    followed = pd.concat([run.flags_in(basis.part) for run in stretch], ignore_index=True)
    # Two results of one person are not independent, so only the first flag of each class counts.
    followed = followed[followed[PERSON].isna() | ~followed.duplicated([PERSON, FLAG])]
    entries = [run.entry for run in stretch]
    standing = [run for run in stretch if not run.is_superseded(basis.part, entries)] or stretch
    caseload = pd.concat([run.caseload(basis.part, evidence.correct) for run in standing], ignore_index=True)
    independent = _independent_share(pd.concat([run.flags[PERSON] for run in standing]))
    caseload[CASES] *= independent
    # Unnamed people are assumed to return each month, unless their repeated ids already show that.
    months = len({month for run in standing for month in run.unnamed_months})

    attributes = [table.name for table in evidence.tables if len(table.attributes) == 1]
    extended = with_follow_up(
        evidence,
        followed=_in_every_attribute(followed, attributes),
        caseload=_in_every_attribute(caseload, attributes),
        blind=False,
        repeats=max(months * independent, 1),
    )
    # An attribute that no scored file had is judged on the random audits alone, with their own flag rates.
    audits_alone = (
        {}
        if evidence.pooling == "outcomes"
        else dict.fromkeys(["caseload", "caseload_squares", "caseload_effects"])
    )
    tables = tuple(
        new if set(new.attributes) <= set(caseload) else old.model_copy(update=audits_alone)
        for new, old in zip(extended.tables, evidence.tables, strict=True)
    )
    look = allocate_look("findings", basis.first_run, results=basis.results + basis.missing)
    return extended.model_copy(update={"tables": tables}), look


def _independent_share(people: pd.Series) -> float:
    """Return the effective sample size per case, estimated from how often flagged people recur."""
    times = people.value_counts()
    return float(times.sum() / (times**2).sum()) if len(times) else 1.0


def _in_every_attribute(cases: pd.DataFrame, attributes: Sequence[str]) -> pd.DataFrame:
    return cases.assign(
        **{name: cases[name].fillna(UNKNOWN) if name in cases else UNKNOWN for name in attributes}
    )
