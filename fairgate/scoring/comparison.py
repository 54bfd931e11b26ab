"""Compare counted cases with the same places in the reference.

Holding a file and raising an alert use these same comparisons, and differ only in their limits.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import cached_property, partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from fairgate.fairness.distributions import compare_category_shares, fisher_test, kolmogorov_test
from fairgate.fairness.intervals import Floats, divide, proportion, unweighted
from fairgate.scoring.histograms import (
    FIRST_CODE,
    FLAG,
    LOST_ZEROS,
    MIN_SHARED,
    UNIT_FACTOR,
    UNKNOWN,
    WITHIN,
    Counts,
    outer_place,
)
from fairgate.scoring.reference import Reference
from fairgate.scoring.scope import add_up

Symptom = Literal["blank", "unknown", "lost_zeros", "high", "low", "commonest"]
Topic = TypeVar("Topic", bound=Hashable)
Fault = TypeVar("Fault")


class Distance(NamedTuple):
    """The share of a column's values that would have to change for it to match the reference."""

    name: str
    size: float
    people: float
    """The smaller of the two effective sample sizes."""
    p_value: Callable[[], float]


class Change(NamedTuple):
    """The share of one column's values that have a symptom, in the reference and now."""

    name: str
    before: float
    now: float
    people_before: float
    people_now: float

    def p_value(self) -> float:
        return fisher_test((self.before, self.now), (self.people_before, self.people_now))

    @property
    def distance(self) -> Distance:
        return Distance(
            self.name, abs(self.now - self.before), min(self.people_before, self.people_now), self.p_value
        )

    def interval(self) -> tuple[float, float]:
        """Return the 95% confidence interval of the share now."""
        share = proportion(*unweighted(np.array([self.now, max(1 - self.now, 0)]) * self.people_now))
        return float(share.low), float(share.high)


