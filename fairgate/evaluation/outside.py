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
from fairgate.gate.describe import check_references
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import judge
from fairgate.intake.codes import is_among
from fairgate.intake.header import Kind, Request
from fairgate.intake.prepare import class_positions, group_frame
from fairgate.intake.read import ROW, Fault, Table, read_frame, read_table
from fairgate.intake.requests import group_kinds
from fairgate.intake.sources import file_name, one_source
from fairgate.intake.weights import weight_faults

_UNKNOWN_OUTCOME = "is blank or an unknown outcome: list it under `classes` or `audit.ignore`"
_UNKNOWN_SAMPLE = "is blank: say how the case was chosen"
_UNKNOWN_PREDICTION = "is blank, or neither a class nor one of its values"
_PICK_WITHOUT_FLAG = "gives no error class for a case that the model chose"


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
    if isinstance(config, str | PathLike):
        settings = load_config(Path(config), AuditConfig)
    else:
        settings = parse_config(config, AuditConfig)
    subject = "The table"
    try:
        if isinstance(cases, pd.DataFrame):
            table = read_frame(cases, _request(settings), settings.audit)
        else:
            source = one_source(str(cases))
            subject = file_name(source)
            table = read_table(source, _request(settings), settings.audit)
        return _assess(table, settings, today or datetime.now(UTC).date())
    except DataError as error:
        raise DataError(f"{subject} cannot be audited. {error}") from None


def _request(config: AuditConfig) -> Request:
    data = config.audit
    kinds: dict[str, Kind] = {name: "code" for name in (data.outcome, data.prediction, data.sample) if name}
    if data.weight:
        kinds[data.weight] = "number"
    return Request(kinds | group_kinds(config.groups))


def _assess(table: Table, config: AuditConfig, today: date) -> Assessment:
    data = config.audit
    ignored = is_among(table.frame[data.outcome], data.ignore)
    if "" in data.ignore:
        ignored |= table.frame[data.outcome].isna().to_numpy()
    frame = table.frame[~ignored]
    if frame.empty:
        raise DataError("It has no rows to test.")
    evidence = _count(frame, config, table.all_faults)
    policy = Policy(classes=config.classes, groups=config.groups, gate=config.gate)
    check_references(evidence, policy, {})
    result = judge(evidence, policy, today=today)
    if not ignored.any():
        return result
    note = f"{ignored.sum():,} rows were left out, as `audit.ignore` asks."
    return result.model_copy(update={"notes": (note, *result.notes)})


def _count(frame: pd.DataFrame, config: AuditConfig, reading_faults: list[Fault]) -> Evidence:
    """Count the cases, or raise with every fault in them at once."""
    data = config.audit
    rows = frame[ROW].to_numpy()
    unflagged = list(config.classes).index(correct_class(config.classes))
    actual = class_positions(frame[data.outcome], config.classes)
    if data.prediction:
        flagged = class_positions(frame[data.prediction], config.classes, by_name=True)
    else:
        # There are then just two classes, and the model chose its cases for the other one.
        flagged = np.full(len(frame), 1 - unflagged)
    weights = frame[data.weight].to_numpy() if data.weight else None

    faults = [Fault(data.outcome, _UNKNOWN_OUTCOME, rows[actual < 0])]
    if data.sample:
        random = is_among(frame[data.sample], data.random)
        faults.append(Fault(data.sample, _UNKNOWN_SAMPLE, rows[frame[data.sample].isna().to_numpy()]))
        faults.append(Fault(data.prediction, _PICK_WITHOUT_FLAG, rows[~random & (flagged == unflagged)]))
        flagged = np.where(random, unflagged, flagged)
        # Picks are counted, not sampled, so only the random cases carry weights.
        weights = None if weights is None else np.where(random, weights, 1)
    faults.append(Fault(data.prediction, _UNKNOWN_PREDICTION, rows[flagged < 0]))
    if weights is not None:
        faults.append(Fault(data.weight, "is not a weight above zero", rows[~(weights > 0)]))
        faults += weight_faults(frame[random] if data.sample else frame, data.weight)
    found = reading_faults + [fault for fault in faults if len(fault.rows)]
    if found:
        raise DataError(" ".join(map(str, found)))

    return count_cases(
        actual=actual,
        flagged=flagged,
        groups=group_frame(frame, config.groups, hide_rare=False),
        classes=config.classes,
        weights=weights,
        population=data.population,
    )
