"""Each group's rates for one error class against the rest, under four sampling designs.

The four *cells* are true positives, false positives, false negatives and true negatives: FOUND, WRONG, MISSED
and CLEAR. See `fairness.intervals` for tallies.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from fairgate.config.fairness_tests import FAIRNESS_TESTS, GroupTest
from fairgate.fairness.intervals import (
    CONFIDENCE_95,
    NO_ESTIMATE,
    SQUARES,
    WEIGHT,
    ConfidenceLevel,
    Floats,
    Interval,
    count_ratio,
    divide,
    effective_sample_size,
    overlapping_ratio,
    proportion,
)

Pooling = Literal["all", "outcomes", "none"]
"""What the random audits contribute to a rate that uses a caseload. Audits of the caseload's period
contribute flags and outcomes ("all"), and those of another period nothing ("none"). Investigators never see
an unflagged case, so their findings borrow the audits' "outcomes"."""

_ERROR, _NO_ERROR = range(2)


def point_rates(weights: Floats) -> dict[GroupTest, Floats]:
    """Return the point estimate of every rate, from weights whose last axis is the four cells."""
    cells = np.moveaxis(weights, -1, 0)
    return {
        name: divide(sum(cells[at] for at in test.numerator), sum(cells[at] for at in test.denominator))
        for name, test in FAIRNESS_TESTS.items()
    }


