"""A workspace's whole config."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fairgate.config.base import Name, Section
from fairgate.config.classes import Classes, error_classes
from fairgate.config.codes import code_key
from fairgate.config.data import Data
from fairgate.config.features import Features
from fairgate.config.gate import Gate
from fairgate.config.groups import Groups
from fairgate.config.leakage import Leakage
from fairgate.config.monitoring import Monitoring
from fairgate.config.training import Training


class About(Section):
    """What a report says about the programme."""

    purpose: Name | None = None
    owner: Name | None = None
    appeal: Annotated[Name | None, Field(description="How a claimant can contest a review.")] = None
    simulated: Annotated[bool, Field(description="Marks every report as made from simulated data.")] = False


class Signatures(Section):
    always: Annotated[bool, Field(description="Ask for a signature even after a pass.")] = False
    second_person: Annotated[bool, Field(description="Whoever started the run may not approve it.")] = False


class Config(Section):
    name: Annotated[str, Field(pattern=r"^\w[\w .-]{0,99}$", description="Also the model's name in MLflow.")]
    about: About = About()
    data: Data
    features: Features
    classes: Classes
    groups: Groups
    training: Training = Training()
    leakage: Leakage = Leakage()
    gate: Gate = Gate()
    signatures: Signatures = Signatures()
    monitoring: Monitoring = Monitoring()

    @property
    def capacities(self) -> dict[str, float]:
        return {name: outcome.capacity for name, outcome in self.classes.items() if outcome.capacity}

    @model_validator(mode="after")
    def _check_capacities(self) -> Self:
        for name in error_classes(self.classes):
            if name not in self.capacities:
                raise ValueError(
                    f"classes.{name} needs a `capacity`: the share of cases to flag, as in 0.05."
                )
        if sum(self.capacities.values()) >= 1:
            raise ValueError("the capacities under `classes` must add up to less than 1. Lower them.")
        return self

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        reserved = {
            attribute.column: f"the column of groups.{name}" for name, attribute in self.groups.items()
        }
        reserved |= dict.fromkeys(self.data.id, "the id")
        reserved[self.data.outcome] = "the outcome"
        if self.data.weight:
            reserved[self.data.weight] = "the sampling weight"
        roles = {code_key(column): role for column, role in reserved.items()}
        for column in self.features.columns:
            if role := roles.get(code_key(column)):
                raise ValueError(
                    f"'{column}' is {role}, so no feature may use it. Remove it from `features`."
                )
        return self
