"""Roles, limits and waivers of the promotion gate."""

from collections.abc import Mapping
from datetime import date
from itertools import combinations
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from fairgate.config.base import Name, Section, Share, is_default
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
    """The role and limits of one between-group test for one class."""

    role: Role
    limits: tuple[float, float]
    interval_limits: tuple[float, float]

    def with_limits(self, limits: tuple[float, float]) -> "Rule":
        """Return a copy with other limits, scaling the interval's limits in proportion."""
        low = self.interval_limits[0] * limits[0] / self.limits[0]
        high = self.interval_limits[1] * limits[1] / self.limits[1]
        return Rule(self.role, limits, (round(low, 9), round(high, 9)))


class Limits(Section):
    limits: Annotated[Band | None, Field(description="Allowed ratios. Default: [0.8, 1.25].")] = None
    interval_limits: Annotated[
        Band | None,
        Field(description="Allowed confidence interval. Default: [0.67, 1.5], scaled with `limits`."),
    ] = None

    def applied_to(self, rule: Rule) -> Rule:
        """Return a copy of a rule, overridden by whichever of these limits are set."""
        rule = rule.with_limits(self.limits or rule.limits)
        return rule._replace(interval_limits=self.interval_limits or rule.interval_limits)


class TestSettings(Limits):
    role: Annotated[Role | None, Field(description="The test's effect on the verdict.")] = None


class Agency(Section):
    share_factor: Annotated[float, Field(gt=1, description="Step 1: a change by this factor fails.")] = 2
    share_points: Annotated[Share, Field(description="Step 1: largest change in a share.")] = 0.3
    found_points: Annotated[Share, Field(description="Step 2: largest difference.")] = 0.1


class Waiver(Section):
    test: Annotated[GroupTest, Field(description="The test.")]
    class_: Annotated[Name, Field(alias="class", description="The error class.")]
    attribute: Annotated[Name, Field(description="An attribute, or a pair: `sex & race`.")]
    group: Annotated[Name, Field(description="The group.")]
    limits: Annotated[Band, Field(description="The wider limits.")]
    reason: Annotated[Name, Field(description="Why it is accepted.")]
    expires: Annotated[date, Field(description="Its last day.")]


class Gate(Limits):
    tests: Annotated[
        dict[Name, dict[GroupTest, TestSettings]], Field(description="Overrides by class, then test.")
    ] = {}
    agency: Annotated[Agency, Field(description="The agency's two-step test.")] = Agency()
    small_group: Annotated[Share, Field(description="Share below which a group is small.")] = 0.02
    min_completion: Annotated[Share, Field(description="Share of cases whose group must be known.")] = 0.7
    random_multiple: Annotated[
        float, Field(ge=1, description="Minimum recall, as a multiple of random selection's.")
    ] = 1.5
    champion_margin: Annotated[Share, Field(description="Allowed loss of recall against the champion.")] = (
        0.02
    )
    champion_interval_margin: Annotated[Share, Field(description="The same for its 95% interval.")] = 0.05
    missing_odds: Annotated[
        float,
        Field(
            ge=1,
            description="Largest odds ratio assumed between missing and observed results.",
            exclude_if=is_default(2),
        ),
    ] = 2
    waivers: Annotated[tuple[Waiver, ...], Field(description="Accepted disparities.")] = ()
    on_champion_failure: Annotated[
        Literal["suspend", "alert"], Field(description="Response to a failed block check.")
    ] = "suspend"

    def rule(self, name: str, effect: Effect, test: GroupTest) -> Rule:
        """Return the rule for one test of a class. Its own settings override the gate's and the defaults."""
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
