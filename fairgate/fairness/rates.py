"""The five rates of each group, for one error class against the rest, under four ways of sampling."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from fairgate.config.gate import GROUP_TESTS, GroupTest
from fairgate.fairness.intervals import (
    NINETY_FIVE,
    NO_ESTIMATE,
    SQUARES,
    WEIGHT,
    Floats,
    Interval,
    Level,
    count_ratio,
    divide,
    effective_cases,
    overlapping_ratio,
    proportion,
    ratio,
)

FOUND, WRONG, MISSED, CLEAR = range(4)
"""A flagged error, a flag without that error, an error without the flag, and neither."""

Pooling = Literal["all", "outcomes", "none"]
"""What random audits contribute to a rate that uses a caseload.

Audits of the caseload's period contribute their flags and their outcomes, and those of another period
nothing. Investigators never see an unflagged case, so their findings borrow the audits' outcomes.
"""

_ERROR, _NO_ERROR = range(2)
_FLAGS = [FOUND, WRONG]
_ERRORS = [FOUND, MISSED]
# The cells that are added up above and below the line of each rate.
_TERMS: dict[GroupTest, tuple[list[int], list[int]]] = {
    "false_positive_rate": ([WRONG], [WRONG, CLEAR]),
    "burden": (_FLAGS, _ERRORS),
    "recall": ([FOUND], _ERRORS),
    "selection_rate": (_FLAGS, [FOUND, WRONG, MISSED, CLEAR]),
    "precision": ([FOUND], _FLAGS),
}


def point_rates(weights: Floats) -> dict[GroupTest, Floats]:
    """Every rate, from weights whose last axis is the four cells."""
    cells = np.moveaxis(weights, -1, 0)
    return {
        test: divide(sum(cells[cell] for cell in top), sum(cells[cell] for cell in bottom))
        for test, (top, bottom) in _TERMS.items()
    }


class Sample(Protocol):
    """What is known of each group. Results have one entry for each group."""

    @property
    def weights(self) -> Floats:
        """Each group's four cells, as estimated for the population."""

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        """The rate that a test compares, with its interval."""

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        """Each rate for each bootstrap draw and group."""


@dataclass(frozen=True)
class Audited:
    """A random sample in which every case has an outcome and a flag."""

    cells: Floats
    """Tallies by group, then by cell."""

    @property
    def weights(self) -> Floats:
        return self.cells[..., WEIGHT]

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        cells = self.cells
        if test == "burden":
            return overlapping_ratio(cells[:, FOUND], cells[:, WRONG], cells[:, MISSED], level)
        top, bottom = _TERMS[test]
        rest = [cell for cell in bottom if cell not in top]
        return proportion(cells[:, top].sum(axis=1), cells[:, rest].sum(axis=1), level)

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        return point_rates(_redraw(self.cells, generator, draws))


@dataclass(frozen=True)
class TwoSamples:
    """A random sample without flags, beside the cases that a model chose from the same population."""

    random: Floats
    """Tallies by group, then with and without the error."""
    picks: Floats
    population: int

    @property
    def weights(self) -> Floats:
        return self._rebuild(self.random[..., WEIGHT], self.picks[..., WEIGHT])

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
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
        random, picks = (_redraw(sample, generator, draws) for sample in (self.random, self.picks))
        return point_rates(self._rebuild(random, picks))

    def _rebuild(self, random: Floats, picks: Floats) -> Floats:
        totals = random * (self.population / self.random[..., WEIGHT].sum())
        return np.concatenate([picks, totals - picks], axis=-1)


@dataclass(frozen=True)
class WithCaseload:
    """Audits, beside unaudited cases that show how often each group is flagged.

    The false positive rate then needs the audits only for the share of flagged, and of unflagged, cases
    that have no error: its odds are the odds of a flag, times the first share, over the second.
    """

    audited: Audited
    caseload: Floats
    """Tallies by group, then flagged and not."""
    pooling: Pooling

    @property
    def weights(self) -> Floats:
        return self.audited.weights

    @property
    def flags(self) -> Floats:
        """The tallies that give each group's flag rate, as `caseload`."""
        if self.pooling != "all":
            return self.caseload
        audited = self.audited.cells.reshape(-1, 2, 2, 3).sum(axis=2)
        return _weighted_by_information(self.caseload) + _weighted_by_information(audited)

    @property
    def given_flag(self) -> Floats:
        """The cells that show how often flagged cases, and unflagged ones, have the error."""
        return self.audited.cells

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        plain = self.audited.rate(test, level)
        if test == "selection_rate":
            combined = proportion(self.flags[:, 0], self.flags[:, 1], level)
        elif test == "false_positive_rate" and self.pooling != "none":
            combined = self._false_positive_rate(level)
        else:
            return plain
        # Where a group has too little to combine, its audits alone give the rate.
        usable = np.isfinite(combined).all(axis=0)
        return Interval(*(np.where(usable, best, rest) for best, rest in zip(combined, plain, strict=True)))

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        cells = _redraw(self.audited.cells, generator, draws)
        plain = point_rates(cells)
        rates = _improved(plain, cells, _redraw(self.flags, generator, draws))
        return plain | {"selection_rate": rates["selection_rate"]} if self.pooling == "none" else rates

    def _false_positive_rate(self, level: Level) -> Interval:
        cells, flags = self.given_flag, self.flags
        without_error = ratio(
            proportion(cells[:, WRONG], cells[:, FOUND], level),
            proportion(cells[:, CLEAR], cells[:, MISSED], level),
        )
        odds = ratio(without_error, proportion(flags[:, 1], flags[:, 0], level).odds())
        return Interval(*(1 - 1 / (1 + end) for end in odds))


