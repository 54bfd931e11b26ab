"""Read a file of findings, and store the latest result of each case."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from fairgate.config import Config
from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.config.follow_up import Findings
from fairgate.core.errors import DataError, UsageError, did_you_mean
from fairgate.followup.matching import CASE, WHOLE_MONTH, match_cases
from fairgate.followup.results import FindingsResult
from fairgate.gate.follow_up import OUTCOME
from fairgate.intake.codes import as_codes, look_up
from fairgate.intake.columns import Kind, Request
from fairgate.intake.dates import AmbiguousDatesError, to_dates
from fairgate.intake.prepare import (
    amount_faults,
    class_positions,
    is_pending,
    outcomes_of,
    with_ids,
)
from fairgate.intake.quarantine import without_apostrophe
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, name_rows, read_table
from fairgate.intake.sources import file_name, private_copy
from fairgate.scoring.flag_records import RESULT_TYPES, with_result_columns
from fairgate.scoring.flags import AMOUNT, APPEAL, CLOSED_AS, CODE, DAY, RESULT, RESULT_DAY, RUN
from fairgate.storage.events import Actor
from fairgate.storage.follow_up_events import FindingsStored
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction

_UNKNOWN_OUTCOME = "is under neither `classes` nor `data.pending`: correct it, or list it there"
_OR_CLOSED = " or under `findings.not_worked` or `no_response`"
_UNKNOWN_APPEAL = (
    "is not a state of an appeal: correct it, or list it under `findings.appealed`, `upheld`, `overturned` "
    "or `no_appeal`"
)


@dataclass(frozen=True, repr=False)
class FindingsFile:
    name: str
    sha256: str
    readings: Sequence[pd.DataFrame]
    """ROW, the CASE columns, WHOLE_MONTH and the RESULT. CODE is blank where the case is pending.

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
class MatchSummary:
    """How a file's rows were matched, and what they changed."""

    matched: int
    """Rows whose case was found, pending or not."""
    unmatched_rows: tuple[int, ...]
    pending: int
    new: int
    corrected: int
    appeals: int
    """Cases whose appeal is new, or has moved on."""

    def as_result(self, file: str, *, sample: int | None, outstanding: int) -> FindingsResult:
        """Return a result with these counts, and as yet no verdict on the model."""
        return FindingsResult(
            file=file,
            sample=sample,
            matched=self.matched,
            unmatched=len(self.unmatched_rows),
            unmatched_rows=self.unmatched_rows,
            pending=self.pending,
            new=self.new,
            corrected=self.corrected,
            appeals=self.appeals,
            outstanding=outstanding,
        )


def read_findings(source: str, config: Config, *, blind: bool = False) -> FindingsFile:
    """Read ids and outcomes, and any periods, amounts and appeals. One bad row refuses the file.

    The results of `blind` auditors are plain audits, so the settings under `findings` do not apply to them.
    """
    settings = None if blind else config.findings
    data, name = config.data, file_name(source)
    if not data.id:
        raise UsageError("Findings are matched to cases by id, and the config has no `data.id`.")
    reading = config.reading(config.source_of(name))
    try:
        with private_copy(source) as copy:
            try:
                readings = [_read_rows(copy.path, config, reading, settings)]
            except AmbiguousDatesError:
                # A spreadsheet rewrites the worklist's dates. The cases on record can show in which order.
                orders = (
                    reading.model_copy(update={"date_order": each}) for each in ("day-first", "month-first")
                )
                readings = [_read_rows(copy.path, config, each, settings) for each in orders]
    except DataError as error:
        raise DataError(f"{name} was not used. {error}") from None
    return FindingsFile(name, copy.sha256, readings)


