"""Read a file of findings, and keep the latest result of each case."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairgate.config import Config
from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError, UsageError
from fairgate.followup.matching import CASE, WHOLE_MONTH, match_cases
from fairgate.followup.results import FindingsResult
from fairgate.gate.follow_up import OUTCOME
from fairgate.intake.codes import as_codes
from fairgate.intake.dates import AmbiguousDatesError, to_dates
from fairgate.intake.header import Kind, Request
from fairgate.intake.pinned import private_copy
from fairgate.intake.prepare import (
    amount_faults,
    class_positions,
    is_pending,
    outcomes_of,
    with_ids,
)
from fairgate.intake.quarantine import without_apostrophe
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, name_rows, read_table
from fairgate.intake.sources import file_name
from fairgate.scoring.flags import AMOUNT, CODE, DAY, RUN
from fairgate.storage.events import Actor
from fairgate.storage.follow_up_events import FindingsStored
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction

_RESULT = [CODE, AMOUNT]


@dataclass(frozen=True, repr=False)
class FindingsFile:
    name: str
    sha256: str
    readings: Sequence[pd.DataFrame]
    """ROW, the CASE columns, WHOLE_MONTH, CODE and AMOUNT. CODE is blank where the case is pending.

    There are two tables if the file does not show whether its dates are day-first or month-first.
    """

    @property
    def rows(self) -> pd.DataFrame:
        return self.readings[0]

    def match(self, cases: pd.DataFrame, twins: Collection[str] = ()) -> pd.DataFrame:
        """Return the rows that are about one of these cases, as `match_cases` does."""
        try:
            return match_cases(self.readings, cases, twins)
        except DataError as error:
            raise DataError(f"{self.name} was not used. {error}") from None


@dataclass(frozen=True)
class Received:
    """What became of a file's rows."""

    matched: int
    """Rows whose case was found, pending or not."""
    unmatched_rows: tuple[int, ...]
    pending: int
    new: int
    corrected: int

    def as_result(self, file: str, *, sample: int | None, outstanding: int) -> FindingsResult:
        """The answer to a file, before anything is said of the model."""
        return FindingsResult(
            file=file,
            sample=sample,
            matched=self.matched,
            unmatched=len(self.unmatched_rows),
            unmatched_rows=self.unmatched_rows,
            pending=self.pending,
            new=self.new,
            corrected=self.corrected,
            outstanding=outstanding,
        )


def read_findings(source: str, config: Config) -> FindingsFile:
    """Read ids and outcomes, and periods and amounts where the file has them. One bad row refuses it."""
    data, name = config.data, file_name(source)
    if not data.id:
        raise UsageError("Findings are matched to cases by id, and the config has no `data.id`.")
    reading = config.reading(config.source_of(name))
    try:
        with private_copy(source) as copy:
            try:
                readings = [_read_rows(copy.path, config, reading)]
            except AmbiguousDatesError:
                # A spreadsheet rewrites the worklist's dates. The cases on record can show in which order.
                orders = (
                    reading.model_copy(update={"date_order": each}) for each in ("day-first", "month-first")
                )
                readings = [_read_rows(copy.path, config, each) for each in orders]
    except DataError as error:
        raise DataError(f"{name} was not used. {error}") from None
    return FindingsFile(name, copy.sha256, readings)


def _read_rows(path: str, config: Config, reading: Reading) -> pd.DataFrame:
    data = config.data
    kinds: dict[str, Kind] = {data.period: "code", data.outcome: "code"}
    kinds.update((name, "id") for name in data.id)
    if data.amount:
        kinds[data.amount] = "number"
    optional = frozenset([data.period, data.amount or data.period]) - set(data.id)
    table = read_table(path, Request(kinds, optional, data.period, data.year_starts), reading)
    frame = table.frame.assign(**{name: without_apostrophe(table.frame[name]) for name in data.id})
    frame = with_ids(frame, data.id)
    pending = is_pending(frame, config) | frame[data.outcome].isna().to_numpy()
    if faults := [*table.all_faults, *_outcome_faults(frame[~pending], config)]:
        raise DataError(" ".join(map(str, faults[:5])))
    periods = pd.Categorical(as_codes(frame[data.period]))
    results = {
        WHOLE_MONTH: pd.Series(to_dates(periods, table.date_order, reading.missing).whole_month),
        CODE: frame[data.outcome].astype("str").mask(pending),
        AMOUNT: frame[data.amount] if data.amount else pd.Series(np.nan, frame.index),
    }
    return frame[[ROW, *CASE]].assign(**results)


