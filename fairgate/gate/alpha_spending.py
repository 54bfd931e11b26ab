"""Keep an error rate when one question is asked more than once."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scipy.special import ndtr, ndtri

from fairgate.config.fairness_tests import Role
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


ERROR_RATE = 0.05

Budget = Literal["later audits", "corrected audits", "follow-up samples", "other models' samples", "findings"]
Stream = Literal[
    "later audits alone",
    "later audits with the test year",
    "one later year",
    "monitored file",
    "monitored window",
    "candidate's test year",
    "corrected audits",
    "own sample",
    "another model's sample",
    "findings",
]

SHARES: dict[Stream, tuple[Budget, float]] = {
    "later audits alone": ("later audits", 0.47),
    "later audits with the test year": ("later audits", 0.47),
    "one later year": ("later audits", 0.02),
    "monitored file": ("later audits", 0.02),
    "monitored window": ("later audits", 0.01),
    "candidate's test year": ("later audits", 0.01),
    "corrected audits": ("corrected audits", 1),
    "own sample": ("follow-up samples", 1),
    "another model's sample": ("other models' samples", 1),
    "findings": ("findings", 0.5),  # Once for all the flags that were sent, and once for those marked.
}
"""Each budget is 5%, and its streams divide it."""

# One look clears at 4.5%. These three share the other 0.5%.
_SECOND_CLEARING = 0.001
_LATER_SAMPLES_CLEARING = 0.002
_FINDINGS_CLEARING = 0.002

_MUST_PASS_SHARE = 0.8
_ADVERSE_SHARE = 0.75
_LARGEST_RATE = 0.025
"""So that a check never fails while its 95% interval reaches the limits."""


def look_at(stream: Stream, number: int | None, *, results: int = 0, planned: int = 0) -> Look:
    """Return the share for test `number` of a stream: 1/2 of the stream's for the first, then 1/6, 1/12...

    A stream with a single test has no `number`. Give `results` where the test is repeated as they grow, and
    `planned` if their final number was fixed beforehand.
    """
    _, share = SHARES[stream]
    if number:
        share *= Look.number(number).share
    clearing, second = CLEARING, None
    if stream == "findings":
        clearing = _FINDINGS_CLEARING * share
    elif stream == "own sample" and number and number > 1:
        clearing = _LATER_SAMPLES_CLEARING * Look.number(number - 1).share
    elif stream == "own sample":
        second = _SECOND_CLEARING
    return Look(share=share, results=results, planned=planned, clearing=clearing, second_clearing=second)


class CheckKind(NamedTuple):
    """What decides a check's part of the error rate."""

    role: Role
    must_pass: bool
    adverse: bool

    @property
    def weight(self) -> float:
        by_group = _MUST_PASS_SHARE if self.must_pass else 1 - _MUST_PASS_SHARE
        return by_group * (_ADVERSE_SHARE if self.adverse else 1 - _ADVERSE_SHARE)


def rates_by_kind(checks: Sequence[CheckKind]) -> dict[CheckKind, float]:
    """Return the one-sided error rate of one check of each kind. The checks of each role share 5%."""
    counts, rates = Counter(checks), {}
    for kind, count in counts.items():
        share = kind.weight / sum(other.weight for other in counts if other.role == kind.role)
        rates[kind] = min(ERROR_RATE * share / count, _LARGEST_RATE)
    return rates


def retest_looks(later: int, *, test_year: int, months: int) -> tuple[Look, Look]:
    """Return the looks at a model's `later` audits: alone, and with the `test_year` audits of its decision.

    Both plan for audits to keep coming at the test year's pace, for the `months` that were signed.
    """
    planned = round(test_year * months / 12)
    return (
        look_at("later audits alone", None, results=later, planned=planned),
        look_at(
            "later audits with the test year", None, results=test_year + later, planned=test_year + planned
        ),
    )
