"""Read the audited cases, drop the rows that are excluded, and join the model's scores to the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.config.audit import AuditConfig
from fairgate.config.classes import error_classes
from fairgate.config.data import Reading
from fairgate.core.errors import ConfigError, DataError
from fairgate.evaluation.outside.settings import OWN_FLAG, AuditSettings
from fairgate.intake.codes import is_among, matches
from fairgate.intake.columns import Kind, Request, group_kinds
from fairgate.intake.ids import matching_keys, numbers_with_mixed_padding
from fairgate.intake.numbers import without_float32_error
from fairgate.intake.people import named_like_a_person, refuse_unnamed_people, with_people
from fairgate.intake.prepare import is_pending, is_random
from fairgate.intake.read import ROW, Fault, ParsedTable, join_ids, read_frame_as_sheet, read_table
from fairgate.intake.sources import file_name, one_source

TableSource = pd.DataFrame | str | PathLike[str]


@dataclass(frozen=True, repr=False)
class AuditRows:
    """The rows of an outside audit."""

    frame: pd.DataFrame
    faults: list[Fault]
    """The faults found in reading the file."""
    notes: list[str]
    """Notes on the rows that were left out."""


def source_name(rows: TableSource, otherwise: str) -> str:
    return otherwise if isinstance(rows, pd.DataFrame) else file_name(one_source(str(rows)))


@contextmanager
def prefix_errors(subject: str) -> Iterator[None]:
    """Add a prefix, such as a file's name, to any DataError raised in the block."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{subject} {error}") from None


def own_score_columns(config: AuditConfig) -> dict[str, list[str]]:
    """Return by class the score columns that `fairgate score` may write. The first present ranks cases."""
    data = config.audit
    is_own = data.prediction == OWN_FLAG and not (data.score or data.sample)
    names = error_classes(config.classes) if is_own else ()
    return {name: [f"expected_{name}", f"p_{name}"] for name in names}


def read_rows(cases: TableSource, scores: TableSource | None, settings: AuditSettings) -> AuditRows:
    """Read the cases to audit. The model's columns are in `cases`, or in `scores` under the same ids."""
    config = settings.config
    data = config.audit
    if scores is not None and not data.id:
        raise ConfigError(
            "A file of scores is joined to the cases by their id. Name its column as `audit.id`, "
            "or as `data.id` in a workspace."
        )
    wanted, model = _case_request(settings), _model_request(config)
    if scores is None:
        # Without a second file, the id only breaks ties.
        optional = wanted.optional | model.optional | set(data.id)
        wanted = replace(wanted, kinds={**wanted.kinds, **model.kinds}, optional=optional)
    table = read_columns(cases, wanted, data)
    _require_flags(table, settings)
    frame, notes = _filter_rows(table.frame, settings)
    notes += table.notes
    if data.person and set(data.person).isdisjoint(table.absent):
        frame = with_people(frame, data.person)
    elif data.person:
        notes.append("It lacks the person's column, so each row counts as a different person.")
    elif not data.sample:
        refuse_unnamed_people(
            named_like_a_person([*table.ignored, *data.id], but=data.not_person),
            wanted,
            lambda request: [_filter_rows(read_columns(cases, request, data).frame, settings)[0]],
            "data" if settings.workspace else "audit",
        )
    elif columns := named_like_a_person(table.ignored, but=data.not_person):
        notes.append(f"'{columns[0]}' seems to identify people, but each row counts as a different person.")
    if frame.empty:
        raise DataError(" ".join(["It has no rows to test.", *notes, *map(str, table.all_faults)]))
    if scores is not None:
        request = replace(model, kinds={**dict.fromkeys(data.id, "id"), **model.kinds})
        with prefix_errors(f"Its scores ({source_name(scores, 'the second table')}) cannot be used."):
            scored = read_columns(scores, request, data)
            _require_flags(scored, settings)
            raise_faults(scored.all_faults)
        frame = _join_scores(frame, scored.frame, data.id, list(model.kinds))
    numbers = [name for name, kind in model.kinds.items() if kind == "number"]
    frame = frame.assign(**{name: without_float32_error(frame[name].to_numpy(float)) for name in numbers})
    return AuditRows(frame, table.all_faults, notes)


def raise_faults(faults: list[Fault]) -> None:
    """Raise one DataError that lists every fault that has rows."""
    if found := [fault for fault in faults if len(fault.rows)]:
        raise DataError(" ".join(map(str, found)))


