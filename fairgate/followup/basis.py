"""Choose the investigators' findings that can stand as evidence, and add them to a model's random audits.

Findings are evidence only where the chance of being worked is known: among all the flags that were sent, or
among those that were marked at random. Either way, most of them must have a result.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import pandas as pd

from fairgate.config.fairness_tests import FOLLOWED_TESTS
from fairgate.config.groups import UNKNOWN
from fairgate.gate.alpha_spending import Look, allocate_look
from fairgate.gate.evidence import Evidence
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME, WEIGHT, CellCounts, with_follow_up
from fairgate.gate.policy import Policy
from fairgate.intake.read import PERSON
from fairgate.storage.casework import RunCounts
from fairgate.storage.casework_figures import FEWEST_RESULTS, Basis, Part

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
"""Stretches are sought in which nine flags in ten have a result, then three in four, and then half."""


@dataclass(frozen=True, repr=False)
class WorkedRun:
    """One scoring run, with what became of its flags."""

    counts: RunCounts
    flags: pd.DataFrame
    """What purges have left: each attribute, FLAG, OUTCOME, PERSON and the five columns above."""
    entry: int = -1
    listed: bool = True
    unnamed_months: frozenset[str] = frozenset()
    """The months of its flags, if it names no person."""

    @cached_property
    def to_work(self) -> dict[Part, pd.DataFrame]:
        """The flags of each part. One that was erased counts as one without a result."""
        parts: dict[Part, pd.DataFrame] = {}
        for part in _PARTS:
            left = self.flags[self._in_part(part)]
            counts = self.counts.marked if part == "must_work" else self.counts.sent
            rows = left[~(left[COUNTED_ELSEWHERE] | self.lapsed(part)[left.index])].assign(**{CASES: 1})
            if counts.cases > len(left):
                rows = pd.concat([rows, counts.with_results(left).iloc[len(left) :]])
            parts[part] = rows.assign(**{WEIGHT: 1 / (self.chance(part) or 1)})
        return parts

    def lapsed(self, part: Part) -> pd.Series:
        """Return whether each flag is left out because it was withdrawn, or never listed.

        Such flags count, with or without a result, once most of those of their class have one. Counting only
        the worked ones would make cases that investigators chose look like a whole list.
        """
        off_list = self.flags[WITHDRAWN] | (not self.listed)
        own = self.flags[off_list & self._in_part(part) & ~self.flags[COUNTED_ELSEWHERE]]
        worked = own[OUTCOME].notna().groupby(own[FLAG]).mean()
        return off_list & ~self.flags[FLAG].isin(worked.index[worked >= 0.5])

    def _in_part(self, part: Part) -> pd.Series:
        return self.flags[SENT] & self.flags[MARKED] if part == "must_work" else self.flags[SENT]

    def caseload(self, part: Part, correct: str) -> pd.DataFrame:
        """Return the run's cases by group and flag. A withdrawn flag that lapsed counts as no flag."""
        cases = self.counts.cases
        taken_back = self.flags[self.flags[WITHDRAWN] & self.lapsed(part)][[*cases.attributes, FLAG]]
        if taken_back.empty:
            return cases.to_frame()
        moves = [taken_back.assign(**{CASES: -1}), taken_back.assign(**{FLAG: correct}).assign(**{CASES: 1})]
        moved = pd.concat([cases.to_frame().drop(columns=WEIGHT), *moves])
        return CellCounts.of(moved, cases.attributes).to_frame()

    def gives_way(self, part: Part, entries: Collection[int]) -> bool:
        """Return whether most of its flags were withdrawn, or scored again in one of these entries."""
        withdrawn, lapsed = self.flags[WITHDRAWN], self.lapsed(part)
        if (withdrawn & ~lapsed).any():
            return False  # Its results are about the flags that it gave, and need its own flag rates.
        return bool((withdrawn | self.flags[RESCORED_IN].isin([0, *entries])).mean() > 0.5)

    @cached_property
    def totals(self) -> dict[Part, dict[tuple[str, bool], int]]:
        """The flags of each part, counted by their class and by whether they have a result."""
        return {
            part: rows[CASES].groupby([rows[FLAG], rows[OUTCOME].notna()]).sum().to_dict()  # type: ignore[misc]
            for part, rows in self.to_work.items()
        }

    def chance(self, part: Part) -> float:
        """Return the probability that a sent flag is in this part."""
        return self.counts.must_work if part == "must_work" else 1


