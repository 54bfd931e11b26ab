"""Unaudited cases: a caseload to set the cut-offs on, or a period to monitor."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.erasures import Erasures, left_out_note
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.config.features import Features
from fairgate.core.errors import ConfigError, DataError
from fairgate.intake.codes import matches
from fairgate.intake.header import Kind, Request
from fairgate.intake.people import with_people
from fairgate.intake.pinned import private_copy
from fairgate.intake.prepare import group_frame, with_ids
from fairgate.intake.read import (
    ID,
    PERIOD,
    PERSON,
    ROW,
    YEAR,
    Fault,
    Table,
    concat_frames,
    join_faults,
    merge_faults,
    read_chunks,
)
from fairgate.intake.requests import case_request, feature_kinds, group_kinds, weight_kinds
from fairgate.intake.sources import file_name
from fairgate.intake.weights import (
    as_evidence,
    case_count,
    missing_weight_faults,
    standing_for,
    weight_faults,
    weights_or_ones,
)

_DAYS_A_MONTH = 30.44
_CAUSES = 3
_SERVED = "@served"
_ERASED = "@erased"


@dataclass(frozen=True, repr=False)
class Unaudited:
    name: str
    sha256: str
    frame: pd.DataFrame
    """Served cases that could be read, without the columns that the file lacks."""
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def cases(self) -> int:
        """How many cases the rows stand for."""
        return case_count(self.frame)

    @property
    def effective_cases(self) -> int:
        """How many cases they count for as evidence."""
        return round(float(as_evidence(self.frame).sum()))


def read_caseload(
    source: str,
    config: Config,
    erasures: Erasures,
    *,
    needed: Features | None = None,
    wanted: Collection[Features] = (),
) -> Unaudited:
    """Read a caseload with its features, and with its ids, groups and weights where it has them.

    `needed` takes the place of the config's features. Those `wanted` by other models are read if present.
    """
    config = config.model_copy(update={"features": needed or config.features})
    extra = {name: kind for features in wanted for name, kind in feature_kinds(features).items()}
    extra |= group_kinds(config.groups) | weight_kinds(config.data)
    request = case_request(config.data, config.serves, config.features, extra=extra, lenient=config.data.id)
    return read_unaudited(source, config, request, erasures)


def read_unaudited(source: str, config: Config, request: Request, erasures: Erasures) -> Unaudited:
    """Read a file once, and hash the very bytes that were read. Rows that a purge covers are left out."""
    name = file_name(source)
    reader = UnauditedReader(name, config, request, erasures)
    with refusing(name):
        with private_copy(source) as copy:
            frame = concat_frames(list(reader.parts(copy.path)))
        left_out = reader.finish()
    if len(left_out.slips):
        frame = frame[~frame[ROW].isin(left_out.slips)].reset_index(drop=True)
    return _weighed(Unaudited(name, copy.sha256, frame, reader.absent, left_out.notes), config)


def _weighed(file: Unaudited, config: Config) -> Unaudited:
    """A file in which every case has a weight is a sample. Any other holds all the cases."""
    column = config.data.weight
    if column is None or column not in file.frame:
        return file
    weights, frame = weights_or_ones(file.frame, column), file.frame.drop(columns=column)
    # A source's constant puts its audits on the scale of other sources, and says nothing of its caseload.
    is_constant = column in config.reading(config.source_of(file.name)).constants and np.ptp(weights) == 0
    if is_constant or (weights == 1).all():
        return replace(file, frame=frame)
    # Weights may be shares, but the rows never stand for fewer cases than they are.
    sample = replace(file, frame=standing_for(frame, weights / min(weights.mean(), 1)))
    note = (
        f"By the column '{column}', the {len(weights):,} rows of {file.name} are a sample, and stand for "
        f"{sample.cases:,} cases. As evidence they count for {sample.effective_cases:,}."
    )
    return replace(sample, notes=(*file.notes, note))


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Name the file in any error about its data."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name} cannot be used. {error}") from None


@dataclass(frozen=True, repr=False)
class LeftOut:
    slips: NDArray[np.int64]
    """Rows that the caller must still drop, as only the whole file shows their weights to be wrong."""
    notes: tuple[str, ...]


class UnauditedReader:
    """One pass over a file: take all its `parts`, and then call `finish`.

    A column that the file lacks is left out, unless it is among `blanks` or the config's features.
    """

    def __init__(
        self, name: str, config: Config, request: Request, erasures: Erasures, blanks: Collection[str] = ()
    ) -> None:
        self._name = name
        self._config = config
        # Every file is read with its people, so that an erased one is left out and a purge can find the rest.
        self._only_people = [name for name in config.person if name not in request.names]
        kinds: dict[str, Kind] = dict.fromkeys(self._only_people, "id")
        self._request = replace(
            request, kinds={**request.kinds, **kinds}, optional=request.optional | set(kinds)
        )
        self._erasures = erasures
        self._blanks = {*blanks, *config.features.columns}
        self.absent: tuple[str, ...] = ()
        self._broken: list[Fault] = []
        self._faults: list[Fault] = []
        self._bad_rows: list[NDArray[np.int64]] = []
        self._broken_count = 0
        self._rows: list[pd.DataFrame] = []
        """Each row's number and weight, and whether it is served and erased."""
        self._notes: list[str] = []

    @property
    def has_ids(self) -> bool:
        return set(self._config.data.id).isdisjoint(self.absent)

    def parts(self, source: str) -> Iterator[pd.DataFrame]:
        """The served cases that could be read and that no purge covers, each with an ID."""
        config = self._config
        for table in read_chunks(source, self._request, config.reading(config.source_of(self._name))):
            self.absent = tuple(name for name in table.absent if name not in self._only_people)
            self._notes += table.notes
            bad_rows = self._note_faults(table)
            frame = with_ids(table.frame, config.data.id if self.has_ids else ())
            if set(config.person).isdisjoint(table.absent):
                frame = with_people(frame, config.person)
            serves = {column: codes for column, codes in config.serves.items() if column not in self.absent}
            served = ~np.isin(frame[ROW], bad_rows) & matches(frame, serves)
            erased = served & self._erasures.covers(frame)
            weighed = frame[[column for column in (ROW, config.data.weight) if column in frame]]
            self._rows.append(weighed.assign(**{_SERVED: served, _ERASED: erased}).copy())
            yield self._as_cases(frame, served & ~erased)
            del table, frame, weighed  # Or else two parts are held while the next is read.

    def finish(self) -> LeftOut:
        """Judge the file as a whole, and raise if it cannot be used."""
        data = self._config.data
        rows = pd.concat(self._rows, ignore_index=True)
        self._rows.clear()
        served = rows[rows[_SERVED]]
        misweighed = weight_faults(rows, data.weight) + missing_weight_faults(served, data.weight)
        slips = np.concatenate([np.empty(0, np.int64), *(fault.rows for fault in misweighed)])
        bad_rows = np.unique(np.concatenate([*self._bad_rows, slips]))
        if len(bad_rows) > data.max_quarantine * (len(rows) + self._broken_count):
            causes = [*self._broken, *self._faults, *misweighed][:_CAUSES]
            raise DataError(f"{len(bad_rows):,} rows are bad. {' '.join(map(str, causes))}")
        served = served[~served[ROW].isin(slips)]
        erased = served[_ERASED]
        if erased.empty:
            raise DataError("It holds no case that the model serves. Check `serves`.")
        if erased.all():
            raise DataError("A purge covers every case in it. Give a newer file.")
        notes = [f"{self._name}: {note}" for note in self._notes]
        if data.weight and data.weight in served and 0 < (served[data.weight] > 0).sum() < len(served):
            notes.append(f"Most cases of {self._name} have no '{data.weight}', so each counts once.")
        if len(bad_rows):
            notes.insert(0, f"{len(bad_rows):,} rows of {self._name} could not be read, and were left out.")
        if erased.any():
            notes.append(left_out_note(int(erased.sum()), self._name))
        return LeftOut(slips, tuple(notes))

    def _note_faults(self, table: Table) -> NDArray[np.int64]:
        """Keep only the faults that a refusal would name, without their values. Returns the bad rows."""
        broken = replace(table, faults=[]).all_faults
        faults = [replace(fault, values=()) for fault in table.faults]
        self._broken = merge_faults([*self._broken, *broken])[:_CAUSES]
        self._faults = join_faults([*self._faults, *faults], self._request)[:_CAUSES]
        self._broken_count += len(table.broken)
        bad_rows = np.unique(
            np.concatenate([np.empty(0, np.int64), *(each.rows for each in broken + faults)])
        )
        self._bad_rows.append(bad_rows)
        return bad_rows

    def _as_cases(self, frame: pd.DataFrame, kept: NDArray[np.bool_]) -> pd.DataFrame:
        absent = [name for name in self.absent if name not in self._blanks]
        frame = frame.drop(columns=[*absent, *self._only_people], errors="ignore")
        if not kept.all():
            frame = frame[kept]
        if self.has_ids:
            return frame
        # Scoring will break ties by id. Any distinct text gives tie-breaks with the same shares.
        return pd.concat([frame, (f"{ROW} " + frame[ROW].astype("str")).rename(ID)], axis=1)


