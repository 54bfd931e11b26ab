"""Settings for a model in service: scoring, worklists, follow-up samples, findings and monitoring."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fairgate.config.base import Name, Section, Share, is_default, is_unset
from fairgate.config.codes import Code, column_words, owners_of_codes
from fairgate.config.data import Codes, Names

_PLACE = re.compile(
    r"\b(agency|area|beat|borough|branch|center|centre|city|council|country|county|district|division|fips|"
    r"jurisdiction|local|locality|location|municipality|office|parish|postcode|precinct|province|region|"
    r"sector|site|state|territory|town|ward|zip|zone)(cd|cod|code|fips|id|name|no)?\b"
)


def is_named_like_a_place(column: str) -> bool:
    return _PLACE.search(column_words(column)) is not None


class Scoring(Section):
    control: Annotated[Share, Field(description="Share of cases in a random control sample.")] = 0
    months: Annotated[PositiveInt, Field(description="How long a promotion lasts.")] = 18
    warn_days: Annotated[PositiveInt, Field(description="Days of warning before it ends.")] = 60
    split_by: Annotated[
        Names | None,
        Field(description="Columns that split cases into files. Default: features named like places."),
    ] = None


class Worklist(Section):
    columns: Annotated[Names, Field(description="Extra columns to show.")] = ()
    person: Annotated[
        Names, Field(description="Who `rest_days` applies to. Default: `data.person`, then `data.id`.")
    ] = ()
    rest_days: Annotated[NonNegativeInt, Field(description="Days before a person is sent again.")] = 180
    must_work: Annotated[
        Share, Field(description="Random share that must be worked. At least about 30 a month, unless 0.")
    ] = 0.1
    limit: Annotated[
        dict[Name, NonNegativeInt | dict[Code, NonNegativeInt]],
        Field(
            description="Most flags a month, by class, and optionally office: {overpayment: {North: 40}}.",
            exclude_if=lambda value: not value,
        ),
    ] = {}
    office: Annotated[
        Name | None,
        Field(
            description="Office column for `limit`. Default: the one that splits files.", exclude_if=is_unset
        ),
    ] = None
    format: Annotated[
        Literal["csv", "xlsx", "parquet"],
        Field(description="File type of scheduled lists.", exclude_if=is_default("csv")),
    ] = "csv"


class Label(Section):
    label: Annotated[Name | None, Field(description="Display name.")] = None
    unit: Annotated[Name | None, Field(description="Unit, such as `hours`.")] = None
    codes: Annotated[dict[Code, Name], Field(description="Meanings of codes, as in {Q: quit}.")] = {}


class FollowUp(Section):
    others: Annotated[
        float, Field(ge=0.05, le=0.5, description="Share of unflagged cases, which keep auditors blind.")
    ] = 0.2
    more_from_small_groups: Annotated[
        Name | None, Field(description="Give a reason to oversample small groups.")
    ] = None


class Findings(Section):
    not_worked: Annotated[Codes, Field(description="Outcomes of flags closed unworked.")] = ("not worked",)
    no_response: Annotated[Codes, Field(description="Outcomes where the claimant did not answer.")] = (
        "no response",
    )
    date: Annotated[Name | None, Field(description="Column of result dates.")] = None
    appeal: Annotated[Name | None, Field(description="Column of appeal states.")] = None
    appealed: Annotated[Codes, Field(description="Its values for an open appeal.")] = ("appealed", "pending")
    upheld: Annotated[Codes, Field(description="Its values for an upheld finding.")] = ("upheld",)
    overturned: Annotated[Codes, Field(description="Its values for an overturned finding.")] = ("overturned",)
    no_appeal: Annotated[Codes, Field(description="Its values for no appeal.")] = ("no", "none")
    max_overturned: Annotated[
        float, Field(gt=0, le=1, description="Alert above this share of overturning rulings.")
    ] = 0.3

    @property
    def closures(self) -> dict[str, str]:
        """For each code, the state of a flag that was closed without an outcome."""
        return owners_of_codes({"not_worked": self.not_worked, "no_response": self.no_response})

    @property
    def appeals(self) -> dict[str, str]:
        """For each code, the state of the appeal, or "no_appeal"."""
        states = ("appealed", "upheld", "overturned", "no_appeal")
        return owners_of_codes({state: getattr(self, state) for state in states})

    @model_validator(mode="after")
    def _check_codes(self) -> Self:
        _ = self.closures, self.appeals  # Each raises if a code has two meanings.
        return self


class Monitoring(Section):
    false_alarms: Annotated[
        float, Field(gt=0, le=0.2, description="Highest chance of a false alert in twelve months.")
    ] = 0.05
    min_shift: Annotated[Share, Field(description="Smallest distance between distributions to alert on.")] = (
        0.07
    )
    min_share: Annotated[Share, Field(description="Smallest change in blanks or new codes.")] = 0.05
    flag_rate_factor: Annotated[
        float, Field(gt=1, description="Smallest factor between flag rate and capacity.")
    ] = 1.25
    recall_drop: Annotated[Share, Field(description="Smallest fall in recall.")] = 0.05
    windows: Annotated[PositiveInt, Field(description="Months pooled to measure disparity.")] = 12
    late_days: Annotated[
        PositiveInt,
        Field(description="Days an office's file may trail the month's first.", exclude_if=is_default(14)),
    ] = 14
    audits_every_days: Annotated[
        PositiveInt | None, Field(description="Alert after this long without audits.")
    ] = None
    cases_every_days: Annotated[
        PositiveInt | None, Field(description="Alert after this long without monitoring.")
    ] = None
