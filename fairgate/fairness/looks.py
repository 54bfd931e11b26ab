"""Keep an error rate when one question is asked more than once."""

import math

from scipy.special import ndtr, ndtri

from fairgate.core.records import Record

CLEARING = 0.045
"""The one-sided error rate of clearing a check, at the one look that is chosen for it."""

_SEQUENCE_SHARE = 0.02 / 0.47
"""Of a retest's 47% of the error rate, 45% goes to its boundary and 2% to the confidence sequence."""
_PRIOR_RESULTS = 200
"""Makes the confidence sequence narrowest at a few thousand results."""


class Look(Record):
    """One of several looks at a model, and how much of the error rate it may use."""

    share: float = 1
    """The shares of all the looks at one question add up to 1 at most."""
    results: int = 0
    """If given, these results have grown over time, and may have been looked at after each one."""
    planned: int = 0
    """If given, the number of results that was expected by the end, before any had come."""
    clearing: float = CLEARING
    """The chance that it may take of clearing a ratio that lies on the edge of `interval_limits`."""
    second_clearing: float | None = None
    """Takes the place of `clearing` for a check that had enough random audits to be cleared on them."""

    @classmethod
    def number(cls, number: int) -> "Look":
        """The first, second or later of any number of looks. They get 1/2, 1/6, 1/12 and so on."""
        return cls(share=1 / (number * (number + 1)))

    def miss(self, over_all_looks: float) -> float:
        """The chance of a miss that this look may take.

        With `results`, it is that of Robbins' normal-mixture confidence sequence.
        """
        miss = self.share * over_all_looks
        if not self.results:
            return miss
        information = self.results / _PRIOR_RESULTS
        boundary = math.sqrt((1 + 1 / information) * (math.log1p(information) - 2 * math.log(miss)))
        return float(2 * ndtr(-boundary))

    def tail(self, over_all_looks: float) -> float:
        """Return the one-sided level at which this look tests, given the error rate of all the looks.

        With `planned`, it is O'Brien and Fleming's boundary for continuous looks. A little of the error
        rate is kept for the confidence sequence, which serves very early looks and those beyond the plan.
        """
        if not self.planned:
            return self.miss(2 * over_all_looks) / 2
        sequence = self.miss(2 * _SEQUENCE_SHARE * over_all_looks) / 2
        if self.results > self.planned:
            return sequence
        at_the_end = ndtri((1 - _SEQUENCE_SHARE) * self.share * over_all_looks / 2)
        return max(sequence, float(ndtr(at_the_end * math.sqrt(self.planned / max(self.results, 1)))))

    def clearing_tail(self, *, second: bool = False) -> float:
        """Return the level of each of the two one-sided tests that clear a check."""
        rate = self.second_clearing if second and self.second_clearing else self.clearing
        return Look(results=self.results).tail(rate) if rate < CLEARING else rate
