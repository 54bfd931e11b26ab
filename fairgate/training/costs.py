"""Steer each group's cost until its ratio is inside the limits.

A cost belongs to one block check. In training, it multiplies by exp(cost) the weight of the group's cases
on which the model can make that check's mistake: those without the error for wrong flags, and those with
it for recall. Ratios and their limits are natural logarithms throughout.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairgate.audits.cases import Cases
from fairgate.fairness.intervals import Floats
from fairgate.gate.results import Assessment, Check

_WIDEST = math.log(100)
"""Stands for a ratio of zero, or one with no end."""
_MARGIN = math.sqrt(2)
"""In this year's standard errors: one standard error of the difference between two years' ratios."""
_TOLERANCE = 0.05
_FIRST_SLOPE = 0.8
"""How far a unit of cost is taken to move a ratio, until a fit shows how far it does."""
_LARGEST_STEP = 1.5
_LARGEST_COST = 3


@dataclass(frozen=True)
class Ratio:
    """A block check's ratio. `shift` corrects it for having been measured on training rows."""

    check: Check
    parts: tuple[tuple[str, str], ...]
    """Each attribute with its group: two for an intersection."""
    shift: float = 0

    @property
    def value(self) -> float:
        if self.check.value is None:  # The reference group's rate is zero.
            return _log(max(self.check.low or 1, 1)) + self.shift
        return _log(self.check.value or min(self.check.high or 1, 1)) + self.shift

    @property
    def limits(self) -> tuple[float, float]:
        return _log(self.check.limit_low or 0), _log(self.check.limit_high)

    @property
    def standard_error(self) -> float:
        return (_log(self.check.high) - _log(self.check.low or 0)) / (2 * 1.96)

    @property
    def size(self) -> float:
        """The disparity. A small group's estimate is noisy, so it counts by its interval's nearer end."""
        if self.check.must_pass:
            return abs(self.value)
        return _distance(-self.shift, (_log(self.check.low or 0), _log(self.check.high)))

    @property
    def is_outside(self) -> bool:
        return _distance(self.value, self.limits) > 0

    @property
    def is_gap(self) -> bool:
        """Whether it is outside the limits, and chance does not explain that.

        The test is stricter for small groups and intersections, which are many: the gate's own for failing.
        """
        check = self.check
        if not check.must_pass:
            return self._excludes(check.wide_low, check.wide_high, self.limits)
        return self.is_outside and (
            self._excludes(check.low, check.high, self.limits)
            or self._excludes(check.wide_low, check.wide_high, (0, 0))
        )

    @property
    def aim(self) -> tuple[float, float]:
        """The limits, drawn in by a margin for chance. With few audits that leaves only parity."""
        (low, high), error = self.limits, self.standard_error
        return (
            min(low + _MARGIN * error, max(-_TOLERANCE, low)),
            max(high - _MARGIN * error, min(_TOLERANCE, high)),
        )

    @property
    def miss(self) -> float:
        """How far it lies outside the aim."""
        return _distance(self.value, self.aim)

    def _excludes(self, low: float | None, high: float | None, band: tuple[float, float]) -> bool:
        return _log(low or 0) + self.shift > band[1] or _log(high) + self.shift < band[0]


Ratios = Mapping[str, Ratio]
"""By the check's name."""


def block_ratios(assessment: Assessment) -> dict[str, Ratio]:
    """The ratio of each between-group check that can fail a model."""
    parts = {
        (attribute.attribute, group.group): tuple(zip(attribute.parts, group.parts, strict=True))
        for attribute in assessment.attributes
        for group in attribute.groups
    }
    return {
        check.name: Ratio(check, parts[check.attribute or "", check.group or ""])
        for check in assessment.checks
        if check.between_groups and check.role == "block"
    }


def find_gaps(ratios: Ratios) -> list[str]:
    """Name the gaps, widest first. An intersection is left out while one of its groups has that gap too."""
    gaps = {name: ratio for name, ratio in ratios.items() if ratio.is_gap}
    whole = {(each.check.test, each.check.class_, *each.parts) for each in gaps.values()}

    def follows_a_group(ratio: Ratio) -> bool:
        subjects = ((ratio.check.test, ratio.check.class_, part) for part in ratio.parts)
        return len(ratio.parts) > 1 and any(subject in whole for subject in subjects)

    own = [name for name, ratio in gaps.items() if not follows_a_group(ratio)]
    return sorted(own, key=lambda name: (not gaps[name].check.must_pass, -gaps[name].size))


