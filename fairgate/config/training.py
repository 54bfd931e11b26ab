"""How candidates are fitted."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fairgate.config.base import Name, Section
from fairgate.config.data import Codes

Imbalance = Literal["none", "balanced", "undersample", "oversample", "smotenc"]
_REMEDIES = ("drop_features", "group_costs")


class Training(Section):
    windows: Annotated[
        tuple[PositiveInt, ...], Field(min_length=1, description="Numbers of years to train on.")
    ] = (1, 3)
    imbalance: Annotated[Imbalance, Field(description="How rare classes are given more say.")] = "none"
    eliminate: Annotated[bool, Field(description="Drop features that the hold-out does not miss.")] = False
    earlier_years: Annotated[
        int, Field(ge=0, description="Years to replay as supporting evidence when audits are few.")
    ] = 2
    holdout: Annotated[
        float, Field(ge=0.05, le=0.5, description="Share of the last training year kept for choices.")
    ] = 0.2
    iterations: Annotated[PositiveInt, Field(description="Most trees; early stopping may use fewer.")] = 600
    learning_rate: Annotated[
        float | None,
        Field(
            gt=0, le=1, description="CatBoost's step size. Unless set, 0.05 to 0.15, rising with the rows."
        ),
    ] = None
    depth: Annotated[int, Field(ge=1, le=10, description="Depth of each tree.")] = 5
    seed: Annotated[int, Field(ge=0, lt=2**31, description="Seeds fits, tie-breaks and samples.")] = 0
    remedies: Annotated[
        tuple[Literal["drop_features", "group_costs"], ...],
        Field(
            min_length=1,
            description="What `retrain --mitigate` may try. Only `group_costs` uses groups in fitting.",
            # Older records lack this setting, and their hashes must not change.
            exclude_if=lambda remedies: set(remedies) == set(_REMEDIES),
        ),
    ] = ("drop_features", "group_costs")


class Condition(Section):
    is_: Annotated[Codes, Field(alias="is", description="Categories that meet it.")] = ()
    above: Annotated[float | None, Field(description="Numbers above this meet it.")] = None
    at_most: Annotated[float | None, Field(description="Numbers up to this meet it.")] = None
    blank: Annotated[bool, Field(description="A blank meets it.")] = False

    @property
    def numeric(self) -> bool:
        return self.above is not None or self.at_most is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.is_ and self.numeric) or not (self.is_ or self.numeric or self.blank):
            raise ValueError("give `is` for a category, or `above` and `at_most` for a number, or `blank`.")
        return self


class ScreenRule(Section):
    flag: Annotated[Name, Field(description="The error class to flag.")]
    when: Annotated[
        dict[Name, Condition],
        Field(min_length=1, description="Conditions by feature or column; all must hold."),
    ]
