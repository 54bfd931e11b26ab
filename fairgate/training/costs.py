"""Cost-sensitive training: tune a cost for each group until its ratio is inside the limits.

A cost belongs to one block check. In training, it multiplies by exp(cost) the weight of the group's cases on
which the model can make that check's mistake: those without the error for the false positive rate, and those
with it for recall. Ratios and limits are natural logarithms throughout. A *gap* is a ratio that is outside
the limits and statistically significant.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairgate.audits.cases import Cases
from fairgate.fairness.intervals import Floats
from fairgate.gate.results import Assessment, Check

_MAX_LOG_RATIO = math.log(100)
"""The absolute log ratio used in place of a ratio of zero or infinity."""
_MARGIN = math.sqrt(2)
"""The standard error of the difference between two years' ratios, in units of one year's standard error."""
_TOLERANCE = 0.05
_FIRST_SLOPE = 0.8
"""The assumed change in the log ratio per unit of cost, until a fit measures it."""
_LARGEST_STEP = 1.5
_LARGEST_COST = 3


@dataclass(frozen=True)
class LogRatio:
    """A block check's log ratio. `shift` corrects the optimism of measuring it on training rows."""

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
        """The absolute log ratio. A small group's estimate is noisy, so it uses the limit nearer to 0."""
        if self.check.must_pass:
            return abs(self.value)
        return _distance(-self.shift, (_log(self.check.low or 0), _log(self.check.high)))

    @property
    def is_outside(self) -> bool:
        return _distance(self.value, self.limits) > 0

    @property
    def is_gap(self) -> bool:
        """Whether the ratio is outside the limits, and statistically significant.

        Small groups and intersections are many, so they get the gate's stricter test for failing.
        """
        check = self.check
        if not check.must_pass:
            return self._excludes(check.wide_low, check.wide_high, self.limits)
        return self.is_outside and (
            self._excludes(check.low, check.high, self.limits)
            or self._excludes(check.wide_low, check.wide_high, (0, 0))
        )

    @property
    def target(self) -> tuple[float, float]:
        """The target range: the limits, narrowed by a margin for sampling error. With few audits it is near
        parity.
        """
        (low, high), error = self.limits, self.standard_error
        return (
            min(low + _MARGIN * error, max(-_TOLERANCE, low)),
            max(high - _MARGIN * error, min(_TOLERANCE, high)),
        )

    @property
    def distance_to_target(self) -> float:
        """The distance from the target range, or 0 inside it."""
        return _distance(self.value, self.target)

    def _excludes(self, low: float | None, high: float | None, band: tuple[float, float]) -> bool:
        return _log(low or 0) + self.shift > band[1] or _log(high) + self.shift < band[0]


LogRatios = Mapping[str, LogRatio]
"""Log ratios by the check's name."""


def block_ratios(assessment: Assessment) -> dict[str, LogRatio]:
    """Return the log ratio of each between-group check that can fail a model."""
    parts = {
        (attribute.attribute, group.group): tuple(zip(attribute.parts, group.parts, strict=True))
        for attribute in assessment.attributes
        for group in attribute.groups
    }
    return {
        check.name: LogRatio(check, parts[check.attribute or "", check.group or ""])
        for check in assessment.checks
        if check.between_groups and check.role == "block"
    }


def find_gaps(ratios: LogRatios) -> list[str]:
    """Name the gaps, widest first. An intersection is left out if one of its groups has the same gap."""
    gaps = {name: ratio for name, ratio in ratios.items() if ratio.is_gap}
    whole = {(each.check.test, each.check.class_, *each.parts) for each in gaps.values()}

    def follows_a_group(ratio: LogRatio) -> bool:
        subjects = ((ratio.check.test, ratio.check.class_, part) for part in ratio.parts)
        return len(ratio.parts) > 1 and any(subject in whole for subject in subjects)

    own = [name for name, ratio in gaps.items() if not follows_a_group(ratio)]
    return sorted(own, key=lambda name: (not gaps[name].check.must_pass, -gaps[name].size))


