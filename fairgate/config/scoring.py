"""How the champion serves, and what investigators are given."""

import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from fairgate.config.base import Name, Section, Share, is_unset
from fairgate.config.codes import Code, column_words
from fairgate.config.data import Names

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
