"""The outcomes that an audit can find."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from fairgate.config.base import Name, Section, Share, is_default
from fairgate.config.codes import Code, owners_of_codes

Effect = Literal["adverse", "helpful", "neutral"]


class OutcomeClass(Section):
    values: Annotated[tuple[Code, ...], Field(min_length=1, description="Outcome values in this class.")]
    effect: Annotated[Effect | None, Field(description="A flag's effect on the claimant.")] = None
    capacity: Annotated[float | None, Field(gt=0, lt=1, description="Share of cases to flag.")] = None
    cases_per_month: Annotated[
        float | None, Field(gt=0, description="Replaces `capacity`. Needs `retrain --caseload`.")
    ] = None
    min_recall: Annotated[Share | None, Field(description="Lowest acceptable recall.")] = None
    rank_by: Annotated[
        Literal["probability", "money"],
        Field(description="How cases are ranked.", exclude_if=is_default("probability")),
    ] = "probability"

    @property
    def moves_money(self) -> bool:
        return self.effect in ("adverse", "helpful")


def error_classes(classes: Mapping[str, OutcomeClass]) -> dict[str, OutcomeClass]:
    return {name: outcome for name, outcome in classes.items() if outcome.effect}


def correct_class(classes: Mapping[str, OutcomeClass]) -> str:
    """Return the name of the class without error."""
    return next(name for name, outcome in classes.items() if not outcome.effect)


def class_by_code(classes: Mapping[str, OutcomeClass]) -> dict[str, str]:
    """Return the class of each outcome value, by the value's `code_key`."""
    return owners_of_codes({name: outcome.values for name, outcome in classes.items()})


def _check_classes(classes: dict[str, OutcomeClass]) -> dict[str, OutcomeClass]:
    errors = error_classes(classes)
    if len(classes) - len(errors) != 1 or not errors:
        raise ValueError(
            "exactly one class must have no `effect` (the cases without error), "
            "and at least one must have an effect: adverse, helpful or neutral."
        )
    correct = correct_class(classes)
    if classes[correct].model_dump(exclude={"values"}, exclude_none=True):
        raise ValueError(f"'{correct}' has no `effect`, so it is never flagged. Remove all but its `values`.")
    class_by_code(classes)
    return classes


Classes = Annotated[dict[Name, OutcomeClass], AfterValidator(_check_classes)]
