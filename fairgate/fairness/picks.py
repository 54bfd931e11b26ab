"""Tell a random sample of cases from one that a model's flags chose. docs/data.md gives the reasons."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairgate.fairness.intervals import Floats, Interval, Level, proportion, tally_cells

_BEYOND_CHANCE = Level(2e-4, exact=True)
"""One end of it is used, so chance passes it once in 10,000 times."""
_BEYOND_MARGIN = Level(2e-3, exact=True)
"""For a limit that has a margin in it already."""
_NEAR_MISS_ODDS = 1.5
"""How much riskier places or months may favour flagged cases over those that just escaped a flag."""
_RISKIER = 2
"""How many times their share of flags the cases of a riskier place or month may have."""


def weighted_share(hits: NDArray[np.bool_], weights: Floats, level: Level = _BEYOND_MARGIN) -> Interval:
    others, own = tally_cells(hits.astype(np.intp), weights, (2,))
    return proportion(own, others, level)


@dataclass(frozen=True, repr=False)
class Draws:
    """Audited cases: which were flagged, and each one's chance of that if it was drawn at random."""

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

    def beyond_chance(self) -> bool:
        """Whether more were flagged than a random sample of the same cases would have."""
        return bool(len(self)) and self._is_above(self.expected, _BEYOND_CHANCE)

    def far_beyond_chance(self) -> bool:
        """Whether more were flagged than a random sample would have, even one of a riskier place."""
        if not len(self):
            return False
        return self._is_above(min(_RISKIER * self.expected, self._on_the_way(0.5)), _BEYOND_MARGIN)

    def mostly_flagged(self, part_of_the_way: float = 0.5) -> bool:
        """Whether the share flagged is beyond chance, and this far from the expected share to all."""
        return self.beyond_chance() and self.share > self._on_the_way(part_of_the_way)

    def surely_mostly_flagged(self) -> bool:
        """As `mostly_flagged`, where the true chances may be well above those given."""
        return bool(len(self)) and self._is_above(self._on_the_way(0.5), _BEYOND_MARGIN)

    def outnumber_near_misses(self) -> bool:
        """Among flagged cases and near misses alone: whether the flagged are far too many.

        A random sample of a risky place has more of both. Picks have more flagged cases only.
        """
        if not len(self):
            return False
        raised = _NEAR_MISS_ODDS * self.chances
        limit = np.average(raised / (raised + 1 - self.chances), weights=self.weights)
        return self._is_above(float(limit), _BEYOND_MARGIN)

    def _on_the_way(self, part: float) -> float:
        return self.expected + part * (1 - self.expected)

    def _is_above(self, limit: float, level: Level) -> bool:
        return bool(weighted_share(self.flagged, self.weights, level).low > limit)


def near_misses(
    flagged: NDArray[np.bool_], unflagged: NDArray[np.bool_], scores: Floats
) -> NDArray[np.bool_]:
    """The unflagged cases with the highest scores: as many as are flagged, and any that tie with them."""
    count = min(int(flagged.sum()), int(unflagged.sum()))
    if not count:
        return np.zeros(len(flagged), dtype=bool)
    lowest = np.partition(scores[unflagged], -count)[-count]
    return np.asarray(unflagged & (scores >= lowest))
