"""Read a file of unaudited cases, for `score`, `monitor`, `sample` and `--caseload`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.erasures import Erasures, left_out_note, without_rows
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.intake.codes import matches
from fairgate.intake.columns import Kind, Request
from fairgate.intake.people import with_people
from fairgate.intake.prepare import with_ids
from fairgate.intake.quarantine import check_share_of_bad_rows
from fairgate.intake.raw import BrokenRow
from fairgate.intake.read import ID, ROW, Fault, ParsedTable, join_faults, read_chunks
from fairgate.intake.sources import file_name
from fairgate.intake.weights import missing_weight_faults, weight_faults

Result = TypeVar("Result")

BLANK_ID = "has a blank id: give it one"
_ERASED = "has an id that was erased, or is past the age limit"


@contextmanager
def errors_naming_file(name: str, outcome: str = "cannot be used") -> Iterator[None]:
    """Prefix the file's name to any `DataError` raised in the block."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name} {outcome}. {error}") from None


class CaseReader:
    """Reads a file of cases in parts. Its counts and notes are complete after the last part."""

    def __init__(
        self,
        source: str,
        config: Config,
        request: Request,
        erasures: Erasures,
        person: Sequence[str] = (),
        *,
        path: str | None = None,
    ) -> None:
        """`person` overrides the config's person columns. `path` is a copy to read in place of the source."""
        self.source = path or source
        self.name = file_name(source)
        self.config = config
        self.reading = config.reading(config.source_of(self.name))
        # Every file is read with its people, so that an erased one is left out and a purge can find the rest.
        self._person = person or config.person
        self._only_people = [name for name in self._person if name not in request.names]
        kinds: dict[str, Kind] = dict.fromkeys(self._only_people, "id")
        self._request = replace(
            request, kinds={**request.kinds, **kinds}, optional=request.optional | set(kinds)
        )
        self._erasures = erasures
        self.absent: tuple[str, ...] = ()
        self.ignored: tuple[str, ...] = ()
        self.rows = self.erased = self.bad = self.usable = 0
        self.notes: list[str] = []
        self._faults: list[Fault] = []

    @property
    def has_ids(self) -> bool:
        return bool(self.config.data.id) and set(self.config.data.id).isdisjoint(self.absent)

    def tables(self) -> Iterator[ParsedTable]:
        """Yield the parts with their ID and PERSON columns, without counting or checking the rows."""
        for table in read_chunks(self.source, self._request, self.reading):
            self.absent = tuple(name for name in table.absent if name not in self._only_people)
            self.ignored = table.ignored
            frame = with_ids(table.frame, self.config.data.id if self.has_ids else ())
            has_people = set(self._person).isdisjoint(table.absent)
            yield replace(table, frame=with_people(frame, self._person if has_people else ()))
            del table, frame  # Otherwise two parts are in memory while the next is read.

    def parts(self) -> Iterator[tuple[ParsedTable, NDArray[np.bool_]]]:
        """Yield each part with a mask of its usable rows: those that the model serves and that have no fault.

        A row that a purge covers is moved to the part's broken rows, keeping only its number.
        """
        self.rows = self.erased = self.usable = 0
        self.notes, self._faults = [], []
        for table in self.tables():
            self.rows += len(table.frame) + len(table.broken)
            self.notes += table.notes
            is_erased = self._erasures.covers(table.frame)
            erased = table.frame[ROW].to_numpy()[is_erased]
            if len(erased):
                table.frame = table.frame[~is_erased].reset_index(drop=True)
                table.faults = without_rows(table.faults, erased)
            serves = {name: codes for name, codes in self.config.serves.items() if name not in self.absent}
            usable = matches(table.frame, serves) & ~_has_fault(table.frame, table.faults)
            faults = self.id_faults(table.frame, usable)
            usable &= ~_has_fault(table.frame, faults)
            table.faults = [*table.faults, *faults]
            self._faults += [replace(fault, values=()) for fault in table.all_faults]
            self.erased += len(erased)
            self.usable += int(usable.sum())
            table.broken = [*table.broken, *(BrokenRow(row, _ERASED, "") for row in erased)]
            yield table, usable
            del table

    def id_faults(self, frame: pd.DataFrame, usable: NDArray[np.bool_]) -> list[Fault]:
        """Find the rows without an id, if the job needs one."""
        if ID not in frame or self._request.optional & set(self.config.data.id):
            return []
        blank = frame[ROW].to_numpy()[usable & frame[ID].isna().to_numpy()]
        return [Fault(None, BLANK_ID, blank)] if len(blank) else []

    def check_rows(self) -> None:
        """Raise if a purge covers the whole file, or too many of its rows are bad."""
        if self.erased == self.rows:
            raise DataError("A purge covers every case in it. Give a newer file.")
        faults = join_faults(self._faults, self._request)
        self.bad = len(np.unique(_rows_of(faults)))
        check_share_of_bad_rows(self.bad, self.rows, self.config.data, faults)

    def read_cases(self, take: Callable[[Iterator[pd.DataFrame]], Result]) -> Result:
        """Pass the usable cases to `take` in parts, each with an ID, and return its result.

        Weights can only be checked on the whole file. If some are unusable, `take` is called a second time.
        """
        column, weights = self.config.data.weight, list[pd.DataFrame]()
        result = take(self._cases(weights, np.empty(0, np.int64), has_weights=True))
        all_weights = pd.concat(weights, ignore_index=True)
        faults = weight_faults(all_weights, column) + missing_weight_faults(all_weights, column)
        bad_weight_rows = _rows_of(faults)
        given = (
            all_weights[column][~all_weights[ROW].isin(bad_weight_rows)] > 0
            if column in all_weights
            else pd.Series([True])
        )
        if len(bad_weight_rows) or (given.any() and not given.all()):
            result = take(self._cases([], bad_weight_rows, has_weights=bool(given.all())))
        self._faults += faults
        self.check_rows()
        if not self.usable:
            raise DataError("It holds no case that the model serves. Check `serves`.")
        self.notes = [f"{self.name}: {note}" for note in self.notes]
        if given.any() and not given.all():
            self.notes.append(f"Most cases of {self.name} have no '{column}', so each counts once.")
        if self.bad:
            self.notes.insert(0, f"{self.bad:,} rows of {self.name} could not be read, and were left out.")
        if self.erased:
            self.notes.append(left_out_note(self.erased, self.name))
        return result

    def _cases(
        self, weights: list[pd.DataFrame], bad_weight_rows: NDArray[np.int64], *, has_weights: bool
    ) -> Iterator[pd.DataFrame]:
        """Yield the usable cases. A column that the file lacks is dropped, unless a feature needs it."""
        column = self.config.data.weight
        for table, usable in self.parts():
            kept = usable & ~np.isin(table.frame[ROW], bad_weight_rows)
            lacking = [name for name in self.absent if name not in self.config.features.columns]
            dropped = [*lacking, *self._only_people, *([] if has_weights else [column])]
            frame = (table.frame if kept.all() else table.frame[kept]).drop(columns=dropped, errors="ignore")
            weights.append(frame[[name for name in (ROW, column) if name in frame]].copy())
            if not self.has_ids:
                # Scoring will break ties by id. Any distinct text gives tie-breaks with the same shares.
                frame = pd.concat([frame, (f"{ROW} " + frame[ROW].astype("str")).rename(ID)], axis=1)
            yield frame.reset_index(drop=True)
            del table, frame


def _rows_of(faults: Sequence[Fault]) -> NDArray[np.int64]:
    return np.concatenate([np.empty(0, np.int64), *(fault.rows for fault in faults)])


def _has_fault(frame: pd.DataFrame, faults: Sequence[Fault]) -> NDArray[np.bool_]:
    return np.isin(frame[ROW], _rows_of(faults))
