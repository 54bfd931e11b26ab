"""A model's scores, and the cut-offs that turn them into flags at each class's capacity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats

Ids = NDArray[np.object_] | ExtensionArray | None
NEVER = -np.inf
"""The score of a case that is not flagged for a class at any capacity."""


@dataclass(frozen=True, repr=False)
class Scores:
    """A model's output. Both arrays have a row for each case and a column for each class."""

    probabilities: Floats
    """NaN for a submitted model."""
    ranking: Floats
    """What the cut-offs apply to: a probability, an expected amount, or a submitted model's own score."""

    @classmethod
    def without_probabilities(cls, ranking: Floats) -> "Scores":
        return cls(np.full_like(ranking, np.nan), ranking)

    @property
    def has_probabilities(self) -> bool:
        return not np.isnan(self.probabilities).all()

    def likelihood(self, label: int) -> Floats:
        """Return finite numbers that order the cases by how likely they are to be of this class."""
        if self.has_probabilities:
            return self.probabilities[:, label]
        return np.unique(self.ranking[:, label], return_inverse=True)[1].astype(float)

    def take(self, among: NDArray[np.bool_]) -> "Scores":
        return Scores(self.probabilities[among], self.ranking[among])

    def in_class_order(self, order: Sequence[int]) -> "Scores":
        """Reorder the classes. -1 stands for one that the model does not look for."""
        unknown = np.array(order) < 0
        probabilities, ranking = self.probabilities[:, order], self.ranking[:, order]
        probabilities[:, unknown], ranking[:, unknown] = np.nan, NEVER
        return Scores(probabilities, ranking)


class Cutoff(Record):
    """One class's cut-off: the first case that does not fit in its capacity. Higher cases are flagged."""

    label: int
    probability: float
    """Its score, which is an expected amount where the class is ranked by money."""
    lot: float
    """Its tie-break. A case of equal score is flagged if its own is lower."""


class Cutoffs(Record):
    """All classes' cut-offs. They apply in turn, smallest capacity first, so a case gets at most one flag."""

    cutoffs: tuple[Cutoff, ...]
    unflagged: int
    seed: int

    @classmethod
    def fill(
        cls,
        ranking: Floats,
        weights: Floats,
        ids: Ids,
        *,
        classes: Sequence[str],
        capacities: Mapping[str, float],
        seed: int,
    ) -> "Cutoffs":
        """Set each class's cut-off so that the flags take its capacity, as a share of the weight."""
        tie_breaks = draw_tie_breaks(ids, len(weights), seed)
        free = np.arange(len(weights))
        cutoffs = []
        for name in sorted(capacities, key=lambda name: (capacities[name], name)):
            label = classes.index(name)
            scores = ranking[free, label]
            if (scores == NEVER).all():
                continue
            ranked = free[np.lexsort((weights[free], tie_breaks[free], -scores))]
            # A case fits if half of its weight does, so that the share flagged is right on average.
            filled = (np.cumsum(weights[ranked]) - weights[ranked] / 2) / weights.sum()
            fitting = int(np.searchsorted(filled.round(12), capacities[name]))
            first_out = ranked[min(fitting, len(ranked) - 1)]
            lowest = ranking[first_out, label]
            if lowest == NEVER:
                lowest = just_below(scores[scores > NEVER].min())
            tied = scores == lowest
            # Where no tied case has an id, none is flagged. That must hold for later cases that have one.
            any_id = (tie_breaks[free][tied] < 1).any()
            tie_break = tie_breaks[first_out] if any_id else 0
            cutoffs.append(Cutoff(label=label, probability=lowest, lot=tie_break))
            free = free[(scores < lowest) | (tied & (tie_breaks[free] >= tie_break))]
        unflagged = next(label for label, name in enumerate(classes) if name not in capacities)
        return cls(cutoffs=tuple(cutoffs), unflagged=unflagged, seed=seed)

    def flags(self, ranking: Floats, ids: Ids) -> NDArray[np.intp]:
        """Return each case's flag as a position among the classes, or `unflagged`."""
        flags = np.full(len(ranking), self.unflagged, dtype=np.intp)
        for cutoff in self.cutoffs:
            scores = ranking[:, cutoff.label]
            chosen = scores > cutoff.probability
            tied = scores == cutoff.probability
            if ids is not None:
                chosen[tied] = draw_tie_breaks(ids[tied], int(tied.sum()), self.seed) < cutoff.lot
            flags[chosen & (flags == self.unflagged)] = cutoff.label
        return flags


def just_below(score: float) -> float:
    """Return the cut-off that flags this score and all higher ones."""
    return float(np.nextafter(score, -np.inf))


def draw_tie_breaks(ids: Ids, cases: int, seed: int, *, purpose: str = "tie") -> Floats:
    """Return a uniform draw for each case, from its id and the seed alone. A blank id loses every tie."""
    if ids is None:
        return np.ones(cases)
    ids = np.asarray(ids, dtype=object)
    blank = pd.isna(ids)
    hashes = pd.util.hash_array(
        np.where(blank, "", ids), hash_key=f"{purpose:.6}{seed:010d}".rjust(16), categorize=False
    )
    return np.where(blank, 1, (hashes >> np.uint64(11)) / 2**53)