def tested_classes(policy: Policy) -> list[str]:
    """The classes whose flags' results can move the verdict or, if there are none, all the error classes."""
    tested = [
        name
        for name, effect in policy.effects.items()
        if any(policy.gate.rule(name, effect, test).role != "report" for test in FOLLOWED_TESTS)
    ]
    return tested or list(policy.effects)


def choose_basis(runs: Sequence[WorkedRun], classes: Collection[str]) -> Basis | None:
    """Return the part, and the unbroken stretch of runs, that promise the narrowest intervals.

    Leaving out single runs that lack results would let the results choose themselves. A stretch cannot: the
    confidence sequence holds wherever it ends, and `add_findings` pays for the choice of its start.
    """
    found = (each for least in _RESULTS_PER_MISSING for each in stretches(runs, classes, least))
    return min(found, key=_likely_width, default=None)


def _likely_width(basis: Basis) -> float:
    """Roughly the margin of a large group's log ratio, from sampling error and from missing results."""
    later_start = 1 + math.log(basis.first_run) / 10
    return 9 * later_start / math.sqrt(basis.results) + 0.6 * basis.missing / (basis.results + basis.missing)


def stretches(runs: Sequence[WorkedRun], classes: Collection[str], results_per_missing: int) -> list[Basis]:
    """Return the stretches that have enough results, and at least so many for each missing one."""
    found = (each for part in _PARTS for each in _best_stretches(runs, part, classes, results_per_missing))
    return [each for each in found if each.results >= max(FEWEST_RESULTS, results_per_missing * each.missing)]


def _best_stretches(
    runs: Sequence[WorkedRun], part: Part, classes: Collection[str], results_per_missing: int
) -> Iterator[Basis]:
    """The stretch with the largest surplus of results that ends at each run (Kadane's algorithm)."""
    best = None
    for number, run in enumerate(runs, start=1):
        results, missing = (
            sum(run.totals[part].get((name, known), 0) for name in classes) for known in (True, False)
        )
        if best is None or best.results < results_per_missing * best.missing:
            best = Basis(part=part, first_run=number, last_run=number, results=0, missing=0)
        added = {"last_run": number, "results": best.results + results, "missing": best.missing + missing}
        best = best.model_copy(update=added)
        yield best


def add_findings(evidence: Evidence, runs: Sequence[WorkedRun], basis: Basis) -> tuple[Evidence, Look]:
    """Random audits with the findings of this basis, and the share of the error rate that they may use."""
    stretch = [run for run in runs[basis.first_run - 1 : basis.last_run] if run.chance(basis.part)]
    followed = pd.concat([run.to_work[basis.part] for run in stretch], ignore_index=True)
    # Two results of one person are not independent, so only the first flag of each class counts.
    followed = followed[followed[PERSON].isna() | ~followed.duplicated([PERSON, FLAG])]
    entries = [run.entry for run in stretch]
    standing = [run for run in stretch if not run.gives_way(basis.part, entries)] or stretch
    caseload = pd.concat([run.caseload(basis.part, evidence.correct) for run in standing], ignore_index=True)
    independent = _independent_share(pd.concat([run.flags[PERSON] for run in standing]))
    caseload[CASES] *= independent
    # People who are not named are taken to return each month, unless their ids show as much already.
    months = len({month for run in standing for month in run.unnamed_months})

    attributes = [table.name for table in evidence.tables if len(table.attributes) == 1]
    extended = with_follow_up(
        evidence,
        followed=_in_every_attribute(followed, attributes),
        caseload=_in_every_attribute(caseload, attributes),
        blind=False,
        repeats=max(months * independent, 1),
    )
    # An attribute that no file of cases had rests on the random audits, whose flags no caseload may replace.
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
    """What a case is worth where the same people are scored again and again, judged by those flagged."""
    times = people.value_counts()
    return float(times.sum() / (times**2).sum()) if len(times) else 1.0


def _in_every_attribute(cases: pd.DataFrame, attributes: Sequence[str]) -> pd.DataFrame:
    return cases.assign(
        **{name: cases[name].fillna(UNKNOWN) if name in cases else UNKNOWN for name in attributes}
    )
