"""Roles, limits and waivers of the promotion gate."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from fairgate.config.base import Name, Section

Role = Literal["block", "refer", "report"]


class Waiver(Section):
    test: Name
    class_: Annotated[Name, Field(alias="class")]
    attribute: Name
    group: Name
    limits: tuple[float, float]
    reason: Name
    expires: date


class Gate(Section):
    waivers: tuple[Waiver, ...] = ()
    on_champion_failure: Literal["suspend", "alert"] = "suspend"