def read_columns(rows: TableSource, request: Request, reading: Reading) -> ParsedTable:
    if isinstance(rows, pd.DataFrame):
        return read_frame_as_sheet(rows, request, reading)
    return read_table(one_source(str(rows)), request, reading)


def _case_request(settings: AuditSettings) -> Request:
    config, workspace = settings.config, settings.workspace
    data = config.audit
    kinds: dict[str, Kind] = dict.fromkeys([*data.id, *data.person], "id")
    kinds |= dict.fromkeys(filter(None, [data.outcome, data.sample]), "code")
    kinds |= dict.fromkeys(filter(None, [data.weight, data.amount]), "number")
    if not workspace:
        return Request(kinds | group_kinds(config.groups))
    selection = workspace.data.selection
    kinds |= dict.fromkeys([*workspace.serves, *([selection.column] if selection else [])], "code")
    return Request(
        kinds | group_kinds(config.groups),
        optional=frozenset([data.amount] if data.amount and not workspace.data.tolerance else [])
        | set(data.person) - set(data.id),
        period=workspace.data.period if needs_years(workspace) else None,
        year_starts=workspace.data.year_starts,
    )


def needs_years(workspace: Config) -> bool:
    """Return whether an outcome or a group depends on the case's year."""
    return bool(workspace.data.tolerance) or any(each.values_from for each in workspace.groups.values())


def _model_request(config: AuditConfig) -> Request:
    data = config.audit
    own = [column for columns in own_score_columns(config).values() for column in columns]
    kinds: dict[str, Kind] = dict.fromkeys(filter(None, [data.score, *own]), "number")
    if data.prediction:
        kinds[data.prediction] = "code"
    # A missing column of flags gets a message of its own.
    return Request(kinds, optional=frozenset([*own, OWN_FLAG]) - {data.score})


def _require_flags(table: ParsedTable, settings: AuditSettings) -> None:
    if settings.config.audit.prediction == OWN_FLAG and OWN_FLAG in table.absent:
        raise DataError(
            f"It lacks the column '{OWN_FLAG}'. Name the model's column with --prediction or --score, "
            "or give the file that `fairgate score` wrote with --scores."
        )


def _filter_rows(frame: pd.DataFrame, settings: AuditSettings) -> tuple[pd.DataFrame, list[str]]:
    """Drop the rows that the settings exclude, with a note for each reason."""
    data, workspace = settings.config.audit, settings.workspace
    ignored = is_among(frame[data.outcome], data.ignore)
    if "" in data.ignore:
        ignored |= frame[data.outcome].isna().to_numpy()
    reasons: dict[str, NDArray[np.bool_]] = {"as `audit.ignore` asks": ignored}
    if workspace:
        reasons["as `serves` does not cover them"] = ~matches(frame, workspace.serves)
        reasons["as they were not chosen at random"] = ~is_random(frame, workspace)
        reasons["as their audits are pending"] = is_pending(frame, workspace)
    kept = np.ones(len(frame), dtype=bool)
    notes = []
    for reason, rows in reasons.items():
        if count := (rows & kept).sum():
            notes.append(f"{count:,} rows were left out, {reason}.")
        kept &= ~rows
    return frame[kept], notes


def _join_scores(
    cases: pd.DataFrame, scores: pd.DataFrame, id_: tuple[str, ...], columns: list[str]
) -> pd.DataFrame:
    """Add the model's columns to each case. Scores of other cases are ignored."""
    ids, scored_ids = join_ids(cases, id_), join_ids(scores, id_)
    twins = numbers_with_mixed_padding(ids) | numbers_with_mixed_padding(scored_ids)
    ids, scored_ids = matching_keys(ids, twins), matching_keys(scored_ids, twins)
    rows = cases[ROW].to_numpy()
    repeated = ids.duplicated(keep=False) | ids.isin(scored_ids[scored_ids.duplicated()])
    unscored = ids.isna() | ~ids.isin(scored_ids)
    raise_faults(
        [
            Fault(None, "has no id that the scores have: score every audited case", rows[unscored]),
            Fault(
                None,
                "has an id that one of the files repeats: audit a period at a time",
                rows[repeated & ~unscored],
            ),
        ]
    )
    matching = scores[columns].set_axis(scored_ids)[scored_ids.isin(ids).to_numpy()].loc[ids]
    return cases.assign(**{name: matching[name].array for name in columns})