def _read_rows(path: str, config: Config, reading: Reading, settings: Findings | None) -> pd.DataFrame:
    data = config.data
    kinds: dict[str, Kind] = {data.period: "code", data.outcome: "code"}
    if data.amount:
        kinds[data.amount] = "number"
    appeal = settings.appeal if settings else None
    if appeal:
        kinds[appeal] = "code"
    if settings and settings.date:
        kinds[settings.date] = "date"
    required = set(data.id) if appeal else {*data.id, data.outcome}
    kinds.update((name, "id") for name in data.id)
    request = Request(kinds, frozenset(kinds) - required, data.period, data.year_starts)
    table = read_table(path, request, reading)
    if {data.outcome, appeal} <= set(table.absent):
        raise DataError(
            f"It lacks the column '{data.outcome}'.{did_you_mean(data.outcome, table.ignored)} Add each "
            f"case's outcome or, in a file of appeals, the column '{appeal}'."
        )
    frame = table.frame.assign(**{name: without_apostrophe(table.frame[name]) for name in data.id})
    frame = with_ids(frame, data.id)
    rows = with_result_columns(frame[[ROW, *CASE]])
    faults = table.all_faults
    if settings:
        rows[CLOSED_AS] = pd.array(look_up(frame[data.outcome], settings.closures), "str")
    if settings and appeal:
        appeals = pd.Series(look_up(frame[appeal], settings.appeals), frame.index, "str")
        rows[APPEAL] = appeals.mask(appeals == "no_appeal")
        unlisted = frame[ROW][frame[appeal].notna() & appeals.isna()]
        faults.append(Fault(appeal, _UNKNOWN_APPEAL, unlisted.to_numpy()))
    if settings and settings.date:
        rows[RESULT_DAY] = frame[settings.date].astype("datetime64[s]")
    pending = is_pending(frame, config) & rows[CLOSED_AS].isna()
    rows[CODE] = frame[data.outcome].astype("str").mask(pending)
    if data.amount:
        rows[AMOUNT] = frame[data.amount]
    faults += _outcome_faults(frame, rows, config, blind=settings is None)
    if faults := [fault for fault in faults if len(fault.rows)]:
        raise DataError(" ".join(map(str, faults[:5])))
    periods = pd.Categorical(as_codes(frame[data.period]))
    rows[WHOLE_MONTH] = pd.Series(to_dates(periods, table.date_order, reading.missing).whole_month)
    return rows


def _outcome_faults(
    frame: pd.DataFrame, results: pd.DataFrame, config: Config, *, blind: bool
) -> list[Fault]:
    numbers = frame[ROW].to_numpy()
    has_outcome = results[CODE].notna() & results[CLOSED_AS].isna()
    unlisted = has_outcome & (class_positions(frame[config.data.outcome], config.classes) < 0)
    unnamed = (results[CODE].notna() | results[APPEAL].notna()) & frame[ID].isna()
    return [
        Fault(None, "has an outcome but no id: give it one", numbers[unnamed]),
        Fault(config.data.outcome, _UNKNOWN_OUTCOME + ("" if blind else _OR_CLOSED), numbers[unlisted]),
        *amount_faults(frame[has_outcome & (results[APPEAL] != "overturned")], config),
    ]


def store_findings(
    ledger: Transaction, file: FindingsFile, cases: pd.DataFrame, *, sample: int | None, actor: Actor
) -> MatchSummary:
    """Match a file to the cases of a follow-up sample, and record the new and corrected results."""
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
) -> MatchSummary:
    """Record the `matched` rows that add to or correct the `known` results. `on` identifies a case.

    A pending row never removes a result, and a file that was given before corrects nothing.
    """
    given = _one_for_each_case(file, matched[matched[CODE].notna() | matched[APPEAL].notna()], on)
    before = given[on].merge(with_result_columns(known), on=on, how="left", validate="1:1")[RESULT]
    seen_before = any(each.file_hash == file.sha256 for each in findings_of(ledger, sample))
    after = _updated(before, given, seen_before=seen_before)
    baseless = after[APPEAL].notna() & (after[CODE].isna() | (after[CLOSED_AS] == "not_worked"))
    if baseless.any():
        raise DataError(
            f"{file.name} was not used. {name_rows(given[ROW][baseless].tolist())}: the case has an appeal, "
            "but no result to appeal against. Add its outcome, or give that file of findings first."
        )
    changed = _comparable(after).ne(_comparable(before))
    is_new = before[CODE].isna()
    is_corrected = ~is_new & changed.drop(columns=APPEAL).any(axis=1)
    unmatched = file.rows.loc[file.rows[ID].notna() & ~file.rows[ROW].isin(matched[ROW]), ROW]
    received = MatchSummary(
        matched=len(matched),
        unmatched_rows=tuple(unmatched.tolist()),
        pending=int((matched[CODE].isna() & matched[APPEAL].isna()).sum()),
        new=int(is_new.sum()),
        corrected=int(is_corrected.sum()),
        appeals=int(changed[APPEAL].sum()),
    )
    if changed.any(axis=None):
        news = given.drop(columns=RESULT).join(after)[changed.any(axis=1)]
        event = FindingsStored(
            findings=len(ledger.state.findings) + 1,
            sample=sample,
            file=file.name,
            file_hash=file.sha256,
            new=received.new,
            corrected=len(news) - received.new,
            unmatched=len(unmatched),
            stored=put_rows(ledger.files, "findings", news.filter([*CASE, DAY, PERSON, *RESULT])),
            runs=tuple(sorted(set(news[RUN]))) if sample is None else (),
        )
        ledger.append(event, actor)
    return received


