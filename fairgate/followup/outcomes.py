"""Read a file of findings, and keep the latest result of each case."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairgate.config import Config
from fairgate.config.codes import code_key
from fairgate.core.errors import DataError, UsageError
from fairgate.followup.matching import CASE, match_cases
from fairgate.followup.results import FindingsResult
from fairgate.gate.follow_up import OUTCOME
from fairgate.intake.header import Kind, Request
from fairgate.intake.pinned import private_copy
from fairgate.intake.prepare import (
    amount_faults,
    class_positions,
    is_pending,
    outcomes_of,
    with_ids,
)
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault, name_rows, read_table
from fairgate.intake.sources import file_name
from fairgate.storage.events import Actor
from fairgate.storage.follow_up_events import FindingsStored
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction

CODE = "@code"
"""The outcome as the file gave it."""
AMOUNT = "@amount"
_RESULT = [CODE, AMOUNT]


@dataclass(frozen=True, repr=False)
class FindingsFile:
    name: str
    sha256: str
    rows: pd.DataFrame
    """ROW, the CASE columns, CODE and AMOUNT. CODE is blank where the case is pending."""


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
    kinds: dict[str, Kind] = dict.fromkeys(data.id, "id")
    kinds[data.outcome] = "code"
    if data.amount:
        kinds[data.amount] = "number"
    optional = frozenset([data.period, data.amount or data.period]) - set(data.id)
    request = Request(kinds, optional, data.period, data.year_starts)
    try:
        with private_copy(source) as copy:
            table = read_table(copy.path, request, config.reading(config.source_of(name)))
        frame = with_ids(table.frame, data.id)
        pending = is_pending(frame, config) | frame[data.outcome].isna().to_numpy()
        if faults := [*table.all_faults, *_outcome_faults(frame[~pending], config)]:
            raise DataError(" ".join(map(str, faults[:5])))
    except DataError as error:
        raise DataError(f"{name} was not used. {error}") from None
    results = {
        CODE: frame[data.outcome].astype("str").mask(pending),
        AMOUNT: frame[data.amount] if data.amount else np.nan,
    }
    return FindingsFile(name, copy.sha256, frame[[ROW, *CASE]].assign(**results))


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
    """Match a file to these cases, and record the results that are news.

    A pending row never takes a result back, and a file that was seen before corrects nothing.
    """
    try:
        matched = match_cases(file.rows, cases)
        finished = _one_for_each_case(matched[matched[CODE].notna()])
    except DataError as error:
        raise DataError(f"{file.name} was not used. {error}") from None
    earlier = findings_of(ledger, sample)
    both = finished.merge(
        latest_results(ledger, earlier), on=CASE, how="left", suffixes=("", " before"), validate="1:1"
    )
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
        event = FindingsStored(
            findings=len(ledger.state.findings) + 1,
            sample=sample,
            file=file.name,
            file_hash=file.sha256,
            new=received.new,
            corrected=received.corrected,
            unmatched=len(unmatched),
            stored=put_rows(ledger.files, "findings", both.loc[is_new | is_corrected, [*CASE, *_RESULT]]),
        )
        ledger.append(event, actor)
    return received


def _one_for_each_case(finished: pd.DataFrame) -> pd.DataFrame:
    distinct = finished[~finished.assign(**{CODE: finished[CODE].map(code_key)}).duplicated(CASE + _RESULT)]
    clashing = distinct.loc[distinct.duplicated(CASE, keep=False), ROW].tolist()
    if clashing:
        raise DataError(f"{name_rows(clashing)}: one case has two different results. Keep the right one.")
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