def _outcome_faults(finished: pd.DataFrame, config: Config) -> list[Fault]:
    rows = finished[ROW].to_numpy()
    unlisted = class_positions(finished[config.data.outcome], config.classes) < 0
    faults = [
        Fault(None, "has an outcome but no id: give it one", rows[finished[ID].isna()]),
        Fault(
            config.data.outcome,
            "is under neither `classes` nor `data.pending`: correct it, or list it there",
            rows[unlisted],
        ),
        *amount_faults(finished, config),
    ]
    return [fault for fault in faults if len(fault.rows)]


def store_findings(
    ledger: Transaction, file: FindingsFile, cases: pd.DataFrame, *, sample: int | None, actor: Actor
) -> Received:
    """Match a file to the cases of a follow-up sample, and record the results that are news."""
    known = latest_results(ledger, findings_of(ledger, sample))
    return store_results(ledger, file, file.match(cases), known, on=CASE, sample=sample, actor=actor)


def store_results(
    ledger: Transaction,
    file: FindingsFile,
    matched: pd.DataFrame,
    known: pd.DataFrame,
    *,
    on: list[str],
    sample: int | None,
    actor: Actor,
) -> Received:
    """Record the `matched` rows that add to the `known` results, or correct them. `on` identifies a case.

    A pending row never takes a result back, and a file that was seen before corrects nothing.
    """
    finished = _one_for_each_case(file, matched[matched[CODE].notna()], on)
    earlier = findings_of(ledger, sample)
    both = finished.merge(known[[*on, *_RESULT]], on=on, how="left", suffixes=("", " before"), validate="1:1")
    is_new = both[f"{CODE} before"].isna()
    same_outcome = both[CODE].map(code_key) == both[f"{CODE} before"].fillna("").map(code_key)
    # A file without amounts leaves those that an earlier one gave.
    same_amount = both[AMOUNT].isna() | (both[AMOUNT] == both[f"{AMOUNT} before"])
    seen_before = any(each.file_hash == file.sha256 for each in earlier)
    is_corrected = ~is_new & ~(same_outcome & same_amount) & (not seen_before)
    unmatched = file.rows.loc[file.rows[ID].notna() & ~file.rows[ROW].isin(matched[ROW]), ROW]
    received = Received(
        matched=len(matched),
        unmatched_rows=tuple(unmatched.tolist()),
        pending=int(matched[CODE].isna().sum()),
        new=int(is_new.sum()),
        corrected=int(is_corrected.sum()),
    )
    if received.new or received.corrected:
        news = both[is_new | is_corrected]
        event = FindingsStored(
            findings=len(ledger.state.findings) + 1,
            sample=sample,
            file=file.name,
            file_hash=file.sha256,
            new=received.new,
            corrected=received.corrected,
            unmatched=len(unmatched),
            stored=put_rows(ledger.files, "findings", news.filter([*CASE, DAY, PERSON, *_RESULT])),
            runs=tuple(sorted(set(news[RUN]))) if sample is None else (),
        )
        ledger.append(event, actor)
    return received


def _one_for_each_case(file: FindingsFile, finished: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    distinct = finished[~finished.assign(**{CODE: finished[CODE].map(code_key)}).duplicated(on + _RESULT)]
    clashing = distinct.loc[distinct.duplicated(on, keep=False), ROW].tolist()
    if clashing:
        raise DataError(
            f"{file.name} was not used. {name_rows(clashing)}: one case has two different results. "
            "Keep the right one."
        )
    return distinct


def findings_of(snapshot: Snapshot, sample: int | None) -> list[FindingsStored]:
    """The files of results for a sample or, with None, from investigators. Oldest first."""
    return [each for each in snapshot.state.findings.values() if each.sample == sample]


def latest_results(snapshot: Snapshot, files: Iterable[FindingsStored]) -> pd.DataFrame:
    """The CASE columns, CODE and AMOUNT of each case's last result, as far as purges have left it."""
    kinds = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]", CODE: "str", AMOUNT: "float"}
    stored = (snapshot.rows(each.stored) for each in files)
    frames = [frame for frame in stored if frame is not None] or [pd.DataFrame(columns=list(kinds))]
    return pd.concat(frames).astype(kinds).drop_duplicates(CASE, keep="last", ignore_index=True)


def with_outcomes(results: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Add OUTCOME: each result's class, after the tolerance. It is blank if no class lists the code."""
    data = config.data
    as_audits = pd.DataFrame({data.outcome: results[CODE], YEAR: results[YEAR]})
    if data.amount:
        as_audits[data.amount] = results[AMOUNT]
    names = pd.Categorical.from_codes(outcomes_of(as_audits, config), pd.Index(list(config.classes)))
    return results.assign(**{OUTCOME: pd.Series(names, results.index).astype("str")})
