"""How the champion serves, and what investigators are given."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fairgate.config.base import Name, Section, Share, is_unset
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
    control: Annotated[Share, Field(description="Share of all cases to mark as a random control sample.")] = 0
    months: Annotated[PositiveInt, Field(description="How long a promotion lasts.")] = 18
    warn_days: Annotated[PositiveInt, Field(description="Days before its end at which alerts begin.")] = 60
    split_by: Annotated[
        Names | None,
        Field(
            description="Columns by which cases are split into files, such as the office. "
            "By default, categorical features named like a place, such as `state`, `county` or `office`."
        ),
    ] = None


class Worklist(Section):
    columns: Annotated[Names, Field(description="Columns of the file to show, such as the office.")] = ()
    person: Annotated[
        Names,
        Field(description="Columns that identify who rests. By default `data.person`, or else `data.id`."),
    ] = ()
    rest_days: Annotated[
        NonNegativeInt,
        Field(description="Days for which a person who was sent is not sent again. 0 sends every flag."),
    ] = 180
    must_work: Annotated[
        Share,
        Field(
            description="Share of the worklist that is marked at random, to be worked whatever its rank. "
            "A short list marks about 30 flags, unless this is 0."
        ),
    ] = 0.1
    limit: Annotated[
        dict[Name, NonNegativeInt | dict[Code, NonNegativeInt]],
        Field(
            description="The most flags to send in a month, by class: a number, or one for each office, "
            "as in {overpayment: {North: 40, South: 25}}.",
            exclude_if=lambda value: not value,
        ),
    ] = {}
    office: Annotated[
        Name | None,
        Field(
            description="The column with the offices of `limit`. By default, the one that splits the files.",
            exclude_if=is_unset,
        ),
    ] = None
    format: Annotated[
        Literal["csv", "xlsx", "parquet"],
        Field(
            description="The type of file in which the scheduled flow writes worklists and control lists.",
            # Older records lack this setting, and their hashes must not change.
            exclude_if=lambda value: value == "csv",
        ),
    ] = "csv"


class Label(Section):
    label: Annotated[Name | None, Field(description="What to call the feature.")] = None
    unit: Annotated[Name | None, Field(description="Its unit, such as `hours` or `$`.")] = None
    codes: Annotated[dict[Code, Name], Field(description="What its codes mean, as in {Q: quit}.")] = {}


class FollowUp(Section):
    others: Annotated[
        float,
        Field(ge=0.05, le=0.5, description="Share of a sample that is not flagged, to keep auditors blind."),
    ] = 0.2
    more_from_small_groups: Annotated[
        Name | None,
        Field(description="The reason why people may be chosen by their group. Without one, they are not."),
    ] = None


class Findings(Section):
    not_worked: Annotated[
        Codes, Field(description="Outcomes of flags that staff closed without working.")
    ] = ("not worked",)
    no_response: Annotated[Codes, Field(description="Outcomes of cases whose claimant did not answer.")] = (
        "no response",
    )
    date: Annotated[Name | None, Field(description="The column with the day of the result.")] = None
    appeal: Annotated[Name | None, Field(description="The column with the state of any appeal.")] = None
    appealed: Annotated[Codes, Field(description="Its values for an appeal that awaits a ruling.")] = (
        "appealed",
        "pending",
    )
    upheld: Annotated[Codes, Field(description="Its values where the finding stands.")] = ("upheld",)
    overturned: Annotated[Codes, Field(description="Its values where no error stands.")] = ("overturned",)
    no_appeal: Annotated[Codes, Field(description="Its values that mean the same as a blank.")] = (
        "no",
        "none",
    )
    max_overturned: Annotated[
        float, Field(gt=0, le=1, description="Alert once more than this share of rulings overturn.")
    ] = 0.3

    @property
    def closures(self) -> dict[str, str]:
        """By code: the state of a flag that is closed without an outcome."""
        return owners_of_codes({"not_worked": self.not_worked, "no_response": self.no_response})

    @property
    def appeals(self) -> dict[str, str]:
        """By code: the state of an appeal, or "no_appeal"."""
        states = ("appealed", "upheld", "overturned", "no_appeal")
        return owners_of_codes({state: getattr(self, state) for state in states})

    @model_validator(mode="after")
    def _check_codes(self) -> Self:
        _ = self.closures, self.appeals  # Each raises if a code has two meanings.
        return self


class Monitoring(Section):
    false_alarms: Annotated[
        float, Field(gt=0, le=0.2, description="Greatest chance of any alert in twelve unchanged months.")
    ] = 0.05
    min_shift: Annotated[
        Share, Field(description="Least distance between two distributions that is worth an alert.")
    ] = 0.07
    min_share: Annotated[Share, Field(description="Least change in blanks or new codes that is.")] = 0.05
    flag_rate_factor: Annotated[
        float, Field(gt=1, description="Least factor between flag rate and capacity that is.")
    ] = 1.25
    recall_drop: Annotated[Share, Field(description="Least fall in recall that is.")] = 0.05
    windows: Annotated[
        PositiveInt, Field(description="Months over which disparity is added up, with each person once.")
    ] = 12
    late_days: Annotated[
        PositiveInt,
        Field(
            description="Alert when an office's file is this many days behind the month's first.",
            # Older records lack this setting, and their hashes must not change.
            exclude_if=lambda days: days == 14,
        ),
    ] = 14
    audits_every_days: Annotated[
        PositiveInt | None, Field(description="Alert when no audits have come for this long.")
    ] = None
    cases_every_days: Annotated[
        PositiveInt | None, Field(description="Alert when no window has been monitored for this long.")
    ] = None
