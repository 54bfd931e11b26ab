"""Test whether audited cases are a random sample, or were selected by a model's flags. See docs/data.md."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairgate.fairness.intervals import ConfidenceLevel, Floats, Interval, proportion, tally_cells

_STRICT_LEVEL = ConfidenceLevel(2e-4, exact=True)
"""Only the lower limit is used, so the false positive rate is 1 in 10,000."""
_MARGIN_LEVEL = ConfidenceLevel(2e-3, exact=True)
"""The level for a test whose null value already includes a safety margin."""
_NEAR_MISS_ODDS = 1.5
"""The odds ratio by which a high-risk place or month may favour flagged cases over near misses."""
_HIGH_RISK_FACTOR = 2
"""The factor by which a high-risk place or month may exceed the expected flag rate."""


def weighted_share(
    hits: NDArray[np.bool_], weights: Floats, level: ConfidenceLevel = _MARGIN_LEVEL
) -> Interval:
    """Estimate the weighted proportion of hits."""
    without_hit, with_hit = tally_cells(hits.astype(np.intp), weights, (2,))
    return proportion(with_hit, without_hit, level)


@dataclass(frozen=True, repr=False)
class FlaggedSample:
    """Audited cases: whether each was flagged, and its probability of a flag under random sampling."""

    flagged: NDArray[np.bool_]
    chances: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.flagged)

    @property
    def share(self) -> float:
        return float(np.average(self.flagged, weights=self.weights))

    @property
    def expected(self) -> float:
        return float(np.average(self.chances, weights=self.weights))

    def exceeds_expected_rate(self) -> bool:
        """Return whether the flag rate is significantly above that of a random sample."""
        return bool(len(self)) and self._is_above(self.expected, _STRICT_LEVEL)

    def exceeds_high_risk_rate(self) -> bool:
        """Return whether the flag rate is significantly above what a high-risk place would give."""
        if not len(self):
            return False
        return self._is_above(
            min(_HIGH_RISK_FACTOR * self.expected, self._between_expected_and_all(0.5)), _MARGIN_LEVEL
        )

    def mostly_flagged(self, part_of_the_way: float = 0.5) -> bool:
        """Return whether the flag rate is significantly high, and also above a threshold.

        The threshold lies `part_of_the_way` from the expected rate to 100%: 54% where 8% is expected.
        """
        return self.exceeds_expected_rate() and self.share > self._between_expected_and_all(part_of_the_way)

    def surely_mostly_flagged(self) -> bool:
        """Return whether the flag rate is significantly above the midpoint of the expected rate and 100%.

        Use it in place of `mostly_flagged` where `chances` may be far too low.
        """
        return bool(len(self)) and self._is_above(self._between_expected_and_all(0.5), _MARGIN_LEVEL)

    def outnumber_near_misses(self) -> bool:
        """Return whether flags are significantly too many, in a sample of flagged cases and near misses only.

        A random sample of a high-risk place has more of both kinds. Selection by flag adds only flagged
        cases.
        """
        if not len(self):
            return False
        raised = _NEAR_MISS_ODDS * self.chances
        limit = np.average(raised / (raised + 1 - self.chances), weights=self.weights)
        return self._is_above(float(limit), _MARGIN_LEVEL)

    def _between_expected_and_all(self, part: float) -> float:
        return self.expected + part * (1 - self.expected)

    def _is_above(self, limit: float, level: ConfidenceLevel) -> bool:
        return bool(weighted_share(self.flagged, self.weights, level).low > limit)


def near_misses(
    flagged: NDArray[np.bool_], unflagged: NDArray[np.bool_], scores: Floats
) -> NDArray[np.bool_]:
    """Mark the unflagged cases with the highest scores: as many as are flagged, plus any ties."""
    count = min(int(flagged.sum()), int(unflagged.sum()))
    if not count:
        return np.zeros(len(flagged), dtype=bool)
    lowest = np.partition(scores[unflagged], -count)[-count]
    return np.asarray(unflagged & (scores >= lowest))
