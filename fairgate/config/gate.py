"""Roles, limits and waivers of the promotion gate."""

from collections.abc import Mapping
from datetime import date
from itertools import combinations
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from fairgate.config.base import Name, Section, Share
from fairgate.config.classes import Effect, OutcomeClass, error_classes
from fairgate.config.fairness_tests import FAIRNESS_TESTS, GROUP_TESTS, GroupTest, Role
from fairgate.config.groups import AND, UNKNOWN, Attribute
from fairgate.core.errors import did_you_mean


def _check_band(band: tuple[float, float]) -> tuple[float, float]:
    if not 0 < band[0] < 1 < band[1]:
        raise ValueError("give a low limit between 0 and 1 and a high limit above 1, as in [0.8, 1.25].")
    return band


Band = Annotated[tuple[float, float], AfterValidator(_check_band)]


def _contains(outer: tuple[float, float], inner: tuple[float, float]) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


class Rule(NamedTuple):
    """What one between-group test of one class must meet."""

    role: Role
    limits: tuple[float, float]
    interval_limits: tuple[float, float]

    def with_limits(self, limits: tuple[float, float]) -> "Rule":
        """Copy the rule with other limits. The interval's limits keep their proportion to them."""
        low = self.interval_limits[0] * limits[0] / self.limits[0]
        high = self.interval_limits[1] * limits[1] / self.limits[1]
        return Rule(self.role, limits, (round(low, 9), round(high, 9)))


class Limits(Section):
    limits: Annotated[Band | None, Field(description="Where a ratio may lie. [0.8, 1.25] unless set.")] = None
    interval_limits: Annotated[
        Band | None,
        Field(description="Where its interval must lie to pass. [0.67, 1.5], moving with `limits`."),
    ] = None

    def applied_to(self, rule: Rule) -> Rule:
        """Copy a rule with whichever of these limits are set."""
        rule = rule.with_limits(self.limits or rule.limits)
        return rule._replace(interval_limits=self.interval_limits or rule.interval_limits)


class TestSettings(Limits):
    role: Annotated[Role | None, Field(description="`block` can fail a model; `refer` asks for review.")] = (
        None
    )


class Agency(Section):
    share_factor: Annotated[
        float, Field(gt=1, description="Step 1 fails if a share is multiplied or divided by this.")
    ] = 2
    share_points: Annotated[Share, Field(description="Step 1 also fails if it moves by more than this.")] = (
        0.3
    )
    found_points: Annotated[Share, Field(description="Step 2 fails beyond this difference.")] = 0.1


class Waiver(Section):
    test: Annotated[GroupTest, Field(description="The between-group test.")]
    class_: Annotated[Name, Field(alias="class", description="The error class.")]
    attribute: Annotated[Name, Field(description="The attribute, or a pair as in `sex & race`.")]
    group: Annotated[Name, Field(description="The group, as the report names it.")]
    limits: Annotated[Band, Field(description="The wider limits.")]
    reason: Annotated[Name, Field(description="Why the agency accepts this disparity.")]
    expires: Annotated[date, Field(description="The last day on which it counts.")]


class Gate(Limits):
    tests: Annotated[
        dict[Name, dict[GroupTest, TestSettings]], Field(description="Roles and limits by class, then test.")
    ] = {}
    agency: Annotated[Agency, Field(description="Thresholds of the agency's two-step test.")] = Agency()
    small_group: Annotated[Share, Field(description="A group surely below this share is small.")] = 0.02
    min_completion: Annotated[Share, Field(description="Share of cases whose group must be known.")] = 0.7
    random_multiple: Annotated[
        float, Field(ge=1, description="Recall must reach this many times that of random picks.")
    ] = 1.5
    champion_margin: Annotated[Share, Field(description="Recall that may be lost to the champion.")] = 0.02
    champion_interval_margin: Annotated[Share, Field(description="The same for the 95% interval.")] = 0.05
    missing_odds: Annotated[
        float,
        Field(
            ge=1,
            description="How far the odds of an error among missing results may be from those observed, "
            "as a factor.",
            # Older records lack this setting, and their hashes must not change.
            exclude_if=lambda value: value == 2,
        ),
    ] = 2
    waivers: Annotated[tuple[Waiver, ...], Field(description="Disparities that the agency accepts.")] = ()
    on_champion_failure: Annotated[
        Literal["suspend", "alert"], Field(description="What follows when the champion fails a block check.")
    ] = "suspend"

    def rule(self, name: str, effect: Effect, test: GroupTest) -> Rule:
        """Give the rule for one test of a class: its own settings, over the gate's, over the defaults."""
        own = self.tests.get(name, {}).get(test, TestSettings())
        role = own.role or FAIRNESS_TESTS[test].roles.get(effect, "report")
        return own.applied_to(self.applied_to(Rule(role, (0.8, 1.25), (0.67, 1.5))))

    @model_validator(mode="after")
    def _check_margins(self) -> Self:
        if self.champion_interval_margin < self.champion_margin:
            raise ValueError("`champion_interval_margin` must be at least `champion_margin`.")
        return self

    def check_against(self, classes: Mapping[str, OutcomeClass], groups: Mapping[str, Attribute]) -> None:
        """Raise unless every class, attribute and group that the gate's settings name exists."""
        effects = {name: outcome.effect for name, outcome in error_classes(classes).items() if outcome.effect}
        for name in [*self.tests, *(waiver.class_ for waiver in self.waivers)]:
            if name not in effects:
                raise ValueError(f"gate: '{name}' is not an error class.{did_you_mean(name, effects)}")
        for name, effect in effects.items():
            for test in GROUP_TESTS:
                rule = self.rule(name, effect, test)
                if not _contains(rule.interval_limits, rule.limits):
                    raise ValueError(f"gate: `interval_limits` of {name}, {test} must contain its `limits`.")
        self._check_waivers(effects, groups)

    def _check_waivers(self, effects: Mapping[str, Effect], groups: Mapping[str, Attribute]) -> None:
        attributes = [*groups, *(AND.join(pair) for pair in combinations(groups, 2))]
        seen = set()
        for waiver in self.waivers:
            if waiver.attribute not in attributes:
                raise ValueError(
                    f"gate.waivers: '{waiver.attribute}' is not one of: {', '.join(attributes)}."
                )
            labels = groups[waiver.attribute].labels if waiver.attribute in groups else []
            if labels and waiver.group not in [*labels, UNKNOWN]:
                raise ValueError(f"gate.waivers: '{waiver.group}' is not one of: {', '.join(labels)}.")
            usual = self.rule(waiver.class_, effects[waiver.class_], waiver.test).limits
            if waiver.limits == usual or not _contains(waiver.limits, usual):
                raise ValueError(f"gate.waivers: `limits` must be wider than the usual {list(usual)}.")
            subject = (waiver.test, waiver.class_, waiver.attribute, waiver.group)
            if subject in seen:
                raise ValueError(f"gate.waivers: there are two for {', '.join(subject)}. Keep one.")
            seen.add(subject)
