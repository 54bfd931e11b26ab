"""The five rates of each group, for one error class against the rest, under three ways of sampling."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairgate.config.gate import GROUP_TESTS, GroupTest
from fairgate.fairness.intervals import (
    NINETY_FIVE,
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

    @property
    def weights(self) -> Floats:
        return self.audited.weights

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        plain = self.audited.rate(test, level)
        flagged, unflagged = self.caseload[:, 0], self.caseload[:, 1]
        if test == "selection_rate":
            combined = proportion(flagged, unflagged, level)
        elif test == "false_positive_rate":
            cells = self.audited.cells
            without_error = ratio(
                proportion(cells[:, WRONG], cells[:, FOUND], level),
                proportion(cells[:, CLEAR], cells[:, MISSED], level),
            )
            odds = ratio(without_error, proportion(unflagged, flagged, level).odds())
            combined = Interval(*(1 - 1 / (1 + end) for end in odds))
        else:
            return plain
        # Where a group has too little to combine, its audits alone give the rate.
        usable = np.isfinite(combined).all(axis=0)
        return Interval(*(np.where(usable, best, rest) for best, rest in zip(combined, plain, strict=True)))

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        cells = _redraw(self.audited.cells, generator, draws)
        caseload = _redraw(self.caseload, generator, draws)
        selected = divide(caseload[..., 0], caseload.sum(axis=-1))
        wrong = selected * divide(cells[..., WRONG], cells[..., WRONG] + cells[..., FOUND])
        clear = (1 - selected) * divide(cells[..., CLEAR], cells[..., CLEAR] + cells[..., MISSED])
        rates = point_rates(cells)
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
