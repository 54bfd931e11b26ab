"""Audit a process from its stages alone, given a row for each case or a table of counts."""

import numpy as np
import pandas as pd

from fairgate.config.audit import ProcessConfig
from fairgate.config.groups import UNKNOWN, Attribute
from fairgate.core.errors import ConfigError, DataError, did_you_mean
from fairgate.evaluation.flag_column import FALSE, TRUE
from fairgate.evaluation.outside.rows import (
    TableSource,
    prefix_errors,
    raise_faults,
    read_columns,
    source_name,
)
from fairgate.fairness.design_effects import recurring_people
from fairgate.fairness.stages import GroupedCases
from fairgate.gate.audit_results import ProcessAssessment
from fairgate.gate.stages import AttributeCases, Stage, check_stages, stage_findings
from fairgate.intake.codes import is_among
from fairgate.intake.columns import Kind, Request, group_kinds
from fairgate.intake.people import named_like_a_person, people_of, refuse_unnamed_people, with_people
from fairgate.intake.prepare import group_frame
from fairgate.intake.read import ROW, Fault, ParsedTable

_NOT_TRUE_OR_FALSE = "is not true or false: give one of those, yes or no, or 1 or 0"
_NOT_A_COUNT = "is not a whole number of people, from 0 up: give one, or leave the row out"


def assess_process(cases: TableSource, config: ProcessConfig) -> ProcessAssessment:
    """Compare the groups at each of the config's stages."""
    data = config.audit
    with prefix_errors(f"{source_name(cases, 'The table')} cannot be audited."):
        table = _read(cases, config)
        frame = table.frame[table.frame[data.count] > 0] if data.count else table.frame
        if frame.empty:
            raise DataError("It has no people to test.")
        groups = group_frame(frame, config.groups, hide_rare=False)
    counts = frame[data.count].to_numpy(float) if data.count else None
    people = recurring_people(people_of(with_people(frame, data.person)))
    attributes = []
    for name, attribute in config.groups.items():
        labels, codes = list(groups[name].cat.categories), groups[name].cat.codes.to_numpy().astype(np.intp)
        reference = _reference(name, attribute, pd.Series(np.bincount(codes, counts), labels))
        grouped = GroupedCases(codes, len(labels), counts=counts, people=people)
        attributes.append(AttributeCases(name, labels, labels.index(reference), grouped))
    reached = [is_among(frame[name], TRUE) for name in data.stages]
    stages = list(map(Stage, data.stages, reached, [None, *reached[:-1]]))
    checks = check_stages(stages, attributes, config.rule)
    findings = stage_findings(checks)
    return ProcessAssessment(
        verdict="review" if findings else "pass",
        cases=len(frame) if counts is None else round(counts.sum()),
        stages=data.stages,
        limits=config.rule.limits,
        checks=tuple(checks),
        findings=tuple(findings),
        notes=(*table.notes, *_notes(frame, config, stages)),
    )


def _read(cases: TableSource, config: ProcessConfig) -> ParsedTable:
    data = config.audit
    kinds: dict[str, Kind] = dict.fromkeys(data.person, "id")
    kinds |= dict.fromkeys(data.stages, "code")
    if data.count:
        kinds[data.count] = "number"
    request = Request(kinds | group_kinds(config.groups))
    table = read_columns(cases, request, data)
    frame, faults = table.frame, table.all_faults
    rows = frame[ROW].to_numpy()
    for name in data.stages:
        is_clear = is_among(frame[name], (*TRUE, *FALSE)) | frame[name].isna()
        faults.append(Fault(name, _NOT_TRUE_OR_FALSE, rows[~is_clear]))
    if data.count:
        is_count = (frame[data.count] >= 0) & (frame[data.count] % 1 == 0)
        faults.append(Fault(data.count, _NOT_A_COUNT, rows[~is_count]))
    raise_faults(faults)
    if not (data.person or data.count):
        columns = named_like_a_person(table.ignored, but=data.not_person)
        refuse_unnamed_people(
            columns, request, lambda wider: [read_columns(cases, wider, data).frame], "audit"
        )
    return table


def _reference(name: str, attribute: Attribute, sizes: pd.Series) -> str:
    """Return the config's reference group, or else the largest."""
    known = sizes.drop(UNKNOWN, errors="ignore")
    if len(sizes) < 2 or known.empty:
        raise ConfigError(f"groups.{name} has only one group in this file, so nothing can be compared.")
    if attribute.reference and attribute.reference not in known:
        found = list(known.index)
        raise ConfigError(
            f"No case is in '{attribute.reference}', the reference of groups.{name}."
            f"{did_you_mean(attribute.reference, found)} The groups found are: {', '.join(found)}."
        )
    return attribute.reference or str(known.idxmax())


def _notes(frame: pd.DataFrame, config: ProcessConfig, stages: list[Stage]) -> list[str]:
    notes = []
    for before, stage in zip([None, *config.audit.stages], stages, strict=False):
        if blanks := frame[stage.name].isna().sum():
            notes.append(f"{blanks:,} rows have a blank in '{stage.name}', which counts as false.")
        if stage.among is not None and (stage.reached & ~stage.among).any():
            notes.append(
                f"Some cases reach '{stage.name}' without '{before}'. They count in the ratio so far, and "
                "not in that step's own."
            )
    return notes
