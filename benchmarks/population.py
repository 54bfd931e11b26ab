"""A simulated population whose true ratios are known: 9.6% errors, 8% capacity, recall 0.4."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairgate.config.classes import OutcomeClass
from fairgate.config.groups import Attribute
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.policy import Policy

ERRORS = 0.096
CAPACITY = 0.08
RECALL = 0.4
UNDERPAID = 0.076
UNDERPAID_CAPACITY = 0.04
UNDERPAID_RECALL = 0.25


class Drawn(NamedTuple):
    actual: np.ndarray
    flagged: np.ndarray
    groups: pd.DataFrame


@dataclass(frozen=True)
class Population:
    share: float = 0.2
    """Of the group whose wrong flags are multiplied by `ratio`."""
    ratio: float = 1
    broad: bool = True
    """Four attributes and a helpful class, instead of two groups and the adverse class alone."""

    @property
    def attributes(self) -> dict[str, list[float]]:
        """Group 0 is each attribute's reference, and group 1 of the first is the one affected."""
        if not self.broad:
            return {"race": [1 - self.share, self.share]}
        race = [0.78 - self.share, self.share, 0.15, 0.055, 0.015]
        return {"race": race, "sex": [0.53, 0.47], "age": [0.65, 0.15, 0.2], "citizenship": [0.92, 0.08]}

    @property
    def policy(self) -> Policy:
        classes = {
            "correct": OutcomeClass(values=("correct",)),
            "over": OutcomeClass(values=("over",), effect="adverse"),
        }
        if self.broad:
            classes["under"] = OutcomeClass(values=("under",), effect="helpful")
        return Policy(
            classes=classes, groups={name: Attribute(column=name, reference="0") for name in self.attributes}
        )

    def draw(self, cases: int, generator: np.random.Generator) -> Drawn:
        codes = {
            name: generator.choice(len(shares), cases, p=shares) for name, shares in self.attributes.items()
        }
        underpaid = UNDERPAID if self.broad else 0
        actual = generator.choice(3, cases, p=[1 - ERRORS - underpaid, ERRORS, underpaid])
        # Each case's probability of each flag.
        wrongly_over = (CAPACITY - ERRORS * RECALL) / (1 - ERRORS) / (1 + self.share * (self.ratio - 1))
        over = np.where(actual == 1, RECALL, wrongly_over * np.where(codes["race"] == 1, self.ratio, 1))
        wrongly_under = (UNDERPAID_CAPACITY - UNDERPAID * UNDERPAID_RECALL) / (1 - UNDERPAID)
        under = np.where(actual == 2, UNDERPAID_RECALL, wrongly_under) if self.broad else 0
        uniform = generator.random(cases)
        groups = {
            name: pd.Categorical.from_codes(codes[name], [str(n) for n in range(len(shares))])
            for name, shares in self.attributes.items()
        }
        return Drawn(
            actual, np.select([uniform < over, uniform < over + under], [1, 2], 0), pd.DataFrame(groups)
        )

    def evidence(
        self, cases: int, generator: np.random.Generator, *, weighted: bool = False, caseload: int = 0
    ) -> Evidence:
        audits = self.draw(cases, generator)
        weights = 50 ** generator.random(cases) if weighted else None
        unaudited = self.draw(caseload, generator) if caseload else None
        return count_cases(
            actual=audits.actual,
            flagged=audits.flagged,
            groups=audits.groups,
            classes=self.policy.classes,
            weights=weights,
            caseload=(unaudited.flagged, unaudited.groups) if unaudited else None,
        )
