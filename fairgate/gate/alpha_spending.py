"""Alpha spending: how a model's checks and repeated tests share a 5% familywise error rate.

A *look* is one test of a model, as in sequential analysis. A *stream* is a series of looks at one kind of
evidence, and a *budget* is a 5% that several streams divide. To *clear* a check is to show equivalence by two
one-sided tests (TOST), which has a 5% of its own. See docs/gate.md.

Each judgement stores the `Look` that it used, so a change to these shares does not affect past judgements.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scipy.special import ndtr, ndtri

from fairgate.config.fairness_tests import Role
from fairgate.core.records import Record

EQUIVALENCE_ALPHA = 0.045
"""The one-sided significance level of the equivalence test, at the one look that is chosen for it."""

_SEQUENCE_SHARE = 0.02 / 0.47
"""A retest stream has 47% of alpha: 45% for its O'Brien-Fleming boundary and 2% for the confidence
sequence."""
_PRIOR_RESULTS = 200
"""The mixture parameter that makes the confidence sequence narrowest at a few thousand results."""


class Look(Record):
    """One of several tests of a model, with the share of alpha that it may spend."""

    share: float = 1
    """This look's share of alpha. The shares of all looks at one hypothesis sum to at most 1."""
    results: int = 0
    """The sample size so far, if the test may have been repeated after every result. Otherwise 0."""
    planned: int = 0
    """The final sample size, if it was fixed before any result was seen. Otherwise 0."""
    clearing: float = EQUIVALENCE_ALPHA
    """The one-sided significance level of the equivalence test against `interval_limits`."""
    second_clearing: float | None = None
    """Replaces `clearing` for a check that had enough random audits to be cleared at the earlier look."""

    @classmethod
    def number(cls, number: int) -> "Look":
        """Return look `number` of an unlimited series, whose shares are 1/2, 1/6, 1/12 and so on."""
        return cls(share=1 / (number * (number + 1)))

    def two_sided_alpha(self, total_alpha: float) -> float:
        """Return this look's two-sided significance level, given the total for all looks.

        With `results`, it is the level implied by Robbins' normal-mixture confidence sequence.
        """
        alpha = self.share * total_alpha
        if not self.results:
            return alpha
        information = self.results / _PRIOR_RESULTS
        boundary = math.sqrt((1 + 1 / information) * (math.log1p(information) - 2 * math.log(alpha)))
        return float(2 * ndtr(-boundary))

    def one_sided_alpha(self, total_alpha: float) -> float:
        """Return this look's one-sided significance level, given the total for all looks.

        With `planned`, it follows the O'Brien-Fleming boundary for continuous monitoring. A little alpha is
        kept for the confidence sequence, which covers very early looks and those beyond the planned size.
        """
        if not self.planned:
            return self.two_sided_alpha(2 * total_alpha) / 2
        sequence = self.two_sided_alpha(2 * _SEQUENCE_SHARE * total_alpha) / 2
        if self.results > self.planned:
            return sequence
        at_the_end = ndtri((1 - _SEQUENCE_SHARE) * self.share * total_alpha / 2)
        return max(sequence, float(ndtr(at_the_end * math.sqrt(self.planned / max(self.results, 1)))))

    def equivalence_alpha(self, *, second: bool = False) -> float:
        """Return the significance level of each of the two one-sided tests that clear a check."""
        alpha = self.second_clearing if second and self.second_clearing else self.clearing
        return Look(results=self.results).one_sided_alpha(alpha) if alpha < EQUIVALENCE_ALPHA else alpha


FAMILYWISE_ALPHA = 0.05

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
    "findings": ("findings", 0.5),  # Used twice: for all sent flags, and for the marked subset.
}
"""Each stream's budget, and its share of that budget."""

# One look tests equivalence at 4.5%. These three share the remaining 0.5%.
_SECOND_EQUIVALENCE_ALPHA = 0.001
_LATER_SAMPLES_EQUIVALENCE_ALPHA = 0.002
_FINDINGS_EQUIVALENCE_ALPHA = 0.002

_MUST_PASS_SHARE = 0.8
_ADVERSE_SHARE = 0.75
_MAX_ALPHA = 0.025
"""The cap on one check's one-sided level, so that it never fails while its 95% interval overlaps the
limits."""


def allocate_look(stream: Stream, number: int | None, *, results: int = 0, planned: int = 0) -> Look:
    """Return look `number` of a stream. The first gets 1/2 of the stream's alpha, then 1/6, 1/12 and so on.

    `number` is None for a stream with a single test. Give `results` if the test is repeated as the sample
    grows, and `planned` if the final sample size was fixed in advance.
    """
    _, share = SHARES[stream]
    if number:
        share *= Look.number(number).share
    clearing, second = EQUIVALENCE_ALPHA, None
    if stream == "findings":
        clearing = _FINDINGS_EQUIVALENCE_ALPHA * share
    elif stream == "own sample" and number and number > 1:
        clearing = _LATER_SAMPLES_EQUIVALENCE_ALPHA * Look.number(number - 1).share
    elif stream == "own sample":
        second = _SECOND_EQUIVALENCE_ALPHA
    return Look(share=share, results=results, planned=planned, clearing=clearing, second_clearing=second)


class CheckKind(NamedTuple):
    """The properties that determine a check's share of alpha."""

    role: Role
    must_pass: bool
    adverse: bool

    @property
    def weight(self) -> float:
        by_group = _MUST_PASS_SHARE if self.must_pass else 1 - _MUST_PASS_SHARE
        return by_group * (_ADVERSE_SHARE if self.adverse else 1 - _ADVERSE_SHARE)


def alpha_by_kind(checks: Sequence[CheckKind]) -> dict[CheckKind, float]:
    """Return the one-sided significance level for a check of each kind.

    This is a weighted Bonferroni correction, in which the checks of each role share 5%.
    """
    counts, alphas = Counter(checks), {}
    for kind, count in counts.items():
        share = kind.weight / sum(other.weight for other in counts if other.role == kind.role)
        alphas[kind] = min(FAMILYWISE_ALPHA * share / count, _MAX_ALPHA)
    return alphas


def retest_looks(later: int, *, test_year: int, months: int) -> tuple[Look, Look]:
    """Return two looks at a model's `later` audits: alone, and pooled with its `test_year` audits.

    The planned sample size assumes that audits arrive at the test year's rate for the signed `months`.
    """
    planned = round(test_year * months / 12)
    return (
        allocate_look("later audits alone", None, results=later, planned=planned),
        allocate_look(
            "later audits with the test year", None, results=test_year + later, planned=test_year + planned
        ),
    )