class Comparison:
    """Cases beside the reference, which is reweighted to their mix of places."""

    def __init__(
        self, reference: Reference, counts: Counts, depth: int = 0, repeats: int | None = None
    ) -> None:
        """`repeats` overrides the number of cases that is assumed for each person."""
        self._repeats = repeats
        self.reference = reference
        self.layout = layout = reference.layout
        self.counts = counts
        self.depth = depth
        """0 for a whole file, more for a place within it, and -1 for a file with some places removed."""
        mix = add_up({reference.place_of(name): own[0] / counts.cases} for name, own in counts.places.items())
        profiles = [(reference.places[name], share) for name, share in mix.items()]
        self.coverage = reference.share_of(counts.places)
        """The share of the reference's cases that are from these places."""
        self.is_known = not counts.place or "" not in mix
        """False if nearly all the cases are from one place, and the reference knows nothing of it."""
        self.now = counts.bins / counts.cases
        self.before = np.sum([each.shares * share for each, share in profiles], axis=0)
        self.people = counts.effective_size(repeats)
        self._people_before = np.full(
            len(layout.bins), 1 / sum(share**2 / each.people for each, share in profiles)
        )
        for at, name in enumerate(layout.bins):
            # Standardising by place would hide any fault in the place column itself.
            if name in layout.place_columns[:1]:
                self.before[layout.slices[name]] = reference.places[""].shares[layout.slices[name]]
                self._people_before[at] = reference.places[""].people

    def changes(self, symptom: Symptom) -> Iterator[Change]:
        """Yield the share with a symptom for each column that could have it."""
        has, among = self._bins_with(symptom)
        among_before, among_now = self._sums(self.before * among), self._sums(self.now * among)
        people_before, people = self._people_before, self.people
        if symptom == "lost_zeros":
            # Neither chance nor the place can change a code's zeros, so every row is evidence.
            people_before = np.full_like(people_before, self.reference.places[""].people)
            people = self.counts.effective_size(1)
        figures = (
            divide(self._sums(self.before * has), among_before),
            divide(self._sums(self.now * has), among_now),
            people_before * among_before,
            people * among_now,
        )
        for name, possible, *own in zip(
            self.layout.bins, self._sums(has), *(each.tolist() for each in figures), strict=True
        ):
            if possible and own[2] and own[3] and self._applies(name, symptom):
                yield Change(name, *own)

    def flag_rates(self) -> Iterator[Change]:
        """Yield the share of cases flagged for each error class."""
        if FLAG in self.layout.bins:
            first = self.layout.slices[FLAG].start + FIRST_CODE
            people = self._people_before[list(self.layout.bins).index(FLAG)]
            for at, name in enumerate(self.layout.bins[FLAG].codes or (), first):
                yield Change(name, float(self.before[at]), float(self.now[at]), people, self.people)

    def distances(self, names: Collection[str]) -> Iterator[Distance]:
        """Yield these columns' distances: Kolmogorov-Smirnov for numbers, total variation for codes."""
        (before, now), places = self.values, self.layout.place_columns
        sizes = np.array([self._people_before * self._filled[0], self.people * self._filled[1]]).T
        for (name, bins), own in zip(self.layout.bins.items(), sizes, strict=True):
            if self.reference.coarse or name not in names or name in places or not own.all():
                continue
            part = self.layout.slices[name]
            if bins.codes is None:
                size = float(np.abs(np.cumsum(now[part] - before[part])).max())
                yield Distance(name, size, own.min(), partial(kolmogorov_test, size, own))
            elif shift := compare_category_shares(np.array([before[part], now[part]]), own):
                yield Distance(name, shift.size, own.min(), partial(float, shift.p_value))

    @cached_property
    def values(self) -> tuple[Floats, Floats]:
        """Each bin's share of its column's values, leaving out blanks: in the reference, and now."""
        widths = np.diff(self.layout.starts)
        before, now = (
            np.nan_to_num(divide(shares * self._is_value, np.repeat(filled, widths)))
            for shares, filled in zip((self.before, self.now), self._filled, strict=True)
        )
        return before, now

    def places(self) -> Iterator["Comparison"]:
        """Yield a comparison for each place among these cases, if there are several."""
        deepest = max(name.count(WITHIN) for name in self.counts.places) + 1
        for depth in range(self.depth + 1, deepest + 1):
            if len(outer := self.counts.by_place(depth)) > 1:
                for place in filter(None, outer):
                    own = self.counts.only(
                        name for name in self.counts.places if outer_place(name, depth) == place
                    )
                    if own.effective_size(1) >= MIN_SHARED:
                        yield Comparison(self.reference, own, depth, self._repeats)
                return

    def locate(
        self, test: Callable[["Comparison"], Mapping[Topic, Fault]]
    ) -> list[tuple[Topic, Fault, Counts]]:
        """Run a test on all the cases and on each place, and return each fault with the cases that have it.

        A fault is attributed to some places if they hold under half of the cases and the rest pass the test.
        """
        found = [each for place in self.places() for each in place.locate(test)]
        for topic, fault in test(self).items():
            blamed = {name for own, _, counts in found if own == topic for name in counts.places}
            rest = self.counts.only(set(self.counts.places) - blamed)
            is_local = blamed and rest.places and rest.cases > self.counts.cases / 2
            if not is_local or topic in test(Comparison(self.reference, rest, -1, self._repeats)):
                found = [(topic, fault, self.counts), *(each for each in found if each[0] != topic)]
        return found

    def _applies(self, name: str, symptom: Symptom) -> bool:
        if name == FLAG or name in self.layout.pairs:
            return False
        if name not in self.layout.place_columns:
            return symptom != "commonest" or not self.reference.coarse
        if self.depth > 0 or symptom == "commonest":
            return False
        # Small places have no bin of their own, so one small office's code is unknown to the reference.
        has_small_places = self.before[self.layout.slices[name].start + UNKNOWN] > 0
        return not (symptom == "unknown" and self.counts.place and has_small_places)

    def _bins_with(self, symptom: Symptom) -> tuple[Floats, Floats]:
        """Return two masks of bins: the numerator and the denominator of a symptom's share."""
        if symptom == "blank":
            return 1 - self._is_value, np.ones_like(self.now)
        has, among = np.zeros_like(self.now), self._is_value.copy()
        for name, bins in self.layout.bins.items():
            part = self.layout.slices[name]
            if symptom == "commonest":
                has[part.start + 1 + self.now[part][1:].argmax()] = 1
            elif symptom in ("unknown", "lost_zeros") and bins.codes is not None:
                has[part.start + (UNKNOWN if symptom == "unknown" else LOST_ZEROS)] = 1
            elif symptom in ("high", "low") and bins.typical_size:
                sizes = np.abs([np.nan, *bins.edges, np.inf])
                # Zero is the same in every unit.
                among[part] = sizes > 0
                high, low = bins.typical_size * UNIT_FACTOR, bins.typical_size / UNIT_FACTOR
                has[part] = sizes > high if symptom == "high" else (sizes > 0) & (sizes < low)
        return has, among

    @cached_property
    def _is_value(self) -> Floats:
        mask = np.ones_like(self.now)
        mask[self.layout.starts[:-1]] = 0
        return mask

    @cached_property
    def _filled(self) -> tuple[Floats, Floats]:
        return self._sums(self.before * self._is_value), self._sums(self.now * self._is_value)

    def _sums(self, bins: Floats) -> Floats:
        return np.add.reduceat(bins, self.layout.starts[:-1])