class Sample(Protocol):
    """The data on one attribute's groups. Every result has one entry for each group."""

    @property
    def weights(self) -> Floats:
        """Return the weighted totals of each group's four cells."""

    def rate(self, test: GroupTest, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
        """Estimate a rate with a closed-form interval. Only the selection rate uses a caseload."""


@dataclass(frozen=True)
class AuditSample:
    """A random sample in which every case has an outcome and a flag."""

    cells: Floats
    """Tallies by group, then by cell."""
    effects: Floats | None = None
    """Design effects by group, if people recur: of the proportion flagged, and of the error rate among
    flagged and among unflagged cases."""

    @property
    def weights(self) -> Floats:
        return self.cells[..., WEIGHT]

    @property
    def flags(self) -> Floats:
        """Return tallies by group, then flagged and unflagged."""
        flags: Floats = self.cells.reshape(-1, 2, 2, 3).sum(axis=2)
        return flags if self.effects is None else with_design_effects(flags, self.effects[:, :1])

    @property
    def given_flag(self) -> Floats:
        """Return the cells from which error rates conditional on the flag are estimated."""
        return (
            self.cells
            if self.effects is None
            else with_design_effects(self.cells, self.effects[:, [1, 1, 2, 2]])
        )

    def rate(self, test: GroupTest, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
        top, bottom = FAIRNESS_TESTS[test].numerator, FAIRNESS_TESTS[test].denominator
        both, top_only, bottom_only = (
            self._widest[:, [cell for cell in range(4) if (cell in top, cell in bottom) == where]].sum(axis=1)
            for where in [(True, True), (True, False), (False, True)]
        )
        if set(top) <= set(bottom):
            return proportion(both, bottom_only, level)
        return overlapping_ratio(both, top_only, bottom_only, level)

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        """Return `draws` bootstrap replicates of every rate."""
        return point_rates(bootstrap_tallies(self._widest, generator, draws))

    @property
    def _widest(self) -> Floats:
        """Return the cells with each group's largest design effect, which is conservative for any rate."""
        if self.effects is None:
            return self.cells
        return with_design_effects(self.cells, self.effects.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class TwoSamples:
    """A random sample without flags, and the cases that a model selected from the same population."""

    random: Floats
    """Tallies by group, then with and without the error."""
    picks: Floats
    """The same tallies for the selected cases."""
    population: int

    @property
    def weights(self) -> Floats:
        return self._rebuild(self.random[..., WEIGHT], self.picks[..., WEIGHT])

    def rate(self, test: GroupTest, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
        random, picks = self.random, self.picks
        if test == "precision":
            return proportion(picks[:, _ERROR], picks[:, _NO_ERROR], level)
        top, bottom = {
            "false_positive_rate": (picks[:, _NO_ERROR], random[:, _NO_ERROR]),
            "burden": (picks.sum(axis=1), random[:, _ERROR]),
            "recall": (picks[:, _ERROR], random[:, _ERROR]),
            "selection_rate": (picks.sum(axis=1), random.sum(axis=1)),
        }[test]
        return count_ratio(top, bottom, level).times(random[..., WEIGHT].sum() / self.population)

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        random, picks = (bootstrap_tallies(sample, generator, draws) for sample in (self.random, self.picks))
        return point_rates(self._rebuild(random, picks))

    def _rebuild(self, random: Floats, picks: Floats) -> Floats:
        totals = random * (self.population / self.random[..., WEIGHT].sum())
        return np.concatenate([picks, totals - picks], axis=-1)


@dataclass(frozen=True)
class CaseloadSample:
    """Random audits, with unaudited cases that improve the estimate of each group's selection rate."""

    audited: AuditSample
    caseload: Floats
    """Tallies by group, then flagged and unflagged."""
    pooling: Pooling
    overlap: float
    """The proportion of audits whose people are also in the caseload, and so add no information to it."""

    @property
    def weights(self) -> Floats:
        return self.audited.weights

    @property
    def flags(self) -> Floats:
        """Return the tallies that estimate each group's selection rate, in the shape of `caseload`."""
        if self.pooling != "all":
            return self.caseload
        audits = scale_to_effective_size(self.audited.flags)
        return scale_to_effective_size(self.caseload) + (1 - self.overlap) * audits

    @property
    def given_flag(self) -> Floats:
        return self.audited.given_flag

    def rate(self, test: GroupTest, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
        plain = self.audited.rate(test, level)
        if test != "selection_rate":
            return plain
        return where_defined(proportion(self.flags[:, 0], self.flags[:, 1], level), plain)


@dataclass(frozen=True)
class FollowUpSample(CaseloadSample):
    """Random audits and a caseload, with the outcomes of a sample that was stratified by flag."""

    pooled: Floats
    """Tallies like `AuditSample.cells`. They are valid only conditional on the flag."""
    with_result: Floats
    """Tallies of the sampled cases that have a result: by group, then flagged and unflagged."""
    no_result: Floats
    """The same for those whose result is missing."""

    @classmethod
    def of(cls, base: CaseloadSample, followed: Floats, *, blind: bool) -> "FollowUpSample":
        """Pool follow-up results with the random audits.

        `followed` holds tallies by group, then flagged and unflagged, then error, no error and missing
        result.
        """
        random = scale_to_effective_size(base.audited.given_flag.reshape(-1, 2, 2, 3))
        followed = scale_to_effective_size(followed)
        if base.pooling == "none":
            random[:] = 0
        if not blind:
            random[:, 0] = 0
            # Investigators see only flagged cases. Those flagged for another class do not represent this
            # class's unflagged cases.
            followed[:, 1] = 0
        known, unknown = followed[:, :, :2], followed[:, :, 2]
        pooled = (random + known).reshape(-1, 4, 3)
        return cls(
            base.audited, base.caseload, base.pooling, base.overlap, pooled, known.sum(axis=2), unknown
        )

    @property
    def given_flag(self) -> Floats:
        return self.pooled


def at_reference(rates: Interval, reference: int | None) -> Interval:
    return NO_ESTIMATE if reference is None else rates.at(reference)


def where_defined(first: Interval, second: Interval) -> Interval:
    """Return each group's `first` estimate if it is finite, and otherwise its `second`."""
    return Interval(*np.where(np.isfinite(first).all(axis=0), first, second))


def with_design_effects(tallies: Floats, effects: Floats) -> Floats:
    """Divide each tally's effective sample size by its design effect."""
    scaled = tallies.copy()
    scaled[..., SQUARES] *= effects
    return scaled


def scale_to_effective_size(tallies: Floats) -> Floats:
    """Rescale each row's weights to sum to its effective sample size, so that two samples can be pooled."""
    totals = tallies.sum(axis=-2, keepdims=True)
    factor = np.nan_to_num(divide(totals[..., WEIGHT], totals[..., SQUARES]))
    scaled: Floats = tallies * np.stack([np.ones_like(factor), factor, factor**2], axis=-1)
    return scaled


def bootstrap_p_values(test: GroupTest, rates: Floats, replicates: Floats, reference: int) -> Floats:
    """Return one-sided bootstrap p-values for each group's difference from the reference.

    A p-value is the proportion of the `replicates` whose difference is zero or has the other sign.
    It is NaN where a rate is 0 or 1, because every replicate would repeat that rate however small the sample.
    """
    side = np.sign(rates - rates[reference])
    same_side = (replicates - replicates[:, [reference]]) * side > 0
    varies = (rates > 0) & ((rates != 1) | (test == "burden"))
    return np.where(varies & varies[reference], 1 - same_side.mean(axis=0), np.nan)


def bootstrap_tallies(tallies: Floats, generator: np.random.Generator, draws: int) -> Floats:
    """Draw multinomial bootstrap replicates of weighted totals, keeping their means and variances."""
    effective = effective_sample_size(tallies)
    total = effective.sum()
    if total == 0:
        return np.zeros((draws, *effective.shape))
    counts = generator.multinomial(round(total), effective.ravel() / total, size=draws)
    case_weight = np.nan_to_num(divide(tallies[..., SQUARES], tallies[..., WEIGHT]))
    weights: Floats = counts.reshape(draws, *effective.shape) * case_weight
    return weights
