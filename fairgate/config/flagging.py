"""How a file shows which cases an outside model flags."""

from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from fairgate.config.base import Name, Section


class Flagging(Section):
    prediction: Annotated[
        Name | None,
        Field(
            description="The column of flags: a class, one of its values, or true and false. Blank is none."
        ),
    ] = None
    score: Annotated[Name | None, Field(description="The column of scores. Higher is riskier.")] = None
    threshold: Annotated[FiniteFloat | None, Field(description="Flag scores at or above this.")] = None
    capacity: Annotated[
        float | None, Field(gt=0, lt=1, description="Flag this share by weight, from the highest score down.")
    ] = None
    class_: Annotated[
        Name | None, Field(alias="class", description="The one error class that the model looks for.")
    ] = None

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
