"""How the champion serves, and what investigators are given."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from fairgate.config.base import Name, Section, Share
from fairgate.config.codes import Code
from fairgate.config.data import Names


class Scoring(Section):
    control: Annotated[Share, Field(description="Share of all cases to mark as a random control sample.")] = 0
    months: Annotated[PositiveInt, Field(description="How long a promotion lasts.")] = 18
    warn_days: Annotated[PositiveInt, Field(description="Days before its end at which alerts begin.")] = 60
    split_by: Annotated[
        Names | None,
        Field(
            description="Features that may have one value throughout a file. "
            "By default, categories named like a place, such as `state`, `county` or `office`."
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
