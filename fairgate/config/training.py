"""How candidates are fitted."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fairgate.config.base import Name, Section
from fairgate.config.data import Codes

Imbalance = Literal["none", "balanced", "undersample", "oversample", "smotenc"]
_REMEDIES = ("drop_features", "group_costs")


class Training(Section):
    windows: Annotated[
        tuple[PositiveInt, ...], Field(min_length=1, description="Numbers of training years to try.")
    ] = (1, 3)
    imbalance: Annotated[Imbalance, Field(description="Treatment of rare classes.")] = "none"
    eliminate: Annotated[bool, Field(description="Drop features that do not help.")] = False
    earlier_years: Annotated[
        int, Field(ge=0, description="Earlier years to also test, when audits are few.")
    ] = 2
    holdout: Annotated[
        float, Field(ge=0.05, le=0.5, description="Share of the last training year for validation.")
    ] = 0.2
    iterations: Annotated[PositiveInt, Field(description="Maximum number of trees.")] = 600
    learning_rate: Annotated[
        float | None, Field(gt=0, le=1, description="By default 0.05 to 0.15, rising with the rows.")
    ] = None
    depth: Annotated[int, Field(ge=1, le=10, description="Tree depth.")] = 5
    seed: Annotated[int, Field(ge=0, lt=2**31, description="Random seed.")] = 0
    remedies: Annotated[
        tuple[Literal["drop_features", "group_costs"], ...],
        Field(
            min_length=1,
            description="What `--mitigate` may try. Only `group_costs` trains on groups.",
            exclude_if=lambda remedies: set(remedies) == set(_REMEDIES),
        ),
    ] = ("drop_features", "group_costs")


class Condition(Section):
    is_: Annotated[Codes, Field(alias="is", description="Matches these codes.")] = ()
    above: Annotated[float | None, Field(description="Matches numbers above this.")] = None
    at_most: Annotated[float | None, Field(description="Matches numbers up to this.")] = None
    blank: Annotated[bool, Field(description="Matches blanks.")] = False

    @property
    def numeric(self) -> bool:
        return self.above is not None or self.at_most is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.is_ and self.numeric) or not (self.is_ or self.numeric or self.blank):
            raise ValueError("give `is` for a category, or `above` and `at_most` for a number, or `blank`.")
        return self


class ScreenRule(Section):
    flag: Annotated[Name, Field(description="The error class.")]
    when: Annotated[
        dict[Name, Condition], Field(min_length=1, description="Conditions by column. All must hold.")
    ]
