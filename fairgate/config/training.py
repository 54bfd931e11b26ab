"""How candidates are fitted."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fairgate.config.base import Section

Imbalance = Literal["none", "balanced", "undersample"]


class Training(Section):
    windows: Annotated[
        tuple[PositiveInt, ...], Field(min_length=1, description="Numbers of years to train on.")
    ] = (1, 3)
    imbalance: Annotated[Imbalance, Field(description="How rare classes are given more say.")] = "none"
    holdout: Annotated[
        float, Field(ge=0.05, le=0.5, description="Share of the last training year kept for choices.")
    ] = 0.2
    iterations: Annotated[PositiveInt, Field(description="Most trees; early stopping may use fewer.")] = 600
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.12
    depth: Annotated[int, Field(ge=1, le=10)] = 6
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
