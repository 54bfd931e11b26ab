"""Keep an error rate when one question is asked more than once."""

import math

from scipy.special import ndtr

from fairgate.core.records import Record

_PRIOR_RESULTS = 200
"""Makes the confidence sequence narrowest at a few thousand results."""


class Look(Record):
    """One of several looks at a model, and how much of the error rate it may use."""

    share: float = 1
    """The shares of all the looks at one question add up to 1 at most."""
    results: int = 0
    """If given, these results have grown over time, and may have been looked at after each one."""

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
