"""The attributes, such as sex or age, whose groups must be treated alike."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from fairgate.config.base import Name, Section
from fairgate.config.codes import Code, code_key, owners_of_codes
from fairgate.core.errors import did_you_mean

UNKNOWN = "unknown"
AND = " & "
"""Joins the two halves of an intersection's name."""

Grouping = dict[Name, tuple[Code, ...]]


class Attribute(Section):
    column: Annotated[Name, Field(description="The attribute's column.")]
    reference: Annotated[Code | None, Field(description="The group to compare others with.")] = None
    values: Annotated[Grouping | None, Field(description="Codes by group. Use `unknown` for unrecorded.")] = (
        None
    )
    values_from: Annotated[
        dict[int, Grouping], Field(description="By starting year: replacements for `values`.")
    ] = {}
    bands: Annotated[
        tuple[float, ...] | None, Field(min_length=1, description="Numbers at which new groups start.")
    ] = None

    @property
    def labels(self) -> list[str]:
        """The groups that the config names. Empty if each value in the data is its own group."""
        if self.bands:
            return _band_labels(self.bands)
        groupings = [self.values or {}, *self.values_from.values()]
        names = dict.fromkeys(name for grouping in groupings for name in grouping)
        return [name for name in names if code_key(name) != UNKNOWN]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bands and self.values:
            raise ValueError("give `bands` or `values`, not both.")
        if self.values_from and not self.values:
            raise ValueError("`values_from` needs `values` for the years before it.")
        if self.bands and any(low >= high for low, high in pairwise(self.bands)):
            raise ValueError("`bands` must rise, as in [25, 55].")
        for grouping in [self.values or {}, *self.values_from.values()]:
            owners_of_codes(grouping)
        if self.reference is not None and code_key(self.reference) == UNKNOWN:
            raise ValueError("`unknown` cannot be the reference. Name a group whose members are known.")
        if self.reference is not None and self.labels and self.reference not in self.labels:
            raise ValueError(
                f"the reference '{self.reference}' is not one of the groups: {', '.join(self.labels)}."
                + did_you_mean(self.reference, self.labels)
            )
        return self


def _band_labels(bands: tuple[float, ...]) -> list[str]:
    """Name the bands: [25, 55] gives "<25", "25-54" and "55+"."""
    if all(edge.is_integer() for edge in bands):
        middle = [f"{low:.0f}-{high - 1:.0f}" for low, high in pairwise(bands)]
    else:
        middle = [f"{low:.15g}-<{high:.15g}" for low, high in pairwise(bands)]
    return [f"<{bands[0]:.15g}", *middle, f"{bands[-1]:.15g}+"]


def _check_groups(groups: dict[str, Attribute]) -> dict[str, Attribute]:
    if not groups:
        raise ValueError("name at least one attribute, such as `sex: {column: sex}`. The gate needs groups.")
    if any(AND in name for name in groups):
        raise ValueError("an attribute's name may not hold '&', which marks intersections. Rename it.")
    return groups


Groups = Annotated[dict[Name, Attribute], AfterValidator(_check_groups)]