def pushed_out(before: Ratios, after: Ratios) -> list[str]:
    """Name the checks that a change took outside the limits, across to their other side, or much further."""
    old_gaps, new_gaps = find_gaps(before), find_gaps(after)

    def is_pushed_out(name: str) -> bool:
        old, new = before[name], after[name]
        if name in old_gaps:
            widened = abs(new.value) > abs(old.value) + max(2 * old.standard_error, old.limits[1])
            return new.is_outside and (old.value * new.value < 0 or widened)
        if name not in new_gaps:
            return False
        # A ratio that was outside already, by what could be chance, is the change's doing only if it grew.
        grew = abs(new.value) > abs(old.value) + old.standard_error
        return not old.is_outside or old.value * new.value < 0 or grew

    return [name for name in after if is_pushed_out(name)]


def cost_weights(cases: Cases, costs: Mapping[str, float], ratios: Ratios, classes: list[str]) -> Floats:
    """Weigh the cases by the costs. Each class keeps its total weight, so that only the groups move."""
    exponents = np.zeros(len(cases))
    for name, cost in costs.items():
        check = ratios[name].check
        members = np.all([cases.groups[column] == group for column, group in ratios[name].parts], axis=0)
        has_error = cases.labels == classes.index(check.class_)
        exponents[members & (has_error if check.test == "recall" else ~has_error)] += cost
    weights = cases.weights * np.exp(exponents)
    before, after = (np.bincount(cases.labels, each)[cases.labels] for each in (cases.weights, weights))
    return np.asarray(weights * before / after)


@dataclass(frozen=True)
class _Lever:
    start: Ratio
    """The ratio before it had a cost."""
    push: float = 0
    """The size of the cost. Its sign is whichever moves the ratio towards the limits."""

    @property
    def side(self) -> float:
        return math.copysign(1, self.start.value)

    @property
    def cost(self) -> float:
        raises_ratio = self.start.check.test in ("recall", "precision")
        return self.push * (-self.side if raises_ratio else self.side)

    def beyond(self, ratio: Ratio, band: tuple[float, float]) -> float:
        """How far the ratio has still to go to the nearer end of a band. Negative once it is past."""
        return self.side * (ratio.value - band[self.side > 0])

    def slope(self, ratio: Ratio) -> float:
        if self.push < 0.3:  # A small cost's effect is lost in the noise of a refit.
            return _FIRST_SLOPE
        return self.side * (self.start.value - ratio.value) / self.push

    def is_futile(self, ratio: Ratio) -> bool:
        """Whether, at the rate so far, even the largest cost would leave the ratio outside the limits."""
        reach = max(self.slope(ratio), 0) * (_LARGEST_COST - self.push)
        return self.push >= 1 and self.beyond(ratio, ratio.limits) > reach

    def moved(self, ratio: Ratio) -> "_Lever":
        """Take a secant step towards a point just inside the aim. Any further would cost recall."""
        to_go = self.beyond(ratio, ratio.aim) + _TOLERANCE
        if abs(to_go) <= _TOLERANCE:
            return self
        step = np.clip(to_go / max(self.slope(ratio), 0.2), -_LARGEST_STEP, _LARGEST_STEP)
        return replace(self, push=round(float(np.clip(self.push + step, 0, _LARGEST_COST)), 2))


class Steering:
    """The costs of all groups with a gap, moved together after each fit."""

    def __init__(self) -> None:
        self._levers: dict[str, _Lever] = {}
        self.futile: set[str] = set()
        """The checks whose cost was taken away again, because the features hardly tell the groups apart."""

    def next_costs(self, ratios: Ratios, *, take_new_gaps: bool) -> dict[str, float]:
        """Give the next costs to try, from the ratios under the last. They repeat once all are settled."""
        self.futile |= {name for name, lever in self._levers.items() if lever.is_futile(ratios[name])}
        gaps = find_gaps(ratios) if take_new_gaps else []
        levers = {name: _Lever(ratios[name]) for name in gaps} | self._levers
        self._levers = {
            name: lever.moved(ratios[name]) for name, lever in levers.items() if name not in self.futile
        }
        return {name: lever.cost for name, lever in self._levers.items() if lever.push}


def _log(ratio: float | None) -> float:
    """None is an interval's missing upper end."""
    if ratio is None:
        return _WIDEST
    return max(math.log(ratio), -_WIDEST) if ratio > 0 else -_WIDEST


def _distance(value: float, band: tuple[float, float]) -> float:
    return max(band[0] - value, value - band[1], 0)
