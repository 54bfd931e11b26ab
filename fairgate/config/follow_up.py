"""How follow-up samples are drawn, and how investigators' findings are read."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fairgate.config.base import Name, Section
from fairgate.config.codes import owners_of_codes
from fairgate.config.data import Codes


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
