"""Draw the count tables of a simulated population directly, which is far quicker than drawing its rows."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, reduce
from itertools import combinations, product
from unittest.mock import patch

import numpy as np

from benchmarks.population import (
    CAPACITY,
    ERRORS,
    RECALL,
    UNDERPAID,
    UNDERPAID_CAPACITY,
    UNDERPAID_RECALL,
    Population,
)
from fairgate.fairness.intervals import unweighted
from fairgate.gate.alpha_spending import Look
from fairgate.gate.evidence import CountTable, Evidence
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import METHOD, METHODS, judge

ATTRIBUTES = Population().attributes
POLICY = Population().policy
LAYOUT = [(), *combinations(range(len(ATTRIBUTES)), 1), *combinations(range(len(ATTRIBUTES)), 2)]
CORRECT, OVER, UNDER = range(3)

Group = tuple[str, int]


@dataclass(frozen=True)
class Truth:
    """The four attributes and three classes of `Population`. Counts are by group, outcome and flag."""

    wrong_flags: dict[Group, float] = field(default_factory=dict)
    """Multiplies the false positive rate of these groups."""
    errors: dict[Group, float] = field(default_factory=dict)
    """Multiplies their rate of overpayments."""

    @cached_property
    def shares(self) -> np.ndarray:
        people = reduce(np.multiply.outer, map(np.array, ATTRIBUTES.values()))
        wrong, errors = _factors(self.wrong_flags), _factors(self.errors)
        errors *= ERRORS / (people * errors).sum()
        wrong *= (CAPACITY - ERRORS * RECALL) / (people * (1 - errors) * wrong).sum()
        outcomes = np.stack([1 - errors - UNDERPAID, errors, np.full_like(errors, UNDERPAID)], axis=-1)
        over = np.stack([wrong, np.full_like(wrong, RECALL), wrong], axis=-1)
        wrongly_under = (UNDERPAID_CAPACITY - UNDERPAID * UNDERPAID_RECALL) / (1 - UNDERPAID)
        under = np.broadcast_to([wrongly_under, wrongly_under, UNDERPAID_RECALL], over.shape)
        return (people[..., None] * outcomes)[..., None] * np.stack([1 - over - under, over, under], axis=-1)

    def draw(self, cases: int, generator: np.random.Generator, flags: list[int] | None = None) -> np.ndarray:
        """Draw cases at random, or at random from those with these `flags`."""
        shares = self.shares * np.isin(range(3), flags or range(3))
        return generator.multinomial(cases, shares.ravel() / shares.sum()).reshape(shares.shape)

    @cached_property
    def ratios(self) -> dict[str, float]:
        """The true ratio of each check, by its name."""
        return {each.name: each.value for each in judged(evidence(1e9 * self.shares)).checks}


def _factors(by_group: dict[Group, float]) -> np.ndarray:
    factors = [
        np.array([by_group.get((name, group), 1.0) for group in range(len(shares))])
        for name, shares in ATTRIBUTES.items()
    ]
    return reduce(np.multiply.outer, factors)


def by_group(counts: np.ndarray, attributes: tuple[int, ...]) -> np.ndarray:
    """Sum over the other attributes, and flatten these into one axis."""
    others = tuple(set(range(len(ATTRIBUTES))) - set(attributes))
    return counts.sum(axis=others).reshape(-1, *counts.shape[len(ATTRIBUTES) :])


def evidence(
    audits: np.ndarray, caseload: np.ndarray | None = None, followed: np.ndarray | None = None
) -> Evidence:
    """`followed` has tallies, and a last outcome for the cases with no result."""
    names, tables = list(ATTRIBUTES), []
    for places in LAYOUT:
        attributes = tuple(names[place] for place in places)
        groups = product(*(map(str, range(len(ATTRIBUTES[name]))) for name in attributes))
        tables.append(
            CountTable.model_construct(
                attributes=attributes,
                groups=tuple(groups),
                audited=unweighted(by_group(audits, places)).tolist(),
                caseload=None if caseload is None else by_group(caseload, places).sum(axis=1).tolist(),
                followed=None if followed is None else by_group(followed, places).tolist(),
            )
        )
    return Evidence(
        classes=tuple(POLICY.classes),
        correct="correct",
        everyone=tables[0],
        tables=tuple(tables[1:]),
        pooling="outcomes" if caseload is None else "all",
    )


def judged(counts: Evidence, look: Look | None = None, *, every_test: bool = False) -> Assessment:
    """Unless asked, leave out the three tests that cannot block. They share no error rate with the others."""
    tests, measure = METHODS[METHOD]
    with patch.dict(METHODS, {METHOD: (tests if every_test else ("false_positive_rate", "recall"), measure)}):
        return judge(counts, POLICY, today=date(2026, 1, 1), draws=0, look=look)
