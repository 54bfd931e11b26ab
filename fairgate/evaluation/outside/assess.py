"""Put an outside model through the gate, and measure its money and its thresholds."""

from collections.abc import Mapping
from datetime import UTC, date, datetime

import pandas as pd

from fairgate.config.audit import ProcessConfig
from fairgate.core.errors import ConfigError
from fairgate.evaluation.outside.cases import flagged_cases
from fairgate.evaluation.outside.process import assess_process
from fairgate.evaluation.outside.rows import Rows, name_of, naming, own_score_columns, read_rows
from fairgate.evaluation.outside.settings import AuditSettings, ConfigSource, queries_in
from fairgate.evaluation.outside.thresholds import threshold_curve
from fairgate.gate.audit_results import OutsideAssessment
from fairgate.gate.describe import check_references
from fairgate.gate.money import measure_money, with_money
from fairgate.gate.stage_results import ProcessAssessment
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
    """Put a model's predictions or scores through the gate, or test the process in `audit.stages`.

    `cases` is any table or file. So is `scores`, where the model's columns are kept apart from the
    cases. `config` is the path of an audit's config or a workspace's, or the same settings as a dictionary.
    `flags` replaces settings under `audit`, as in `{"score": "risk", "capacity": 0.1}`. `today` decides
    which waivers are in force.

    >>> result = audit(frame, {
    ...     "name": "vendor model",
    ...     "audit": {"outcome": "finding", "prediction": "predicted"},
    ...     "classes": {"correct": {"values": ["ok"]}, "overpaid": {"values": ["over"], "effect": "adverse"}},
    ...     "groups": {"sex": {"column": "sex", "reference": "M"}},
    ... })
    >>> result.verdict, result.to_frame()
    """
    with inputs(lambda: queries_in(config)) as given:
        # A DataFrame is read where it is, by the same rules, so that a sheet's row of totals is still found.
        rows = cases if isinstance(cases, pd.DataFrame) else given.one(cases)
        scored = scores if isinstance(scores, pd.DataFrame) else given.optional(scores)
        settings = AuditSettings.load(config, file=name_of(rows, ""), flags=flags or {})
        return assess_outside(rows, settings, scores=scored, today=today)


def assess_outside(
    cases: Rows,
    settings: AuditSettings | ProcessConfig,
    *,
    scores: Rows | None = None,
    today: date | None = None,
) -> OutsideAssessment | ProcessAssessment:
    """As `audit`, with settings that were loaded already."""
    if isinstance(settings, ProcessConfig):
        if scores is not None:
            raise ConfigError(
                "A process is tested from one file, which has every stage. Leave the scores out."
            )
        return assess_process(cases, settings)
    today = today or datetime.now(UTC).date()
    config = settings.config
    data = config.audit
    with naming(f"{name_of(cases, 'The table')} cannot be audited."):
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
            own = given.iloc[:, 0].to_numpy(float)
            curves[name] = threshold_curve(flagged, name, own, threshold=data.threshold, today=today)
    return OutsideAssessment(**dict(result) | {"notes": tuple(notes), "thresholds": curves})
