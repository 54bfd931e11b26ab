"""Describe where the errors are in the stored audits."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import yaml
from pydantic import field_serializer

from fairgate.analysis.breakdowns import (
    RateRow,
    common_levels,
    crossed_table,
    rate_tables,
    rates_by_tolerance,
    withheld_levels,
)
from fairgate.analysis.clusters import find_clusters
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.config.training import ScreenRule
from fairgate.core.errors import DataError, UsageError, did_you_mean
from fairgate.core.records import Record
from fairgate.evaluation.auditors import stored_auditor_effect
from fairgate.gate.decision import AuditorEffect
from fairgate.gate.results import Estimate
from fairgate.intake.prepare import class_positions
from fairgate.intake.recipe import Recipe, as_numbers
from fairgate.reports import charts
from fairgate.reports.pages import render
from fairgate.scoring.reasons import Wording
from fairgate.storage.workspace import Snapshot


class Exploration(Record):
    """The error rates in the stored audits, broken down by year, group and feature."""

    report: str
    """The location of the HTML report."""
    rows: int
    """The number of audits described."""
    rates: dict[str, dict[str, dict[str, Estimate | None]]]
    """The weighted error rates by breakdown, level and error class. None where a count is too small to
    show."""
    screen: tuple[ScreenRule, ...]
    """The tree's leaves with the highest error rates, as rules for the config's `screen`."""
    auditors: AuditorEffect | None = None
    """How much auditors differ on similar cases. None without `data.auditor`."""

    @field_serializer("screen")
    def _dump_rules(self, rules: Sequence[ScreenRule]) -> list[dict[str, Any]]:
        return _as_settings(rules)


def explore(snapshot: Snapshot, *, by: Sequence[str] = (), served: bool = False) -> Exploration:
    """Write a report of the error rates by year, by group and by some features, with a tree of clusters.

    `by` names categorical features. The default is any that is called "state" or is listed under `serves`.
    With `served`, only the cases that the model serves are counted.
    """
    config, audits = snapshot.config, StoredAudits(snapshot)
    features = _breakdown_features(config, by)
    if not audits.years:
        raise DataError("No audits are stored. Give `fairgate ingest` some files first.")
    cases = audits.cases(audits.years, Recipe.of(config, snapshot.workspace.root))
    shown = cases.served if served else np.ones(len(cases), dtype=bool)
    if not shown.any():
        raise DataError("No stored audit is of a case that the model serves. Check `serves`.")
    cases = cases.take(shown)
    amounts = tolerances = None
    if config.data.amount:
        frame = audits.frame(audits.years, [config.data.amount, config.data.outcome])[shown]
        amounts = np.nan_to_num(np.abs(as_numbers(frame[config.data.amount])))
        outcomes = class_positions(frame[config.data.outcome], config.classes)
        tolerances = rates_by_tolerance(amounts, outcomes, cases, config)

    breakdowns = {"year": pd.Series(cases.years.astype(str), dtype="category")}
    breakdowns |= {name: common_levels(cases.features[name]) for name in features}
    breakdowns |= {str(name): groups for name, groups in cases.groups.items()}
    tables = rate_tables(breakdowns, cases, config, amounts)
    withheld = {name: withheld_levels(lines) for name, lines in tables.items()}
    crossed = {}
    for down, across in combinations(breakdowns, 2):
        table = crossed_table(
            breakdowns[down], breakdowns[across], cases, config, withheld=(withheld[down], withheld[across])
        )
        if table.notna().any(axis=None):
            crossed[down, across] = table
    tree, rules = find_clusters(cases, config, withheld=withheld)
    auditors = stored_auditor_effect(audits, audits.years, served=served)
    page = render(
        "explore.html",
        name=config.name,
        about=config.about,
        cases=len(cases),
        serves=config.serves if served else {},
        data=config.data,
        charts=charts,
        wording=Wording.of(config, config.features, None),
        tables=tables,
        trend=_trend_chart(tables["year"], config),
        tolerances=tolerances,
        crossed=crossed,
        auditors=auditors,
        tree=tree,
        rules=_as_yaml(rules) if rules else "",
    )
    return Exploration(
        report=snapshot.files.locate(snapshot.files.put("reports", page.encode(), ".html")),
        rows=len(cases),
        rates={name: {line.label: line.rates for line in lines} for name, lines in tables.items()},
        screen=tuple(rules),
        auditors=auditors,
    )


def _breakdown_features(config: Config, by: Sequence[str]) -> Sequence[str]:
    categories = config.features.category_names
    for name in by:
        if name not in categories:
            hint = did_you_mean(name, categories) or f" Those are: {', '.join(categories)}."
            raise UsageError(f"'{name}' is not a categorical feature.{hint} Groups are always shown.")
    return by or [name for name in categories if name.casefold() == "state" or name in config.serves]


def _trend_chart(years: Sequence[RateRow], config: Config) -> str:
    values = {}
    ranges = {}
    for name in error_classes(config.classes):
        rates = {line.label: line.rates[name] for line in years}
        values[name] = {year: rate.value for year, rate in rates.items() if rate}
        ranges[name] = {year: (rate.low, rate.high) for year, rate in rates.items() if rate}
    return charts.trend_chart(values, [line.label for line in years], "share of cases", ranges=ranges)


def _as_settings(rules: Sequence[ScreenRule]) -> list[dict[str, Any]]:
    """Return the rules as they would be written in the config, without unused settings."""
    return [rule.model_dump(mode="json", exclude_defaults=True) for rule in rules]


def _as_yaml(rules: Sequence[ScreenRule]) -> str:
    settings = _as_settings(rules)
    for rule, written in zip(rules, settings, strict=True):
        for feature, condition in rule.when.items():
            if condition.is_:
                # Rules from one branch share this object, so YAML writes the codes once and refers to them.
                written["when"][feature]["is"] = condition.is_
    return yaml.safe_dump({"screen": settings}, default_flow_style=None, sort_keys=False, allow_unicode=True)
