"""Tables of error rates, with small counts suppressed so that they cannot be recovered by subtraction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.config.classes import correct_class, error_classes
from fairgate.fairness.intervals import CASES, WEIGHT, Floats, proportion, tally_cells
from fairgate.gate.results import Estimate
from fairgate.intake.prepare import money_errors
from fairgate.reports.hiding import MIN_COUNT, Mask, ShownSums, hide_small

_MAX_ROWS = 60


@dataclass(frozen=True)
class RateRow:
    """One level of a table, with its figures by error class. A suppressed figure is None."""

    label: str
    cases: int | None
    rates: dict[str, Estimate | None]
    money: dict[str, float | None]


@dataclass(frozen=True)
class Tolerances:
    """One year's error rates, counting only the amounts above each of several thresholds."""

    year: int
    steps: list[str]
    rates: dict[str, dict[str, float]]
    """By error class, then step."""


def common_levels(column: pd.Series) -> pd.Series:
    """Keep a category's commonest codes. The rest become one level, and the blanks another."""
    counts = column.value_counts()
    named = counts[counts >= MIN_COUNT].index[:_MAX_ROWS]
    levels = column.astype(object).where(column.isin(named), "(rarer codes)")
    return levels.mask(column.isna(), "(blank)").astype("category")


def rate_tables(
    breakdowns: Mapping[str, pd.Series], cases: Cases, config: Config, amounts: Floats | None
) -> dict[str, list[RateRow]]:
    """Return the error rates and money at each level of each breakdown, suppressed jointly across them all.

    Money is a total in the breakdown by "year". Elsewhere it is a mean, since a total over several years
    would mislead.
    """
    columns = [levels.cat.remove_unused_categories() for levels in breakdowns.values()]
    starts = np.cumsum([0, *(len(levels.cat.categories) for levels in columns)])
    numbers = [levels.cat.codes.to_numpy(np.intp) + starts[place] for place, levels in enumerate(columns)]
    classes = list(config.classes)
    overlaps = np.zeros((len(classes), starts[-1], starts[-1]))
    for down, across in combinations_with_replacement(numbers, 2):
        cells = np.ravel_multi_index((cases.labels, down, across), overlaps.shape)
        overlaps += np.bincount(cells, minlength=overlaps.size).reshape(overlaps.shape)
    overlaps = np.maximum(overlaps, overlaps.transpose(0, 2, 1))
    sizes, correct = (
        ShownSums(overlaps.sum(axis=0, keepdims=True)),
        classes.index(correct_class(config.classes)),
    )
    by_class = {
        name: ShownSums(overlaps[[classes.index(name), correct]]) for name in error_classes(config.classes)
    }
    tables = {}
    for place, name in enumerate(breakdowns):
        rows = range(starts[place], starts[place + 1])
        small = sizes.hide(rows)
        hidden = {error: shown.hide(rows, small) for error, shown in by_class.items()}
        tables[name] = _rate_rows(
            columns[place], cases, config, amounts, small, hidden, per_case=name != "year"
        )
    return tables


def _rate_rows(
    levels: pd.Series,
    cases: Cases,
    config: Config,
    amounts: Floats | None,
    small: Mask,
    hidden_by_class: Mapping[str, Mask],
    *,
    per_case: bool,
) -> list[RateRow]:
    classes = list(config.classes)
    cells = levels.cat.codes.to_numpy(np.intp) * len(classes) + cases.labels
    shape = (len(levels.cat.categories), len(classes))
    tallies = tally_cells(cells, cases.weights, shape)
    totals = tallies.sum(axis=1)
    money = None
    if amounts is not None:
        money = tally_cells(cells, cases.weights * amounts, shape)[..., WEIGHT]
        if per_case:
            money = money / totals[:, [WEIGHT]]
    lines = [
        RateRow(str(level), cases=None if small[row] else int(totals[row, CASES]), rates={}, money={})
        for row, level in enumerate(levels.cat.categories)
    ]
    for name, outcome in error_classes(config.classes).items():
        label = classes.index(name)
        rates = proportion(tallies[:, label], totals - tallies[:, label])
        hidden = hidden_by_class[name]
        for row, line in enumerate(lines):
            value, low, high = map(float, rates.at(row))
            line.rates[name] = None if hidden[row] else Estimate(value=value, low=low, high=high)
            if money is not None and outcome.effect != "neutral":
                line.money[name] = None if hidden[row] else float(money[row, label])
    return lines