@dataclass(frozen=True)
class FollowedUp(WithCaseload):
    """Audits and a caseload, beside cases that were chosen by their flag.

    Those narrow the false positive rate and precision. Recall and burden rest on the random audits alone.
    """

    pooled: Floats
    """As `Audited.cells`, but flagged and unflagged cases do not stand in their true proportion."""
    no_result: Floats
    """Tallies by group, then flagged and not."""

    @classmethod
    def of(cls, base: WithCaseload, followed: Floats, *, blind: bool) -> "FollowedUp":
        """`followed` is by group; flagged and not; and with the error, without it, or with no result."""
        random = _weighted_by_information(base.audited.cells.reshape(-1, 2, 2, 3))
        followed = _weighted_by_information(followed)
        if base.pooling == "none":
            random[:] = 0
        if not blind:
            random[:, 0] = 0
            # Investigators see only flags, and those of other classes do not stand for the unflagged cases.
            followed[:, 1] = 0
        pooled = (random + followed[:, :, :2]).reshape(-1, 4, 3)
        return cls(base.audited, base.caseload, base.pooling, pooled, followed[:, :, 2])

    @property
    def given_flag(self) -> Floats:
        return self.pooled

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        if test == "precision":
            return proportion(self.pooled[:, FOUND], self.pooled[:, WRONG], level)
        if test == "false_positive_rate" and self.pooling == "none":
            # No fallback to the audits here: it would compare one group's period with another's.
            rates = self._false_positive_rate(level)
            return Interval(*np.where(np.isfinite(rates).all(axis=0), rates, np.nan))
        return super().rate(test, level)

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        cells, caseload = (_redraw(each, generator, draws) for each in (self.pooled, self.flags))
        rates = _improved(self.audited.resample(generator, draws), cells, caseload)
        return rates | {"precision": point_rates(cells)["precision"]}

    def extremes(self) -> tuple["FollowedUp", "FollowedUp"]:
        """As it would be if every missing result showed the model right, and if every one showed it wrong."""
        right, wrong = self.pooled.copy(), self.pooled.copy()
        right[:, [FOUND, CLEAR]] += self.no_result
        wrong[:, [WRONG, MISSED]] += self.no_result
        return replace(self, pooled=right), replace(self, pooled=wrong)


def at_reference(rates: Interval, reference: int | None) -> Interval:
    return NO_ESTIMATE if reference is None else rates.at(reference)


def ratios_to_reference(sample: Sample, test: GroupTest, reference: int | None, level: Level) -> Interval:
    """Each group's rate over the reference's. The interval holds however any missing results come out."""
    rates = sample.rate(test, level)
    ratios = ratio(rates, at_reference(rates, reference))
    if not (isinstance(sample, FollowedUp) and sample.no_result.any()):
        return ratios
    right, wrong = (each.rate(test, level) for each in sample.extremes())
    one_way = ratio(right, at_reference(wrong, reference))
    other_way = ratio(wrong, at_reference(right, reference))
    return Interval(
        ratios.value, np.minimum(one_way.low, other_way.low), np.maximum(one_way.high, other_way.high)
    )


def _weighted_by_information(tallies: Floats) -> Floats:
    """Scale each row of cells to weigh its effective number of cases, so that two sources can be added."""
    totals = tallies.sum(axis=-2, keepdims=True)
    factor = np.nan_to_num(divide(totals[..., WEIGHT], totals[..., SQUARES]))
    scaled: Floats = tallies * np.stack([np.ones_like(factor), factor, factor**2], axis=-1)
    return scaled


def _improved(rates: dict[GroupTest, Floats], cells: Floats, caseload: Floats) -> dict[GroupTest, Floats]:
    """Resampled rates, with those that a caseload narrows worked out from it."""
    selected = divide(caseload[..., 0], caseload.sum(axis=-1))
    wrong = selected * divide(cells[..., WRONG], cells[..., WRONG] + cells[..., FOUND])
    clear = (1 - selected) * divide(cells[..., CLEAR], cells[..., CLEAR] + cells[..., MISSED])
    better: dict[GroupTest, Floats] = {
        "selection_rate": selected,
        "false_positive_rate": divide(wrong, wrong + clear),
    }
    return rates | {test: np.where(np.isnan(rate), rates[test], rate) for test, rate in better.items()}


def bootstrap_p_values(sample: Sample, reference: int, *, draws: int, seed: int) -> dict[GroupTest, Floats]:
    """For each group, the share of draws on the other side of no difference from the reference.

    NaN where a rate is 0 or 1: every draw would repeat it, however few cases it rests on.
    """
    drawn = sample.resample(np.random.default_rng(seed), draws)
    p_values = {}
    for test in GROUP_TESTS:
        rates = sample.rate(test).value
        side = np.sign(rates - rates[reference])
        same_side = (drawn[test] - drawn[test][:, [reference]]) * side > 0
        varies = (rates > 0) & ((rates != 1) | (test == "burden"))
        p_values[test] = np.where(varies & varies[reference], 1 - same_side.mean(axis=0), np.nan)
    return p_values


def _redraw(tallies: Floats, generator: np.random.Generator, draws: int) -> Floats:
    """Resample a table's effective cases. Each cell keeps its mean and its variance."""
    effective = effective_cases(tallies)
    total = effective.sum()
    if total == 0:
        return np.zeros((draws, *effective.shape))
    counts = generator.multinomial(round(total), effective.ravel() / total, size=draws)
    case_weight = np.nan_to_num(divide(tallies[..., SQUARES], tallies[..., WEIGHT]))
    weights: Floats = counts.reshape(draws, *effective.shape) * case_weight
    return weights
