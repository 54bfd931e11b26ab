"""Test someone else's model. This needs no workspace, Prefect or MLflow."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairgate.config import load_config, parse_config
from fairgate.config.audit import AuditConfig
from fairgate.config.classes import correct_class
from fairgate.core.errors import DataError
from fairgate.gate.evidence import count_cases
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import judge
from fairgate.intake.codes import is_among
from fairgate.intake.header import Kind, Request
from fairgate.intake.prepare import class_positions, group_frame
from fairgate.intake.read import ROW, Fault, Table, read_frame, read_table
from fairgate.intake.requests import group_kinds
from fairgate.intake.sources import file_name, one_source


def audit(
    cases: pd.DataFrame | str | PathLike[str],
    config: AuditConfig | Mapping[str, Any] | str | PathLike[str],
    *,
    today: date | None = None,
) -> Assessment:
    """Put a model's predictions through the gate.

    `cases` is a DataFrame or a file. `config` is a path, or the same settings as a dictionary. `today`
    decides which waivers are in force.

    >>> result = audit(frame, {
    ...     "name": "vendor model",
    ...     "audit": {"outcome": "finding", "prediction": "predicted"},
    ...     "classes": {"correct": {"values": ["ok"]}, "overpaid": {"values": ["over"], "effect": "adverse"}},
    ...     "groups": {"sex": {"column": "sex", "reference": "M"}},
    ... })
    >>> result.verdict, result.to_frame()
    """
    settings = (
        load_config(Path(config), AuditConfig)
        if isinstance(config, str | PathLike)
        else parse_config(config, AuditConfig)
    )
    data = settings.audit
    kinds: dict[str, Kind] = dict.fromkeys(filter(None, [data.outcome, data.prediction, data.sample]), "code")
    kinds |= {data.weight: "number"} if data.weight else {}
    request = Request(kinds | group_kinds(settings.groups))
    source = None if isinstance(cases, pd.DataFrame) else one_source(str(cases))
    try:
        table = (
            read_frame(cases, request, data)
            if isinstance(cases, pd.DataFrame)
            else read_table(source or "", request, data)
        )
        return _assess(table, settings, today or datetime.now(UTC).date())
    except DataError as error:
        raise DataError(
            f"{file_name(source) if source else 'The table'} cannot be audited. {error}"
        ) from None


def _assess(table: Table, config: AuditConfig, today: date) -> Assessment:
    data, classes = config.audit, list(config.classes)
    ignored = is_among(table.frame[data.outcome], data.ignore)
    ignored |= table.frame[data.outcome].isna().to_numpy() & ("" in data.ignore)
    frame = table.frame[~ignored]
    if frame.empty:
        raise DataError("It has no rows to test.")
    unflagged = classes.index(correct_class(config.classes))
    actual = class_positions(frame[data.outcome], config.classes)
    wrong = {
        (data.outcome, "is blank or an unknown outcome: list it under `classes` or `audit.ignore`"): actual
        < 0
    }
    if data.prediction:
        flagged = class_positions(frame[data.prediction], config.classes, by_name=True)
    else:
        flagged = np.full(len(frame), 1 - unflagged)
    weights = frame[data.weight].to_numpy() if data.weight else None
    if data.sample:
        random = is_among(frame[data.sample], data.random)
        wrong[data.sample, "is blank: say how the case was chosen"] = frame[data.sample].isna().to_numpy()
        wrong[data.prediction or "", "gives no error class for a case that the model chose"] = ~random & (
            flagged == unflagged
        )
        flagged = np.where(random, unflagged, flagged)
        # Picks are counted, not sampled, so only the random cases carry weights.
        weights = None if weights is None else np.where(random, weights, 1)
    wrong[data.prediction or "", "is blank, or neither a class nor one of its values"] = flagged < 0
    if data.weight and weights is not None:
        wrong[data.weight, "is not a weight above zero"] = ~(weights > 0)
    faults = table.all_faults + [
        Fault(*cause, frame[ROW].to_numpy()[rows]) for cause, rows in wrong.items() if rows.any()
    ]
    if faults:
        raise DataError(" ".join(map(str, faults)))

    evidence = count_cases(
        actual=actual,
        flagged=flagged,
        groups=group_frame(frame, config.groups, hide_rare=False),
        classes=config.classes,
        weights=weights,
        population=data.population,
    )
    result = judge(
        evidence, Policy(classes=config.classes, groups=config.groups, gate=config.gate), today=today
    )
    notes = [f"{ignored.sum():,} rows were left out, as `audit.ignore` asks."] * bool(ignored.any())
    return result.model_copy(update={"notes": (*notes, *result.notes)})