def withheld_levels(lines: Sequence[RateRow]) -> set[str]:
    """Return the levels for which a table suppresses any rate."""
    return {line.label for line in lines if None in line.rates.values()}


def crossed_table(
    down: pd.Series, across: pd.Series, cases: Cases, config: Config, *, withheld: Sequence[Collection[str]]
) -> pd.DataFrame:
    """Return the overall error rate for each pair of levels, or None where it is suppressed.

    The `withheld` levels of each side are suppressed entirely. Otherwise their overall rate, minus the rates
    that their own table shows, would reveal the rate that it suppresses.
    """
    errors = cases.labels != list(config.classes).index(correct_class(config.classes))
    shape = (len(down.cat.categories), len(across.cat.categories))
    pair = down.cat.codes.to_numpy(np.intp) * shape[1] + across.cat.codes.to_numpy()
    tallies = tally_cells(2 * pair + errors, cases.weights, (*shape, 2))
    shares = proportion(tallies[:, :, 1], tallies[:, :, 0]).value
    rows, columns = (
        side.cat.categories.isin(each) for side, each in zip((down, across), withheld, strict=True)
    )
    hidden = _hidden_cells(tallies[..., CASES], np.logical_or.outer(rows, columns))
    shown = np.where(hidden, np.array(None), shares)
    return pd.DataFrame(shown, index=down.cat.categories, columns=across.cat.categories)


def _hidden_cells(counts: Floats, already: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Suppress the small cells, then add complementary cells until the margins reveal none of them."""
    small = np.asarray((counts < MIN_COUNT).any(axis=2))
    hidden = small | already
    while True:
        before = hidden.sum()
        for row in range(counts.shape[0]):
            hidden[row] = hide_small(counts[row], hidden[row])
        for column in range(counts.shape[1]):
            hidden[:, column] = hide_small(counts[:, column], hidden[:, column])
        # Several margins together can determine a cell that no single margin does.
        hidden[(_fixed_by_margins(hidden) & small).any(axis=1)] = True
        if hidden.sum() == before:
            return hidden


def _fixed_by_margins(hidden: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the suppressed cells whose values are determined by the row and column totals."""
    rows, columns = np.nonzero(hidden)
    margins = np.vstack([np.eye(hidden.shape[0])[:, rows], np.eye(hidden.shape[1])[:, columns]])
    leverages = (np.linalg.pinv(margins).T * margins).sum(axis=0)
    fixed = np.zeros_like(hidden)
    fixed[rows, columns] = np.isclose(leverages, 1)
    return fixed


def rates_by_tolerance(
    amounts: Floats, outcomes: NDArray[np.intp], cases: Cases, config: Config
) -> Tolerances | None:
    """Return the error rates at rising tolerances. `outcomes` are as audited, before any tolerance.

    Years differ in which amounts they recorded, so only the latest year with enough errors is used.
    """
    with_money = money_errors(outcomes, config.classes) & (amounts > 0)
    years, counts = np.unique(cases.years[with_money], return_counts=True)
    usable_years = years[counts >= 10 * MIN_COUNT]
    if not len(usable_years):
        return None
    year = int(usable_years[-1])
    in_year = cases.years == year
    deciles = np.quantile(amounts[with_money & in_year], np.arange(1, 10) / 10)
    steps = sorted({0, *(float(f"{edge:.2g}") for edge in deciles)})
    rates: dict[str, dict[str, float]] = {}
    for label, (name, outcome) in enumerate(config.classes.items()):
        if outcome.effect not in ("adverse", "helpful"):
            continue
        last_shown = np.inf
        for step in steps:
            counted = ((outcomes == label) & (amounts > step))[in_year]
            # The difference between two steps is also a count, and must not be small either.
            if min(counted.sum(), last_shown - counted.sum()) >= MIN_COUNT:
                rate = float(np.average(counted, weights=cases.weights[in_year]))
                rates.setdefault(name, {})[_over(step)] = rate
                last_shown = counted.sum()
    return Tolerances(year, [_over(step) for step in steps], rates)


def _over(amount: float) -> str:
    return f"over {amount:,.10g}"
