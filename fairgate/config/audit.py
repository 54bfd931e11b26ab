"""The config for testing someone else's model, or a whole process."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from fairgate.config.base import Name, Section, is_unset
from fairgate.config.classes import Classes, class_by_code, error_classes
from fairgate.config.codes import code_key, column_key
from fairgate.config.data import Codes, Flagging, Names, Reading
from fairgate.config.gate import Gate, Limits, Rule
from fairgate.config.groups import Groups
from fairgate.config.queries import Queries
from fairgate.config.workspace import About
from fairgate.core.errors import did_you_mean


class AuditData(Flagging, Reading):
    outcome: Annotated[Name, Field(description="Column of audit results.")]
    id: Annotated[Names, Field(description="Columns that join a file of scores.")] = ()
    person: Annotated[Names, Field(description="Columns that identify a person or household.")] = ()
    not_person: Annotated[
        Names, Field(description="Columns that only look like a person's id.", exclude_if=is_unset)
    ] = ()
    amount: Annotated[Name | None, Field(description="Column of amounts in error.")] = None
    weight: Annotated[Name | None, Field(description="Column of sampling weights.")] = None
    sample: Annotated[Name | None, Field(description="Column of selection methods.")] = None
    random: Annotated[Codes, Field(description="Its values for random cases.")] = ()
    population: Annotated[
        PositiveInt | None, Field(description="Number of cases that the model chose from.")
    ] = None
    ignore: Annotated[Codes, Field(description="Outcomes to leave out.")] = ()

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        given = [bool(self.sample), bool(self.random), bool(self.population)]
        partly_given = any(given) and not all(given)
        if partly_given or not (self.sample or self.prediction or self.score):
            raise ValueError(
                "give `prediction` or `score` if every row is a random audit, or all of `sample`, `random` "
                "and `population` if the file holds a random sample beside the cases that the model chose."
            )
        if self.sample and (self.score or self.amount):
            raise ValueError(
                "`score` and `amount` need one random sample, in which every case has its flag or score. "
                "Remove them, or `sample`, `random` and `population`."
            )
        if self.sample and self.person:
            raise ValueError(
                "`person` needs one random sample. With two, give each person one row, and remove it."
            )
        found = {column_key(name) for name in (self.outcome, self.amount) if name}
        if self.score and column_key(self.score) in found:
            raise ValueError(f"'{self.score}' is what the audit found. Name the model's column as `score`.")
        return self


class AuditConfig(Section):
    name: Annotated[Name, Field(description="The model under test.")]
    about: Annotated[About, Field(description="What the report says about it.")] = About()
    audit: Annotated[AuditData, Field(description="How the file is read, and what its columns mean.")]
    classes: Annotated[Classes, Field(description="As in a workspace. Capacities may be left out.")]
    groups: Annotated[Groups, Field(description="As in a workspace.")]
    gate: Annotated[Gate, Field(description="As in a workspace.")] = Gate()
    queries: Annotated[Queries, Field(description="As in a workspace.")] = {}

    @property
    def sought_class(self) -> str | None:
        """The class that the scores or flags are for: the one named, or else the only candidate."""
        errors = error_classes(self.classes)
        own_column = [name for name in errors if self.audit.score in (f"p_{name}", f"expected_{name}")]
        adverse = [name for name, outcome in errors.items() if outcome.effect == "adverse"]
        possible = own_column or adverse or list(errors)
        return self.audit.class_ or (possible[0] if len(possible) == 1 else None)

    @property
    def capacity(self) -> float | None:
        """The share of cases to flag. None if a threshold is set."""
        if self.audit.threshold is not None or self.sought_class is None:
            return None
        return self.audit.capacity or self.classes[self.sought_class].capacity

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.gate.check_against(self.classes, self.groups)
        data, errors = self.audit, error_classes(self.classes)
        if data.class_ and data.class_ not in errors:
            hint = did_you_mean(data.class_, errors) or f" Use one of: {', '.join(errors)}."
            raise ValueError(f"audit.class: '{data.class_}' is not an error class.{hint}")
        if data.sample and not (data.prediction or data.class_) and len(errors) > 1:
            raise ValueError(
                "with several error classes, `audit.prediction` must say what each was chosen for."
            )
        if data.score and self.sought_class is None:
            raise ValueError("with several error classes, `audit.class` must say which the scores are for.")
        if data.score and not data.prediction and data.threshold is None and self.capacity is None:
            raise ValueError(
                "`audit.score` needs `audit.threshold` or `audit.capacity`, to say where to cut."
            )
        owners = class_by_code(self.classes)
        for name in self.classes:
            if self.audit.prediction and owners.get(code_key(name), name) != name:
                raise ValueError(f"'{name}' is a class and also a value of another class. Rename the class.")
        return self


class ProcessData(Reading):
    stages: Annotated[Names, Field(min_length=1, description="True-or-false columns, in order.")]
    count: Annotated[Name | None, Field(description="Column of people per row.")] = None
    person: Annotated[Names, Field(description="Columns that identify a person or household.")] = ()
    not_person: Annotated[Names, Field(description="Columns that only look like a person's id.")] = ()

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.count and self.person:
            raise ValueError(
                "a row of counts stands for many people, so it has no `person`. Keep one of the two."
            )
        columns = [column_key(name) for name in (*self.stages, self.count) if name]
        if len(set(columns)) < len(columns):
            raise ValueError("`stages` and `count` name one column twice. Give each its own.")
        return self


class ProcessConfig(Section):
    name: Annotated[Name, Field(description="The process under test.")]
    about: Annotated[About, Field(description="What the report says about it.")] = About()
    audit: Annotated[ProcessData, Field(description="How the file is read, and what its columns mean.")]
    groups: Annotated[Groups, Field(description="As in a workspace.")]
    gate: Annotated[Limits, Field(description="The limits of every ratio.")] = Limits()
    queries: Annotated[Queries, Field(description="As in a workspace.")] = {}

    @property
    def rule(self) -> Rule:
        gate = Gate(limits=self.gate.limits, interval_limits=self.gate.interval_limits)
        return gate.rule("", "adverse", "selection_rate")

    @model_validator(mode="before")
    @classmethod
    def _refuse_outcomes(cls, given: Any) -> Any:
        data = given.get("audit") if isinstance(given, dict) else None
        if isinstance(data, dict) and ("classes" in given or {"outcome", "prediction", "score"} & set(data)):
            raise ValueError(
                "`audit.stages` and `audit.count` test a process, which has no `classes`, `outcome`, "
                "`prediction` or `score`. Remove those, or test the model with a config of its own."
            )
        return given
