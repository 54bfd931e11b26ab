"""Put an outside model through the gate, and measure its money found and its other thresholds."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd

from fairgate.config.audit import ProcessConfig
from fairgate.core.errors import ConfigError
from fairgate.evaluation.outside.cases import FlaggedCases, flagged_cases
from fairgate.evaluation.outside.process import assess_process
from fairgate.evaluation.outside.rows import (
    TableSource,
    own_score_columns,
    prefix_errors,
    read_rows,
    source_name,
)
from fairgate.evaluation.outside.settings import AuditSettings, ConfigSource, queries_in
from fairgate.fairness.intervals import Floats
from fairgate.gate.audit_results import OutsideAssessment, ProcessAssessment, ThresholdCurve, ThresholdPoint
from fairgate.gate.disparity import worst_disparity
from fairgate.gate.groups import check_references
from fairgate.gate.money import measure_money, with_money
from fairgate.gate.verdict import judge
from fairgate.storage.inputs import Table, inputs


def audit(
    cases: Table,
    config: ConfigSource,
    *,
    scores: "Table | None" = None,
    flags: Mapping[str, object] | None = None,
    today: date | None = None,
) -> OutsideAssessment | ProcessAssessment:
    """Put an outside model's predictions or scores through the gate.

    If the config has `audit.stages`, compare the groups at each stage of that process instead.

    Args:
        cases: The audited cases, as any table or file.
        config: The path of an audit's config or of a workspace's, or the same settings as a dictionary.
        scores: A table or file with the model's columns, if they are not in `cases`. It is joined by id.
        flags: Overrides for settings under `audit`, such as `{"score": "risk", "capacity": 0.1}`.
        today: The date that decides which waivers are in force. The default is today, in UTC.

    Returns:
        An `OutsideAssessment` for a model, or a `ProcessAssessment` for a process.

    Raises:
        ConfigError: The config is invalid, or no case is in a reference group.
        DataError: A table lacks a column, or has values that cannot be used.

    >>> result = audit(frame, {
    ...     "name": "vendor model",
    ...     "audit": {"outcome": "finding", "prediction": "predicted"},
    ...     "classes": {"correct": {"values": ["ok"]}, "overpaid": {"values": ["over"], "effect": "adverse"}},
    ...     "groups": {"sex": {"column": "sex", "reference": "M"}},
    ... })
    >>> result.verdict, result.to_frame()
    """
    with inputs(lambda: queries_in(config)) as given:
        # Read a DataFrame in place, under the rules for a sheet, so that a row of totals is still detected.
        rows = cases if isinstance(cases, pd.DataFrame) else given.one(cases)
        scored = scores if isinstance(scores, pd.DataFrame) else given.optional(scores)
        settings = AuditSettings.load(config, file=source_name(rows, ""), flags=flags or {})
        return assess_outside(rows, settings, scores=scored, today=today)


def assess_outside(
    cases: TableSource,
    settings: AuditSettings | ProcessConfig,
    *,
    scores: TableSource | None = None,
    today: date | None = None,
) -> OutsideAssessment | ProcessAssessment:
    """Do the work of `audit`, with settings that are already loaded."""
    if isinstance(settings, ProcessConfig):
        if scores is not None:
            raise ConfigError(
                "A process is tested from one file, which has every stage. Leave the scores out."
            )
        return assess_process(cases, settings)
    today = today or datetime.now(UTC).date()
    config = settings.config
    data = config.audit
    with prefix_errors(f"{source_name(cases, 'The table')} cannot be audited."):
        rows = read_rows(cases, scores, settings)
        flagged = flagged_cases(rows, settings)
        evidence = flagged.count()
        check_references(evidence, flagged.policy, {})
        result = judge(evidence, flagged.policy, today=today)
    notes = [*flagged.notes, *result.notes]

    if data.amount:
        money = measure_money(
            actual=flagged.actual,
            flagged=flagged.flagged,
            amounts=rows.frame[data.amount],
            classes=flagged.policy.classes,
            weights=flagged.weights,
            people=flagged.people,
        )
        result = with_money(result, money)
        if not money:
            notes.append(f"No money was measured: no over- or underpayment has an amount in '{data.amount}'.")

    curves = {}
    columns = {config.sought_class: [data.score]} if data.score else own_score_columns(config)
    for name in result.classes:
        given = rows.frame[columns.get(name, [])].dropna(axis="columns", how="all")
        if not given.empty:
            class_scores = given.iloc[:, 0].to_numpy(float)
            curves[name] = threshold_curve(flagged, name, class_scores, threshold=data.threshold, today=today)
    return OutsideAssessment(**dict(result) | {"notes": tuple(notes), "thresholds": curves})


_SHARES = np.array([1, 2, 3, 4, 6, 8, 10, 12.5, 15, 20, 25, 30, 40, 50]) / 100


def threshold_curve(
    cases: FlaggedCases, name: str, scores: Floats, *, threshold: float | None, today: date
) -> ThresholdCurve:
    """Test the class `name` alone, at its own threshold and at those that flag 1% to 50% of the cases."""
    alone = cases.for_class(name)
    sought = list(alone.policy.classes).index(name)
    scored = ~np.isnan(scores)
    flagged = scored & (alone.flagged == sought)
    if threshold is None and flagged.any():
        threshold = float(scores[flagged].min())
    tried = np.quantile(scores[scored], 1 - _SHARES, weights=cases.weights[scored], method="inverted_cdf")
    points = []
    for each in sorted({*tried.tolist(), *([] if threshold is None else [threshold])}, reverse=True):
        evidence = replace(alone, flagged=np.where(scores >= each, sought, 1 - sought)).count()
        evidence = evidence.model_copy(update={"tables": evidence.attribute_tables})
        result = judge(evidence, alone.policy, today=today, draws=0)
        figures = result.classes[name]
        points.append(
            ThresholdPoint(
                threshold=each,
                flagged=figures.flagged or 0,
                recall=figures.recall,
                precision=figures.precision,
                worst=worst_disparity(result, name),
            )
        )
    return ThresholdCurve(in_use=threshold, points=tuple(points))