def worsened_checks(before: LogRatios, after: LogRatios) -> list[str]:
    """Name the checks that a change moved outside the limits, to their other side, or much further out."""
    old_gaps, new_gaps = find_gaps(before), find_gaps(after)

    def is_pushed_out(name: str) -> bool:
        old, new = before[name], after[name]
        if name in old_gaps:
            widened = abs(new.value) > abs(old.value) + max(2 * old.standard_error, old.limits[1])
            return new.is_outside and (old.value * new.value < 0 or widened)
        if name not in new_gaps:
            return False
        # If the ratio was already outside but not significantly, blame the change only if the ratio grew.
        grew = abs(new.value) > abs(old.value) + old.standard_error
        return not old.is_outside or old.value * new.value < 0 or grew

    return [name for name in after if is_pushed_out(name)]


def cost_weights(cases: Cases, costs: Mapping[str, float], ratios: LogRatios, classes: list[str]) -> Floats:
    """Return the case weights under these costs. Each class keeps its total weight."""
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
class _GroupCost:
    """The current cost for one check."""

    start: LogRatio
    """The ratio before any cost was applied."""
    push: float = 0
    """The absolute cost. Its sign is whichever moves the ratio towards the limits."""

    @property
    def side(self) -> float:
        return math.copysign(1, self.start.value)

    @property
    def cost(self) -> float:
        raises_ratio = self.start.check.test in ("recall", "precision")
        return self.push * (-self.side if raises_ratio else self.side)

    def beyond(self, ratio: LogRatio, band: tuple[float, float]) -> float:
        """Return the distance left to the nearer end of a range. It is negative beyond that end."""
        return self.side * (ratio.value - band[self.side > 0])

    def slope(self, ratio: LogRatio) -> float:
        if self.push < 0.3:  # A small cost's effect is lost in the noise of a refit.
            return _FIRST_SLOPE
        return self.side * (self.start.value - ratio.value) / self.push

    def is_futile(self, ratio: LogRatio) -> bool:
        """Return whether, at the slope so far, even the largest cost would leave the ratio outside the
        limits.
        """
        reach = max(self.slope(ratio), 0) * (_LARGEST_COST - self.push)
        return self.push >= 1 and self.beyond(ratio, ratio.limits) > reach

    def moved(self, ratio: LogRatio) -> "_GroupCost":
        """Take a secant step towards a point just inside the target range. More would lose recall."""
        to_go = self.beyond(ratio, ratio.target) + _TOLERANCE
        if abs(to_go) <= _TOLERANCE:
            return self
        step = np.clip(to_go / max(self.slope(ratio), 0.2), -_LARGEST_STEP, _LARGEST_STEP)
        return replace(self, push=round(float(np.clip(self.push + step, 0, _LARGEST_COST)), 2))


class CostTuner:
    """Updates the costs of all groups with a gap after each fit."""

    def __init__(self) -> None:
        self._costs: dict[str, _GroupCost] = {}
        self.futile: set[str] = set()
        """The checks whose cost was taken away again, because the features hardly tell the groups apart."""

    def next_costs(self, ratios: LogRatios, *, take_new_gaps: bool) -> dict[str, float]:
        """Return the next costs to try, given the ratios under the last. They repeat once they have
        converged.
        """
        self.futile |= {name for name, state in self._costs.items() if state.is_futile(ratios[name])}
        gaps = find_gaps(ratios) if take_new_gaps else []
        costs = {name: _GroupCost(ratios[name]) for name in gaps} | self._costs
        self._costs = {
            name: state.moved(ratios[name]) for name, state in costs.items() if name not in self.futile
        }
        return {name: state.cost for name, state in self._costs.items() if state.push}


def _log(ratio: float | None) -> float:
    """Return the log of a ratio, with zero and None (no upper limit) mapped to finite values."""
    if ratio is None:
        return _MAX_LOG_RATIO
    return max(math.log(ratio), -_MAX_LOG_RATIO) if ratio > 0 else -_MAX_LOG_RATIO


def _distance(value: float, band: tuple[float, float]) -> float:
    return max(band[0] - value, value - band[1], 0)
