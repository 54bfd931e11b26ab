"""The tests between groups. To add one, add its name and its row here, and describe it in docs/gate.md."""

from dataclasses import dataclass
from typing import Literal

from fairgate.config.classes import Effect

Role = Literal["block", "refer", "report"]
GroupTest = Literal["false_positive_rate", "burden", "recall", "selection_rate", "precision"]

FOUND, WRONG, MISSED, CLEAR = range(4)
"""The cells of a confusion matrix: true positives, false positives, false negatives and true negatives."""


@dataclass(frozen=True)
class FairnessTest:
    """A rate that is compared between each group and its reference."""

    title: str
    numerator: tuple[int, ...]
    denominator: tuple[int, ...]
    roles: dict[Effect, Role]
    """The default role for each kind of class. Any other kind only reports."""
    divides_by: str
    """What the denominator counts, for the message about a group that has none."""
    sentence: str
    """A template that states a group's rate. `flagged` is the class's verb; `rate` is per 1,000."""
    followed: bool = False
    """Whether outcomes of flagged cases alone can decide the test."""


FAIRNESS_TESTS: dict[GroupTest, FairnessTest] = {
    "false_positive_rate": FairnessTest(
        title="Wrong flags",
        numerator=(WRONG,),
        denominator=(WRONG, CLEAR),
        roles={"adverse": "block"},
        divides_by="audited case without this error",
        sentence="Of 1,000 people in {group} with no {error}, {rate} would be {flagged}",
        followed=True,
    ),
    "burden": FairnessTest(
        title="Flags per true error",
        numerator=(FOUND, WRONG),
        denominator=(FOUND, MISSED),
        roles={"adverse": "refer"},
        divides_by="audited case with this error",
        sentence="For every 1,000 real cases of {error} in {group}, the number of its people {flagged}, "
        "rightly or wrongly, would be {rate}",
    ),
    "recall": FairnessTest(
        title="Errors found",
        numerator=(FOUND,),
        denominator=(FOUND, MISSED),
        roles={"helpful": "block"},
        divides_by="audited case with this error",
        sentence="Of 1,000 people in {group} with {error}, {rate} would be found",
    ),
    "selection_rate": FairnessTest(
        title="Share flagged",
        numerator=(FOUND, WRONG),
        denominator=(FOUND, WRONG, MISSED, CLEAR),
        roles={"adverse": "refer"},
        divides_by="audited case",
        sentence="Of 1,000 people in {group}, {rate} would be {flagged} for {error}",
    ),
    "precision": FairnessTest(
        title="Flags that are right",
        numerator=(FOUND,),
        denominator=(FOUND, WRONG),
        roles={"adverse": "refer"},
        divides_by="flagged case",
        sentence="Of 1,000 people in {group} {flagged} for {error}, {rate} would really have it",
        followed=True,
    ),
}
GROUP_TESTS = tuple(FAIRNESS_TESTS)
FOLLOWED_TESTS = tuple(name for name, test in FAIRNESS_TESTS.items() if test.followed)
