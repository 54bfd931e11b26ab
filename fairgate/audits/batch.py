"""Read and validate a file of audits. `fairgate.audits.ingest` then stores it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
from great_expectations.expectations import Expectation
from numpy.typing import NDArray

from fairgate.audits.erasures import Erasures, left_out_note, without_rows
from fairgate.audits.randomness import check_batch_is_random, follow_up_sheet_refusal
from fairgate.audits.returned import ReturnedQuarantine, find_returned
from fairgate.config import Config
from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.core.progress import say
from fairgate.core.records import digest
from fairgate.expectations.suite import build_suite, columns_needed, own_expectations, suite_json
from fairgate.expectations.validate import validate
from fairgate.intake import prepare
from fairgate.intake.columns import Kind, Request, audit_request, group_kinds, person_kinds
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.overlap import copies_of_earlier_rows
from fairgate.intake.people import (
    named_like_a_person,
    refuse_unnamed_people,
    unnamed_person_warning,
    with_people,
)
from fairgate.intake.prepare import HASH, with_ids
from fairgate.intake.quarantine import (
    broken_keys,
    cells_as_sent,
    check_share_of_bad_rows,
    explode_possible_ids,
    group_faults,
    list_bad_rows,
    raw_chunks,
    read_returned,
    returned_chunks,
)
from fairgate.intake.read import (
    ID,
    PERIOD,
    PERSON,
    ROW,
    YEAR,
    Fault,
    ParsedTable,
    join_tables,
    merge_faults,
    read_chunks,
)
from fairgate.intake.results import BatchResult
from fairgate.intake.sources import file_name, refuse_if_changed, sha256_of
from fairgate.intake.spill import Spill
from fairgate.intake.weights import weight_faults
from fairgate.storage.data_events import BatchStored, Purged
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import State

_NAMED_COLUMNS = 12


class Batch:
    """A file of audits that is being ingested.

    Bad data raises no exception. It sets `result`, and the later stages then skip the batch. `kept` lists
    columns to store, if the file has them, although the current config does not name them.
    """

    def __init__(self, snapshot: Snapshot, source: str, *, replace: bool, kept: Mapping[str, Kind]) -> None:
        self.snapshot = snapshot
        self.config = snapshot.config
        self.source = source
        self.name = file_name(source)
        self.replace = replace
        self.own_expectations = own_expectations(snapshot.workspace.root)
        self._kept = person_kinds(self.config) | dict(kept)
        self.returned: ReturnedQuarantine | None = None
        """Set if the file is a corrected quarantine file."""
        self._read_as(self.config.source_of(self.name))

        self.result: BatchResult | None = None
        self.file_hash = ""
        self.table = ParsedTable(pd.DataFrame())
        """The key columns of every row that was read."""
        self.rows = self._cells = LazyFrame.of(pd.DataFrame())
        """After validation, the valid rows as they will be stored. Their features stay on disk."""
        self._spill = Spill(snapshot.workspace.scratch_file())
        self.faults: list[Fault] = []
        self.erased = 0
        """How many rows were left out because a purge covers them."""
        self.reaches_past_age_limit = False
        self.notes: list[str] = []
        self.suite = ""
        self.expectations_met = 0

    def read(self) -> None:
        """Read the file, unless it is stored already and reading it again could give nothing new."""
        say(f"Validating {self.name}")
        with self.refusing_bad_data():
            with refuse_if_changed(self.source):
                self.file_hash = sha256_of(self.source)
                self.returned = find_returned(self.snapshot, self.source)
                if self.returned:
                    self._read_as(self.returned.sender)
                else:
                    self._check_sender()
                if earlier := self._stored_unchanged():
                    self.result = self.duplicate(earlier)
                    return
                self._read_rows()
                self._ask_for_person()
            self.notes += self.table.notes
            self._note_columns()

    def validate(self) -> None:
        """Run the suite, set bad rows aside, and refuse the file if there are too many."""
        if self.result:
            return
        with self.refusing_bad_data():
            rows = self._identified_rows()
            if self.erased == self.rows_read:
                self.result = self.duplicate(None)
                return
            self._run_suite(rows)
            columns = {*self.stored_columns, *(name for name in rows if name.startswith("@"))}
            rows = self.valid(rows).select(columns)
            self.rows = rows.assign(rows.load([YEAR]).astype(np.int64))
            self._check_groups()
            earlier = self.earlier(self.snapshot.state)
            self.notes += check_batch_is_random(
                self.snapshot, self.rows, source=self.sender, rereads=earlier.batch if earlier else None
            )

    def close(self) -> None:
        """Erase the scratch file, and free the rows."""
        self._spill.close()
        self.table = ParsedTable(pd.DataFrame())
        self.rows = self._cells = LazyFrame.of(pd.DataFrame())

    @contextmanager
    def refusing_bad_data(self) -> Iterator[None]:
        """Turn a `DataError` in the block into a refusal of the batch."""
        try:
            yield
        except DataError as error:
            self.result = self.describe("refused", str(error))

    @property
    def reading(self) -> Reading:
        return self.returned.reading if self.returned else self.config.reading(self.sender)

    @property
    def stored_columns(self) -> list[str]:
        return [*self.configured_columns, *(name for name in self._kept if name not in self.table.absent)]

    @property
    def settings_hash(self) -> str:
        settings = self.config.model_dump(mode="json", include={"data", "sources", "classes", "groups"})
        inputs = [settings, dict(self.request.kinds), suite_json("own", self.own_expectations)]
        readmitted_at = self.snapshot.state.readmitted_at
        return digest([*inputs, readmitted_at] if readmitted_at else inputs)

    @property
    def rows_read(self) -> int:
        return len(self.table.frame) + len(self.table.broken) + self.erased

    @property
    def bad_rows(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate([np.empty(0, np.int64), *(fault.rows for fault in self.faults)]))

    def valid(self, rows: LazyFrame) -> LazyFrame:
        """Return the rows that have no fault."""
        return rows.take(~rows[ROW].isin(self.bad_rows)) if self.faults else rows

    def bad_cells(self) -> pd.DataFrame:
        """Return the bad rows as they were sent. This reads the file again, since few files need it."""
        chunks = returned_chunks if self.returned else raw_chunks
        cells = cells_as_sent(chunks(self.source, self.request, self.reading), self.bad_rows, self.table)
        if sha256_of(self.source) != self.file_hash:
            raise DataError("It changed while it was being read. Send it again once it is complete.")
        return cells

    def broken_keys(self) -> pd.DataFrame:
        return broken_keys(self.table, self.config, self.reading)

    def leave_out(self, erasures: Erasures) -> None:
        """Drop the rows that a purge covers, and their faults, so that they are not quarantined either."""
        frame = self.table.frame
        broken = explode_possible_ids(self.broken_keys(), id_parts=len(self.config.data.id))
        self.reaches_past_age_limit |= erasures.any_past_age_limit(frame)
        erased_broken = set(broken.index[erasures.covers(broken.reset_index(drop=True))])
        erased = np.array([*frame[ROW][erasures.covers(frame)], *erased_broken], dtype=np.int64)
        if not len(erased):
            return
        self.table.broken = [each for each in self.table.broken if each.row not in erased_broken]
        self.erased += len(erased)
        self.table.frame = frame[~frame[ROW].isin(erased)]
        if len(self.rows):
            self.rows = self.rows.take(~self.rows[ROW].isin(erased))
        self.faults = without_rows(self.faults, erased)

    def check_share_of_bad_rows(self) -> None:
        bad = len(self.bad_rows)
        nothing_left = bad == self.rows_read - self.erased
        check_share_of_bad_rows(bad, bad if nothing_left else self.rows_read, self.config.data)

    def earlier(self, state: State) -> BatchStored | None:
        """Return the active batch that was read from a file with the same hash, if any."""
        batches = (state.batches[number] for number in state.active)
        return next((batch for batch in batches if batch.file_hash == self.file_hash), None)

    def describe(self, status: str, *problems: str) -> BatchResult:
        """Return the result so far, listing each fault as a problem."""
        return BatchResult.model_validate(
            {
                "file": self.name,
                "source": self.sender,
                "status": status,
                "rows_read": self.rows_read,
                "problems": [*problems, *map(str, merge_faults(self.faults))],
                "faults": list_bad_rows(self.faults),
                "erased": self.erased,
                "notes": [*self.notes, left_out_note(self.erased, self.name)] if self.erased else self.notes,
                "expectations_met": self.expectations_met,
            }
        )

    def duplicate(self, earlier: BatchStored | None) -> BatchResult:
        """Return the result for a file that has nothing new."""
        nothing_new = {
            "batch": earlier.batch if earlier else None,
            "rows_read": 0,
            "problems": (),
            "faults": (),
        }
        return self.describe("duplicate").model_copy(update=nothing_new)

    def _read_as(self, sender: str | None) -> None:
        self.sender = sender
        extra = columns_needed(self.own_expectations, self.config) | self._kept
        self.request = audit_request(self.config, source=sender, extra=extra)
        self.configured_columns = list(audit_request(self.config, source=sender).kinds)

    def _parts(self) -> Iterable[ParsedTable]:
        if self.returned:
            return [read_returned(self.source, self.request, self.reading)]
        return read_chunks(self.source, self.request, self.reading)

    def _read_rows(self) -> None:
        try:
            self.table, self._cells = _read_to_spill(
                self._parts(), self._spill, self.request, self.config.data.id, self.config.person
            )
        except DataError:
            if cause := follow_up_sheet_refusal(self.snapshot, self.source, self.sender):
                raise DataError(cause) from None
            raise

    def _ask_for_person(self) -> None:
        data = self.config.data
        if self.config.person or self.returned:
            return
        columns = named_like_a_person([*self.table.ignored, *data.id], but=data.not_person)
        refuse_unnamed_people(
            [name for name in columns if (name,) != data.id],
            self.request,
            lambda request: (part.frame for part in read_chunks(self.source, request, self.reading)),
            "data",
        )

    def _check_sender(self) -> None:
        sources = self.config.sources
        if self.sender is None and any(source.repeats for source in sources.values()):
            patterns = "; ".join(f"{name}: {', '.join(each.files)}" for name, each in sources.items())
            raise DataError(
                f"Its name fits no source ({patterns}). One source repeats another's audits, so its rows "
                "could count twice. Rename it, or add a pattern under `sources`."
            )

    def _stored_unchanged(self) -> BatchStored | None:
        state = self.snapshot.state
        earlier = self.earlier(state)
        if earlier is None:
            return None
        if _purged_and_forgotten(state, earlier):
            self.notes.append("Rows of this file were purged, so it is not read again.")
            return earlier
        now_replaces = self.replace and not earlier.replace
        return earlier if earlier.settings_hash == self.settings_hash and not now_replaces else None

    def _note_columns(self) -> None:
        if ignored := self.table.ignored:
            named = ", ".join(ignored[:_NAMED_COLUMNS])
            if len(ignored) > _NAMED_COLUMNS:
                named += f" and {len(ignored) - _NAMED_COLUMNS:,} more"
            self.notes.append(f"Columns that the config does not use were ignored: {named}.")
        if not self.config.person:
            unnamed = named_like_a_person(ignored, but=self.config.data.not_person)
            self.notes += map(unnamed_person_warning, unnamed[:1])
        elif lacking := [name for name in self.config.person if name in self.table.absent]:
            self.notes.append(f"It lacks '{lacking[0]}', so its rows cannot be found by their person.")
        if absent := [name for name in self.table.absent if name in self.configured_columns]:
            self.notes.append(f"Optional columns are absent, and stored as blank: {', '.join(absent)}.")

    def _identified_rows(self) -> LazyFrame:
        """Return the rows with their hashes, after the checks that the suite cannot express."""
        config = self.config
        self.faults = [*self.table.all_faults]
        self.leave_out(Erasures(self.snapshot))
        rows = self._cells.assign(self._cells.load(_columns_to_hold(config)))
        rows = self.valid(rows.take(rows[ROW].isin(self.table.frame[ROW])) if self.erased else rows)
        rows = rows.assign(prepare.respell(rows.held, config))
        rows = rows.assign(pd.DataFrame({HASH: prepare.row_hashes(rows, self.configured_columns)}))
        self.faults += prepare.tolerance_year_faults(rows.held, config)
        self.faults += prepare.amount_faults(rows.held, config)
        if self.returned:
            self.faults += self.returned.weight_faults(self.snapshot, rows.held)
        else:
            self.faults += weight_faults(rows.held, config.data.weight)
        if config.data.id and (copies := copies_of_earlier_rows(rows, self.configured_columns)).any():
            self.faults.append(
                Fault(None, "is a copy of an earlier row: remove it", rows[ROW][copies].to_numpy())
            )
        return self.valid(rows)

    def _run_suite(self, rows: LazyFrame) -> None:
        built = build_suite(self.config, self.request, rows=len(rows))
        absent = [name for name in self.table.absent if name not in self.configured_columns]
        validation = validate(rows.select({*rows} - {*absent}), built, self.own_expectations)
        self.faults += validation.faults + self._further_faults(built, absent)
        self.notes += validation.warnings
        self.expectations_met = validation.met
        self.suite = suite_json(self.config.name, built + self.own_expectations)
        self.check_share_of_bad_rows()
        if self.returned and self.rows_read <= self.returned.quarantined:
            # Column-level expectations were already checked on the file that these rows came from.
            self.notes += validation.refusals
        elif validation.refusals:
            raise DataError(" ".join(validation.refusals))

    def _further_faults(self, built: list[Expectation], absent: list[str]) -> list[Fault]:
        """Validate the rows that were set aside before the suite ran, so that all their faults are reported
        at once.
        """
        known = [fault for fault in self.faults if fault.column and len(fault.rows)]
        if not known:
            return []
        rows = self._cells.take(self._cells[ROW].isin(np.concatenate([fault.rows for fault in known])))
        rows = rows.assign(rows.load(_columns_to_hold(self.config)))
        rows = rows.assign(prepare.respell(rows.held, self.config))
        # Uniqueness of ids cannot be tested on a subset of the rows.
        of_rows = [each for each in built if "each_row" in (each.meta or {}) and hasattr(each, "column")]
        own = [each for each in self.own_expectations if getattr(each, "mostly", None) == 1]
        found = validate(rows.select({*rows} - {*absent}), of_rows, own).faults
        found += prepare.amount_faults(rows.held, self.config)
        further = []
        for fault in found:
            # A cell that could not be read is blank by now. Do not report it twice.
            columns = (fault.column or "").split(", ")
            listed = [row for each in known if each.column in columns for row in each.rows]
            further.append(Fault(fault.column, fault.reason, np.setdiff1d(fault.rows, listed)))
        return [fault for fault in further if len(fault.rows)]

    def _check_groups(self) -> None:
        if faults := group_faults(self.rows.held, self.config.groups):
            self.faults += faults
            raise DataError(
                "The config does not cover a group's code, and leaving those rows out could hide a group."
            )
        prepare.group_frame(self.rows.held, self.config.groups)  # This raises if there are too many groups.


def _columns_to_hold(config: Config) -> list[str | None]:
    """Return the few columns, besides the keys, that whole-file checks need in memory."""
    data = config.data
    selection = data.selection.column if data.selection else None
    return [data.outcome, data.weight, data.amount, selection, *group_kinds(config.groups)]


def _purged_and_forgotten(state: State, batch: BatchStored) -> bool:
    """Return whether rows of the batch were erased by a format 1 purge, which remembered no ids."""
    purges = (entry.event for entry in state.entries if isinstance(entry.event, Purged))
    return any(
        each.ids_asked and not each.remembered and batch.stored.key in each.replaced for each in purges
    )


_KEYS = (ROW, YEAR, PERIOD, ID, PERSON)


def _read_to_spill(
    parts: Iterable[ParsedTable],
    spill: Spill,
    request: Request,
    id_columns: Sequence[str],
    person: Sequence[str] = (),
) -> tuple[ParsedTable, LazyFrame]:
    """Write a file's parts to the spill.

    Return a table with only the key columns and the faults, and a `LazyFrame` of all the cells.
    """
    tables = []

    def frames() -> Iterator[pd.DataFrame]:
        for part in parts:
            keys = with_ids(part.frame, id_columns)
            if set(person).isdisjoint(part.absent):
                keys = with_people(keys, person)
            keys = keys[[name for name in _KEYS if name in keys]].copy()
            faults = [replace(fault, values=()) for fault in part.faults]
            tables.append(replace(part, frame=keys, faults=faults))
            yield part.frame
            del part  # Otherwise two parts are in memory while the next is read.

    cells = LazyFrame.over(spill.put_all(frames()))
    table = join_tables(tables, request)
    return table, cells.assign(table.frame)
