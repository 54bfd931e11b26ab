"""The columns that a model may use."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from fairgate.config.base import Name, Section, is_unset
from fairgate.config.codes import column_key
from fairgate.config.data import Names
from fairgate.core.errors import did_you_mean


class DerivedFeature(Section):
    difference: Annotated[tuple[Name, Name] | None, Field(description="First minus second.")] = None
    ratio: Annotated[tuple[Name, Name] | None, Field(description="First divided by second.")] = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.difference or self.ratio or ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.difference is None) == (self.ratio is None):
            raise ValueError("give either `difference: [a, b]` or `ratio: [a, b]`.")
        return self


class PolicyRules(Section):
    file: Annotated[Name, Field(description="Its path in the workspace.")]
    match: Annotated[Names, Field(min_length=1, description="Columns to join on.")]
    year: Annotated[Name, Field(description="Column of each row's starting year.")] = "year"
    numeric: Annotated[Names, Field(description="Its numeric features.")] = ()
    categorical: Annotated[Names, Field(description="Its categorical features.")] = ()


class BuiltFeatures(Section):
    by: Annotated[Name, Field(description="The builder: `snap`.")]
    columns: Annotated[Names, Field(min_length=1, description="Columns that it reads.")]
    numeric: Annotated[Names, Field(min_length=1, description="Which of its features to use.")]


class Features(Section):
    numeric: Annotated[Names, Field(description="Numeric columns.")] = ()
    categorical: Annotated[Names, Field(description="Columns of codes.")] = ()
    dates: Annotated[Names, Field(description="Date columns, used as days before the period.")] = ()
    derived: Annotated[dict[Name, DerivedFeature], Field(description="Features made from two columns.")] = {}
    rules: Annotated[PolicyRules | None, Field(description="A policy table to join.")] = None
    built: Annotated[
        BuiltFeatures | None, Field(description="Programme-specific features.", exclude_if=is_unset)
    ] = None
    optional: Annotated[Names, Field(description="Columns that a file may lack.")] = ()

    @property
    def number_names(self) -> list[str]:
        from_rules = self.rules.numeric if self.rules else ()
        built = self.built.numeric if self.built else ()
        return [*self.numeric, *self.dates, *self.derived, *from_rules, *built]

    @property
    def category_names(self) -> list[str]:
        return [*self.categorical, *(self.rules.categorical if self.rules else ())]

    @property
    def names(self) -> list[str]:
        """Every feature that the model sees."""
        return [*self.number_names, *self.category_names]

    @property
    def columns(self) -> list[str]:
        """Every column of an audit file that a feature is made from."""
        parts = [column for derived in self.derived.values() for column in derived.columns]
        match = self.rules.match if self.rules else ()
        inputs = self.built.columns if self.built else ()
        return list(dict.fromkeys([*self.numeric, *self.categorical, *self.dates, *parts, *match, *inputs]))

    def only(self, names: Collection[str]) -> "Features":
        """Return a copy with only these features, so that scoring needs no unused column."""

        def kept(listed: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in listed if name in names)

        derived = {name: self.derived[name] for name in kept(self.derived)}
        rules = self.rules and self.rules.model_copy(
            update={"numeric": kept(self.rules.numeric), "categorical": kept(self.rules.categorical)}
        )
        built = self.built and self.built.model_copy(update={"numeric": kept(self.built.numeric)})
        # A date that a derived feature is made from must still be read as one.
        parts = {column for each in derived.values() for column in each.columns}
        narrowed = Features(
            numeric=kept(self.numeric),
            categorical=kept(self.categorical),
            dates=tuple(name for name in self.dates if name in names or name in parts),
            derived=derived,
            rules=rules if rules and (rules.numeric or rules.categorical) else None,
            built=built if built and built.numeric else None,
        )
        return narrowed.model_copy(
            update={"optional": tuple(name for name in self.optional if name in narrowed.columns)}
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = Counter(map(column_key, self.names))
        for name in self.names:
            if counts[column_key(name)] > 1:
                raise ValueError(f"'{name}' is listed twice. Keep one.")
        for name in self.optional:
            if name not in self.columns:
                raise ValueError(f"optional '{name}' is not a feature.{did_you_mean(name, self.columns)}")
        return self


class Leakage(Section):
    vouched: Annotated[
        dict[Name, Name], Field(description="Features known before the audit, with reasons.")
    ] = {}
