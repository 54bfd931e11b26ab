"""Money in error that flags reach. It informs a reviewer, and no check rests on it.

Amounts are in the data's own unit. One is None where it would rest on too few audits to be stored.
"""

from typing import TYPE_CHECKING, Self

from fairgate.core.records import Record
from fairgate.gate.numbers import tidy

if TYPE_CHECKING:
    from fairgate.fairness.intervals import Interval


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, interval: "Interval") -> Self:
        return cls(value=tidy(interval.value), low=tidy(interval.low), high=tidy(interval.high))


class Reach(Record):
    """The money in the cases that one way of choosing flags."""

    flagged: float
    """The share of all cases."""
    share: Estimate
    """Of the class's money in error."""
    amount: Estimate | None = None
    """Among `Money.cases` cases."""
    per_review: Estimate | None = None


class NetPoint(Record):
    """Money found less the cost of the reviews, if this share of the cases were flagged."""

    flagged: float
    net: Estimate


class Money(Record):
    """One error class's money, and how much of it each way of choosing cases finds."""

    cases: float
    """What the amounts are scaled to: the caseload, or else the cases that the audits stand for."""
    of_caseload: bool = False
    in_error: Estimate | None = None
    without_amount: int = 0
    """Audits with this error whose amount is blank. They count as no money."""
    model: Reach
    random: Reach
    champion: Reach | None = None
    baseline: Reach | None = None
    review_cost: float | None = None
    net_curve: tuple[NetPoint, ...] = ()

    def only_shares(self) -> "Money":
        """Keep what can be published: the model's share and that of random picks, with no amount."""
        return Money(
            cases=0,
            model=Reach(flagged=self.model.flagged, share=self.model.share),
            random=Reach(flagged=self.random.flagged, share=self.random.share),
        )
