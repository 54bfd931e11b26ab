"""The config for testing someone else's model."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from fairgate.config.base import Name, Section
from fairgate.config.classes import Classes, class_by_code, error_classes
from fairgate.config.codes import code_key
from fairgate.config.data import Codes, Reading
from fairgate.config.gate import Gate
from fairgate.config.groups import Groups
from fairgate.config.workspace import About


class AuditData(Reading):
    outcome: Annotated[Name, Field(description="The column with the audit's finding.")]
    prediction: Annotated[
        Name | None, Field(description="The column with the predicted class: its name or one of its values.")
    ] = None
    weight: Annotated[Name | None, Field(description="The column with the sampling weight.")] = None
    sample: Annotated[Name | None, Field(description="The column that says how a case was chosen.")] = None
    random: Annotated[Codes, Field(description="Its values for random cases; the model chose the rest.")] = ()
    population: Annotated[PositiveInt | None, Field(description="Cases that the model chose from.")] = None
    ignore: Annotated[Codes, Field(description="Outcomes to leave out, such as cases never checked.")] = ()

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        given = [bool(self.sample), bool(self.random), bool(self.population)]
        partly_given = any(given) and not all(given)
        if partly_given or not (self.sample or self.prediction):
            raise ValueError(
                "give `prediction` if every row has a predicted class, or all of `sample`, `random` and "
                "`population` if the file holds a random sample beside the cases that the model chose."
            )
        return self


class AuditConfig(Section):
    name: Annotated[Name, Field(description="The model under test.")]
    about: Annotated[About, Field(description="What the report says about it.")] = About()
    audit: Annotated[AuditData, Field(description="How the file is read, and what its columns mean.")]
    classes: Annotated[Classes, Field(description="As in a workspace, without capacities.")]
    groups: Annotated[Groups, Field(description="As in a workspace.")]
    gate: Annotated[Gate, Field(description="As in a workspace.")] = Gate()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.gate.check_against(self.classes, self.groups)
        if not self.audit.prediction and len(error_classes(self.classes)) > 1:
            raise ValueError(
                "with several error classes, `audit.prediction` must say what each was chosen for."
            )
        owners = class_by_code(self.classes)
        for name in self.classes:
            if self.audit.prediction and owners.get(code_key(name), name) != name:
                raise ValueError(f"'{name}' is a class and also a value of another class. Rename the class.")
        return self
