"""Simulated years of a caseload whose people return, with a model that treats every group alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

GROUPS = {"sex": [0.53, 0.47], "race": [0.58, 0.19, 0.17, 0.045, 0.015], "age": [0.65, 0.15, 0.2]}
CAPACITIES = {"over": 0.08, "under": 0.04}
FEATURES = ["wage", "hours", "employers", "county"]
_TRAITS = [*CAPACITIES, *FEATURES]


@dataclass(frozen=True)
class Caseload:
    name: str
    named: bool = True
    leaving: float = 0
    """The share of people whose place someone new takes each month."""
    steadiness: float = 1
    """The correlation between any two months of each of a person's features and scores."""
    rows: int = 1
    """For each person in a month, a week apart."""
    people: int = 2000


SAME = Caseload("The same people, unchanged")
CHANGING = Caseload("The same people; every feature and score changes", steadiness=0.8)
COMING_AND_GOING = Caseload("A tenth are replaced each month", leaving=0.1)
UNNAMED = Caseload("The same people, four rows each, and not named", named=False, steadiness=0.8, rows=4)
DIFFERENT = Caseload("Different people each month", leaving=1)
CASELOADS = [SAME, CHANGING, COMING_AND_GOING, UNNAMED, DIFFERENT]


@dataclass(frozen=True)
class Excess:
    """One group is flagged for the adverse class `factor` times as often."""

    attribute: str
    group: int
    factor: float


def draw_people(count: int, generator: np.random.Generator) -> pd.DataFrame:
    columns = {name: generator.choice(len(shares), count, p=shares) for name, shares in GROUPS.items()}
    columns |= {name: generator.normal(size=count) for name in _TRAITS}
    return pd.DataFrame(columns | {"person": generator.integers(2**62, size=count)})


def as_cases(people: pd.DataFrame, excess: Excess | None = None) -> pd.DataFrame:
    """Give people their groups, features, scores and flag (0 for none, 1 for over, 2 for under)."""
    over, under = ndtr(people.over), ndtr(people.under)
    capacity = np.full(len(people), CAPACITIES["over"])
    if excess:
        capacity[people[excess.attribute] == excess.group] *= excess.factor
    under_capacity = CAPACITIES["under"] / (1 - CAPACITIES["over"])
    return pd.DataFrame(
        {name: _codes(people[name], len(shares)) for name, shares in GROUPS.items()}
        | {
            "wage": np.exp(10 + 0.6 * people.wage).round(),
            "hours": (30 + 8 * people.hours).round(),
            "employers": np.exp(0.5 * people.employers).round(),
            "county": _codes((12 * ndtr(people.county) ** 2).astype(int), 12),
            "over": over,
            "under": under,
            "flag": np.select([over < capacity, under < under_capacity], [1, 2], 0),
        }
    )


def months(
    caseload: Caseload, generator: np.random.Generator, excess: Excess | None = None
) -> Iterator[pd.DataFrame]:
    """Twelve files of cases, with a `day`, a new `id` and, if the caseload names them, a `person`."""
    people = draw_people(caseload.people, generator)
    for month in range(1, 13):
        staying = people[generator.random(len(people)) >= caseload.leaving]
        people = pd.concat([staying, draw_people(len(people) - len(staying), generator)], ignore_index=True)
        weeks = []
        for week in range(caseload.rows):
            noise = generator.normal(size=(len(people), len(_TRAITS)))
            traits = people[_TRAITS] * caseload.steadiness**0.5 + noise * (1 - caseload.steadiness) ** 0.5
            cases = as_cases(people.assign(**traits), excess).assign(
                day=pd.Timestamp(2024, month, 1 + 7 * week)
            )
            cases["id"] = generator.integers(2**62, size=len(people))
            if caseload.named:
                cases["person"] = people.person
            weeks.append(cases)
        yield pd.concat(weeks, ignore_index=True)


def _codes(positions: pd.Series, levels: int) -> pd.Categorical:
    return pd.Categorical.from_codes(positions, [str(level) for level in range(levels)])
