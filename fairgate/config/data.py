"""Settings for how files are read, and what their columns mean."""

import codecs
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, NonNegativeFloat, model_validator

from fairgate.config.base import Name, Section, Share, is_unset
from fairgate.config.codes import Code


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else given


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding. Usual ones are utf-8, cp1252 and utf-16.") from None


def _check_timezone(name: str | None) -> str | None:
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone. Write one such as America/Chicago, or UTC.") from None


Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
Codes = Annotated[tuple[Code, ...], BeforeValidator(_as_list)]
Filter = dict[Name, Codes]
"""Selects the cases whose value in every column is one of those listed."""


class Reading(Section):
    """Settings for any file, whichever command reads it."""

    missing: Annotated[Codes, Field(description="Values that mean blank.")] = ()
    aliases: Annotated[dict[Name, Names], Field(description="Other names for each column.")] = {}
    codes: Annotated[dict[Name, dict[Code, Code]], Field(description="Code translations, by column.")] = {}
    constants: Annotated[dict[Name, Code], Field(description="Values for absent columns.")] = {}
    sheet: Annotated[Name | None, Field(description="The workbook sheet.")] = None
    encoding: Annotated[
        str, AfterValidator(_check_encoding), Field(description="For files that declare none.")
    ] = "utf-8"
    decimal: Annotated[
        Literal["point", "comma"] | None, Field(description="The decimal mark, if ambiguous.")
    ] = None
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, Field(description="How to read 01/02/2024.")
    ] = None
    timezone: Annotated[
        Name | None,
        AfterValidator(_check_timezone),
        Field(description="Zone for turning timestamps into days.", exclude_if=is_unset),
    ] = None
    repeated_headers: Annotated[
        Literal["first", "last"] | None, Field(description="Which duplicate column to read.")
    ] = None


class Selection(Section):
    column: Annotated[Name, Field(description="Column of selection methods.")]
    random: Annotated[Codes, Field(min_length=1, description="Its values for random audits.")]


class Data(Reading):
    id: Annotated[Names, Field(description="Columns that identify a case within a year.")] = ()
    person: Annotated[
        Names, Field(description="Columns that identify a person or household.", exclude_if=is_unset)
    ] = ()
    not_person: Annotated[
        Names, Field(description="Columns that only look like a person's id.", exclude_if=is_unset)
    ] = ()
    keep: Annotated[
        Names, Field(description="Extra columns to store. Never features.", exclude_if=is_unset)
    ] = ()
    period: Annotated[Name, Field(description="Column of dates, YYYYMM or years.")]
    year_starts: Annotated[
        int, Field(ge=1, le=12, description="First month. Years are named by their end.")
    ] = 1
    outcome: Annotated[Name, Field(description="Column of audit results.")]
    pending: Annotated[Codes, Field(description="Outcomes of unfinished audits.")] = ("pending",)
    weight: Annotated[Name | None, Field(description="Column of sampling weights.")] = None
    selection: Annotated[Selection | None, Field(description="Excludes audits that were not random.")] = None
    amount: Annotated[Name | None, Field(description="Column of amounts in error.")] = None
    tolerance: Annotated[
        dict[int, NonNegativeFloat],
        Field(description="By starting year: the largest payment error to ignore."),
    ] = {}
    tolerance_until: Annotated[
        int | None,
        Field(description="Refuse audits after this year, whose tolerance is unknown.", exclude_if=is_unset),
    ] = None
    auditor: Annotated[Name | None, Field(description="Column of auditors.", exclude_if=is_unset)] = None
    max_quarantine: Annotated[Share, Field(description="Largest share of bad rows in a batch.")] = 0.02
    max_blank: Annotated[
        Share, Field(description="Largest blank share of a required feature, from 200 rows.")
    ] = 0.99

    @property
    def kept(self) -> tuple[str, ...]:
        """The extra columns to store with audits: `keep`, and the auditor's column."""
        return (*self.keep, self.auditor) if self.auditor else self.keep

    @model_validator(mode="after")
    def _check_tolerance(self) -> Self:
        if self.tolerance and not self.amount:
            raise ValueError("`tolerance` needs `amount`, the column with the money in error.")
        if self.tolerance_until is not None and not self.tolerance:
            raise ValueError("`tolerance_until` needs `tolerance`. Give both, or neither.")
        if self.tolerance_until is not None and self.tolerance_until < max(self.tolerance):
            raise ValueError(
                f"`tolerance` has {max(self.tolerance)}, so raise `tolerance_until` to that year."
            )
        return self


class Repeats(Section):
    source: Annotated[Name, Field(description="That other source.")]
    where: Annotated[Filter, Field(min_length=1, description="The rows, as in {STATE: 31}.")]


class Source(Reading):
    """One sender's files. Its reading settings override those under `data`."""

    files: Annotated[Names, Field(min_length=1, description="File name patterns, such as `qc_*.csv`.")]
    repeats: Annotated[
        Repeats | None, Field(description="Rows to skip in years that another source covers.")
    ] = None


class Closing(Section):
    lag_days: Annotated[int, Field(ge=0, description="Days after the year's end.")]
    sources: Annotated[Names, Field(description="Sources that must have sent audits.")] = ()
    max_pending: Annotated[Share, Field(description="Largest share of pending audits.")] = 0.05


class Flagging(Section):
    """The columns that show which cases an outside model flags."""

    prediction: Annotated[
        Name | None, Field(description="Column of flags: classes, outcome values, or true and false.")
    ] = None
    score: Annotated[Name | None, Field(description="Column of scores. Higher is riskier.")] = None
    threshold: Annotated[FiniteFloat | None, Field(description="Flag scores at or above this.")] = None
    capacity: Annotated[float | None, Field(gt=0, lt=1, description="Flag this top share, by weight.")] = None
    class_: Annotated[Name | None, Field(alias="class", description="The error class that is sought.")] = None

    @model_validator(mode="after")
    def _check_cut(self) -> Self:
        cuts = [cut for cut in (self.threshold, self.capacity) if cut is not None]
        if len(cuts) > 1:
            raise ValueError("`threshold` and `capacity` each say where to cut the scores. Keep one.")
        if cuts and not self.score:
            raise ValueError("a `threshold` or a `capacity` needs `score`, the column of scores.")
        if cuts and self.prediction:
            raise ValueError(
                "`prediction` gives the flags, so there is nothing to cut. Remove it, or the `threshold` "
                "or `capacity`."
            )
        return self