def check_group_codes(frame: pd.DataFrame, config: Config) -> None:
    """Refuse cases with a group code that the config does not cover."""
    group_frame(frame, {name: each for name, each in config.groups.items() if each.column in frame})


def months_covered(frame: pd.DataFrame) -> float | None:
    """How many months of cases these are, if their periods show it."""
    days = pd.Series(frame[PERIOD].dropna().unique()).sort_values()
    if days.empty:
        return 12 * frame[YEAR].nunique() or None
    if days.dt.to_period("M").is_unique:
        return len(days)
    # A stray date adds at most a week, and a span that is nearly whole months counts as that.
    gaps = days.diff().dropna().dt.days.clip(upper=7)
    months = float(gaps.sum() + gaps.median()) / _DAYS_A_MONTH
    whole = round(months)
    return whole if whole and abs(months - whole) < max(0.16, months / 50) else round(months, 2)


def assumed_repeats(caseload: pd.DataFrame) -> float:
    """Return how many cases each person is assumed to have in a caseload. It is 1 if the people are named.

    Otherwise the same people are taken to return each month. A weighted sample holds fewer of their cases.
    """
    if PERSON in caseload and caseload[PERSON].notna().mean() > 0.5:
        return 1
    months = max(months_covered(caseload) or 1, 1)
    return 1 + (months - 1) * min(len(caseload) / max(case_count(caseload), 1), 1)


def unnamed_people_note(name: str, repeats: float) -> str:
    return (
        f"No person is named in {name}, so the same people are assumed to return each month, and about "
        f"{repeats:.2g} of its cases count as one. Naming the person as `data.person` would narrow the "
        "intervals."
    )


def capacities(config: Config, caseload: Unaudited | None) -> dict[str, float]:
    """The share of cases to flag for each error class. `cases_per_month` needs a caseload to become one."""
    months = months_covered(caseload.frame) if caseload else None
    shares = {}
    for name, outcome in error_classes(config.classes).items():
        if outcome.capacity:
            shares[name] = outcome.capacity
        elif caseload and months and outcome.cases_per_month:
            shares[name] = outcome.cases_per_month * months / caseload.cases
        else:
            raise ConfigError(
                f"classes.{name} has `cases_per_month`, which needs `retrain --caseload FILE` with the "
                f"column '{config.data.period}'. Give one, or set `capacity` instead."
            )
    if sum(shares.values()) >= 1:
        raise ConfigError("`cases_per_month` adds up to the whole caseload or more. Lower it.")
    return shares