def _updated(before: pd.DataFrame, given: pd.DataFrame, *, seen_before: bool) -> pd.DataFrame:
    """Return each case's RESULT after applying a file's rows. A blank cell changes nothing.

    "Not worked" never replaces a result, and a pending appeal never replaces a ruling. A file that was given
    before can only fill blanks, such as appeals that an edit to the config now makes readable.
    """
    same_code = _comparable(given)[CODE] == _comparable(before)[CODE]
    was_worked = before[CODE].notna() & (before[CLOSED_AS] != "not_worked")
    replaces = given[CODE].notna() & ~same_code & ~(was_worked & (given[CLOSED_AS] == "not_worked"))
    if seen_before:
        replaces &= before[CODE].isna()
    after = before.mask(replaces, given[RESULT], axis=0)
    after[CLOSED_AS] = after[CLOSED_AS].mask(same_code, given[CLOSED_AS])
    for name in (AMOUNT, RESULT_DAY):
        adds = same_code & given[name].notna() & (before[name].isna() | (not seen_before))
        after[name] = after[name].mask(adds, given[name])
    awaited = before[APPEAL].isna() | (before[APPEAL] == "appealed")
    rules = given[APPEAL].isin(["upheld", "overturned"]) & (awaited | (not seen_before))
    after[APPEAL] = given[APPEAL].where(rules | before[APPEAL].isna(), before[APPEAL])
    return after


def _comparable(results: pd.DataFrame) -> pd.DataFrame:
    """Return the RESULT columns as text, so that blanks are equal and so are two spellings of a code."""
    texts = results[RESULT].astype(RESULT_TYPES).astype("str").fillna("")
    return texts.assign(**{CODE: texts[CODE].map(code_key)})


def _one_for_each_case(file: FindingsFile, given: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    distinct = given[~given[on].join(_comparable(given)).duplicated()]
    clashing = distinct.loc[distinct.duplicated(on, keep=False), ROW].tolist()
    if clashing:
        raise DataError(
            f"{file.name} was not used. {name_rows(clashing)}: one case has two different results. "
            "Keep the right one."
        )
    return distinct.reset_index(drop=True)


def findings_of(snapshot: Snapshot, sample: int | None) -> list[FindingsStored]:
    """Return a sample's files of results, or the investigators' if `sample` is None, oldest first."""
    return [each for each in snapshot.state.findings.values() if each.sample == sample]


def latest_results(snapshot: Snapshot, files: Iterable[FindingsStored]) -> pd.DataFrame:
    """Return the CASE columns, CODE and AMOUNT of each case's last result, except purged ones."""
    kinds = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]", CODE: "str", AMOUNT: "float"}
    stored = (snapshot.rows(each.stored) for each in files)
    frames = [frame for frame in stored if frame is not None] or [pd.DataFrame(columns=list(kinds))]
    return pd.concat(frames).astype(kinds).drop_duplicates(CASE, keep="last", ignore_index=True)


def with_outcomes(results: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Add OUTCOME, each result's class after the tolerance. It is blank if no class lists the code."""
    data = config.data
    as_audits = pd.DataFrame({data.outcome: results[CODE], YEAR: results[YEAR]})
    if data.amount:
        as_audits[data.amount] = results[AMOUNT]
    names = pd.Categorical.from_codes(outcomes_of(as_audits, config), pd.Index(list(config.classes)))
    return results.assign(**{OUTCOME: pd.Series(names, results.index).astype("str")})
