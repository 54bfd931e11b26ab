"""Describe where the errors are in the stored audits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import yaml

from fairgate.analysis.clusters import find_clusters
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.core.errors import DataError, UsageError, did_you_mean
from fairgate.fairness.intervals import CASES, WEIGHT, Floats, proportion, tally_cells
from fairgate.intake.prepare import class_positions, money_errors
from fairgate.intake.recipe import Recipe, as_numbers
from fairgate.reports import charts
from fairgate.reports.pages import render
from fairgate.reports.public import MIN_COUNT, hide_small
from fairgate.storage.workspace import Workspace

_MOST_ROWS = 60


@dataclass(frozen=True)
class Rate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Line:
    """One level of a table. What rests on a small count is None."""

    label: str
    cases: int | None
    rates: dict[str, Rate | None]
    money: dict[str, float | None]


def explore(workspace: Workspace, *, by: Sequence[str] = (), served: bool = False) -> dict[str, Any]:
    """`by` names categorical features to break the rates down by; without it, any that is called a state."""
    config, audits = workspace.config, StoredAudits(workspace, workspace.state())
    categories = config.features.category_names
    for name in by:
        if name not in categories:
            hint = did_you_mean(name, categories) or f" Those are: {', '.join(categories)}."
            raise UsageError(f"'{name}' is not a categorical feature.{hint} Groups are always shown.")
    if not audits.years:
        raise DataError("No audits are stored. Give `fairgate ingest` some files first.")
    cases = audits.cases(audits.years, Recipe.of(config, workspace.root))
    shown = cases.served | (not served)
    if not shown.any():
        raise DataError("No stored audit is of a case that the model serves. Check `serves`.")
    cases, amounts, found = cases.take(shown), None, None
    if config.data.amount:
        frame = audits.frame(audits.years, [config.data.amount, config.data.outcome])[shown]
        amounts = np.nan_to_num(np.abs(as_numbers(frame[config.data.amount])))
        found = class_positions(frame[config.data.outcome], config.classes)

    places = by or [name for name in categories if name.casefold() == "state" or name in config.serves]
    sides = {"year": pd.Series(cases.years.astype(str), dtype="category")}
    sides |= {name: _common(cases.features[name]) for name in places} | {
        str(name): c for name, c in cases.groups.items()
    }
    tables = {
        name: _lines(side, cases, config, amounts, per_case=name != "year") for name, side in sides.items()
    }
    crossed = {(a, b): _crossed(sides[a], sides[b], cases, config) for a, b in combinations(sides, 2)}
    tree, rules = find_clusters(cases, config)
    by_year = {
        name: {line.label: rate for line in tables["year"] if (rate := line.rates[name])}
        for name in error_classes(config.classes)
    }
    page = render(
        "explore.html",
        name=config.name,
        about=config.about,
        cases=len(cases),
        serves=config.serves if served else {},
        data=config.data,
        tables=tables,
        trend=charts.trend_chart(
            {name: {year: rate.value for year, rate in own.items()} for name, own in by_year.items()},
            [line.label for line in tables["year"]],
            "share of cases",
            ranges={
                name: {year: (rate.low, rate.high) for year, rate in own.items()}
                for name, own in by_year.items()
            },
        ),
        tolerances=None if amounts is None or found is None else _tolerances(amounts, found, cases, config),
        crossed={pair: table for pair, table in crossed.items() if table.notna().any(axis=None)},
        tree=tree,
        rules=yaml.safe_dump({"screen": rules}, default_flow_style=None, sort_keys=False, allow_unicode=True)
        if rules
        else "",
    )
    report = workspace.files.locate(workspace.files.put("reports", page.encode(), ".html"))
    rates = {
        name: {line.label: {c: rate and vars(rate) for c, rate in line.rates.items()} for line in lines}
        for name, lines in tables.items()
    }
    return {"report": report, "rows": len(cases), "rates": rates, "screen": rules}


def _common(column: pd.Series) -> pd.Series:
    counts = column.value_counts()
    named = counts[counts >= MIN_COUNT].index[:_MOST_ROWS]
    return (
        column.astype(object)
        .where(column.isin(named), "(rarer codes)")
        .mask(column.isna(), "(blank)")
        .astype("category")
    )


def _lines(
    side: pd.Series, cases: Cases, config: Config, amounts: Floats | None, *, per_case: bool
) -> list[Line]:
    """Money is added up only within a year: a total over several would mislead."""
    side, classes = side.cat.remove_unused_categories(), list(config.classes)
    cells = side.cat.codes.to_numpy(np.intp) * len(classes) + cases.labels
    shape = (len(side.cat.categories), len(classes))
    tallies = tally_cells(cells, cases.weights, shape)
    totals = tallies.sum(axis=1)
    money = None if amounts is None else tally_cells(cells, cases.weights * amounts, shape)[..., WEIGHT]
    without_error = tallies[:, [not each.effect for each in config.classes.values()], CASES][:, 0]
    small = hide_small(totals[:, [CASES]])
    lines = [
        Line(str(label), None if small[row] else int(totals[row, CASES]), {}, {})
        for row, label in enumerate(side.cat.categories)
    ]
    for name in error_classes(config.classes):
        label = classes.index(name)
        rates = proportion(tallies[:, label], totals - tallies[:, label])
        hidden = small | hide_small(np.column_stack([tallies[:, label, CASES], without_error]))
        for row, line in enumerate(lines):
            line.rates[name] = None if hidden[row] else Rate(*map(float, rates.at(row)))
            if money is not None and config.classes[name].effect != "neutral":
                line.money[name] = (
                    None
                    if hidden[row]
                    else float(money[row, label] / (totals[row, WEIGHT] if per_case else 1))
                )
    return lines


def _crossed(down: pd.Series, across: pd.Series, cases: Cases, config: Config) -> pd.DataFrame:
    """The share with any error.

    Hiding spreads along rows and columns until no margin gives a small cell away.
    """
    errors = np.isin(cases.labels, [at for at, each in enumerate(config.classes.values()) if each.effect])
    shape = (len(down.cat.categories), len(across.cat.categories))
    level = down.cat.codes.to_numpy(np.intp) * shape[1] + across.cat.codes.to_numpy()
    tallies = tally_cells(2 * level + errors, cases.weights, (*shape, 2))
    counts = tallies[..., CASES]
    hidden, before = np.asarray((counts < MIN_COUNT).any(axis=2)), -1
    while hidden.sum() > before:
        before = hidden.sum()
        hidden = np.array([hide_small(cells, already) for cells, already in zip(counts, hidden, strict=True)])
        hidden = np.array(
            [
                hide_small(cells, already)
                for cells, already in zip(counts.swapaxes(0, 1), hidden.T, strict=True)
            ]
        ).T
    shares = proportion(tallies[:, :, 1], tallies[:, :, 0]).value
    return pd.DataFrame(
        np.where(hidden, np.array(None), shares), index=down.cat.categories, columns=across.cat.categories
    )


def _tolerances(amounts: Floats, found: np.ndarray, cases: Cases, config: Config) -> tuple[int, str] | None:
    """From the audits' own findings, in the latest year with enough: years differ in what they recorded."""
    money = money_errors(found, config.classes) & (amounts > 0)
    years, counts = np.unique(cases.years[money], return_counts=True)
    if not (counts >= 10 * MIN_COUNT).any():
        return None
    year = int(years[counts >= 10 * MIN_COUNT][-1])
    own = cases.years == year
    amounts, found, weights = amounts[own], found[own], cases.weights[own]
    deciles = np.quantile(amounts[money[own]], np.arange(1, 10) / 10)
    steps = sorted({0, *(float(f"{edge:.2g}") for edge in deciles)})
    series: dict[str, dict[str, float]] = {}
    for label, (name, outcome) in enumerate(config.classes.items()):
        last = None
        for step in steps if outcome.effect in ("adverse", "helpful") else ():
            counted = (found == label) & (amounts > step)
            if counted.sum() >= MIN_COUNT and (last is None or last - counted.sum() >= MIN_COUNT):
                series.setdefault(name, {})[f"over {step:,.10g}"] = float(
                    np.average(counted, weights=weights)
                )
                last = counted.sum()
    return year, charts.trend_chart(series, [f"over {step:,.10g}" for step in steps], "share of cases")
