"""Power calculations: how many more audits would settle an inconclusive check. They affect no verdict."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from scipy.special import ndtr, ndtri

from fairgate.gate.alpha_spending import EQUIVALENCE_ALPHA, CheckKind, Look, allocate_look, alpha_by_kind
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check, Prospect, SizeOutlook
from fairgate.gate.wording import describe_group

SIZES = (100, 250, 500, 1000, 1500, 2000, 3000, 5000, 7500, 10_000, 15_000, 20_000)
LIKELY = 0.8
"""The target power."""
ASSUMED_CASELOAD = 100_000
_DOUBLED = 2
_MAX_PROBABILITY = 0.99
"""The approximations are too rough to report a higher probability."""
_Z_95 = 1.96


def followed_classes(policy: Policy) -> list[str]:
    """Return the classes whose false positive rate can prevent a pass. A sample is mostly of their flags."""
    rules = {
        name: policy.gate.rule(name, effect, "false_positive_rate") for name, effect in policy.effects.items()
    }
    return [name for name, rule in rules.items() if rule.role != "report"]


@dataclass(frozen=True)
class Outlook:
    """The power of a follow-up sample for an assessment's inconclusive checks.

    It uses normal approximations on the log scale, and assumes that every group has the overall rates. The
    results so far remain in the estimate, so a new sample moves it only by its share of the information.
    """

    assessment: Assessment
    policy: Policy
    others: float
    """The proportion of a sample that is unflagged."""
    caseload: int = ASSUMED_CASELOAD
    earlier_samples: Sequence[int] = ()
    """The sizes of the samples drawn so far."""
    small_groups: Collection[tuple[str, str]] = ()
    """The (attribute, group) pairs that the caseload shows to be small, and that need not pass."""
    has_caseload: bool = True
    """Whether the assessment already has the flag rates of a caseload."""
    pooled: bool = True
    """False if the sample is from another period than the results so far, and is judged without them."""

    @property
    def open_checks(self) -> list[Check]:
        """The checks that need a review for lack of evidence, and that a follow-up sample can settle."""
        return [
            check
            for check in self.assessment.checks
            if check.test == "false_positive_rate"
            and check.leads_to == "review"
            and check.status != "fail"
            and (check.attribute, check.group) not in self.small_groups
        ]

    def notes(self, largest: int) -> list[str]:
        """Name the open checks that a sample of up to `largest` audits is unlikely to clear."""
        gaps = [check for check in self.open_checks if check.suggests_gap]
        unlikely = [
            check
            for check in self.open_checks
            if not check.suggests_gap and self.power_to_clear(check, max(largest, 1)) < LIKELY
        ]
        sentences = [
            (gaps, "The interval already lies outside the limits, so more audits would not clear"),
            (unlikely, "No sample of this caseload is likely to clear"),
        ]
        return [
            f"{opening}: {', '.join(describe_group(each.group, each.attribute) for each in checks)}."
            for checks, opening in sentences
            if checks
        ]

    def prospects(self) -> list[Prospect]:
        return [
            Prospect(
                class_name=check.class_,
                attribute=check.attribute or "",
                group=check.group or "",
                to_clear=next((n for n in SIZES if self.power_to_clear(check, n) >= LIKELY), None),
                to_show_doubling=next(
                    (n for n in SIZES if self.power_to_detect_doubling(check, n) >= LIKELY), None
                ),
            )
            for check in self.open_checks
        ]

    def at_size(self, audits: int) -> SizeOutlook:
        cleared = [self.power_to_clear(check, audits) for check in self.open_checks]
        shown = [self.power_to_detect_doubling(check, audits) for check in self.open_checks]
        return SizeOutlook(
            audits=audits,
            flagged=round(audits * (1 - self.others)),
            likely_cleared=sum(chance >= LIKELY for chance in cleared),
            chance_all_cleared=min(round(math.prod(cleared), 2), _MAX_PROBABILITY),
            likely_to_show_doubling=sum(chance >= LIKELY for chance in shown),
        )

    def power_to_clear(self, check: Check, audits: int) -> float:
        """Return the probability of a pass if the true ratio is 1, or the nearest value in its interval."""
        assert check.limit_low and check.limit_high and check.pass_low and check.pass_high
        error = self._standard_error(check, audits)
        if check.suggests_gap or math.isinf(error):
            return 0
        on_random_audits = -ndtri(EQUIVALENCE_ALPHA) * self._standard_error(check, None)
        was_clearable = 2 * on_random_audits <= math.log(check.pass_high / check.pass_low)
        margin = -ndtri(self._look.equivalence_alpha(second=was_clearable)) * error
        highest = min(math.log(check.limit_high), math.log(check.pass_high) - margin)
        lowest = max(math.log(check.limit_low), math.log(check.pass_low) + margin)
        mean, deviation = self._final_estimate(check, error, 1)
        return max(float(ndtr((highest - mean) / deviation) - ndtr((lowest - mean) / deviation)), 0)

    def power_to_detect_doubling(self, check: Check, audits: int) -> float:
        """Return the probability of failing if the true ratio is 2, or the nearest value in its interval."""
        assert check.limit_high
        error = self._standard_error(check, audits, ratio=_DOUBLED)
        if math.isinf(error):
            return 0
        margin = -ndtri(self._look.one_sided_alpha(self._rates[self._kind(check)])) * error
        mean, deviation = self._final_estimate(check, error, _DOUBLED)
        return float(ndtr((mean - math.log(check.limit_high) - margin) / deviation))

    def _final_estimate(self, check: Check, error: float, truth: float) -> tuple[float, float]:
        """Return the mean and standard deviation of the final log ratio, given the results so far."""
        if not (self.pooled and check.value and check.low and check.high):
            return math.log(truth), error
        so_far = self._standard_error(check, 0, ratio=truth)
        if not self.has_caseload:
            so_far = max(so_far, math.log(check.high / check.low) / (2 * _Z_95))
        information_fraction = min((error / so_far) ** 2, _MAX_PROBABILITY)
        truth = min(max(truth, check.low), check.high)
        return information_fraction * math.log(check.value) + (1 - information_fraction) * math.log(
            truth
        ), error * math.sqrt(1 - information_fraction)

    @property
    def _look(self) -> Look:
        return allocate_look("own sample", len(self.earlier_samples) + 1)

    @cached_property
    def _rates(self) -> dict[CheckKind, float]:
        return alpha_by_kind([self._kind(check) for check in self.assessment.checks if check.between_groups])

    def _kind(self, check: Check) -> CheckKind:
        return CheckKind(check.role, check.must_pass, self.assessment.effects[check.class_] == "adverse")

    def _standard_error(self, check: Check, audits: int | None, *, ratio: float = 1) -> float:
        """Return the log ratio's standard error after `audits` more, or on random audits alone if None."""
        attribute = next(each for each in self.assessment.attributes if each.attribute == check.attribute)
        shares = {group.group: group.share or 0 for group in attribute.groups}
        share, reference = shares.get(check.group or "", 0), shares.get(check.reference or "", 0)
        if not (share and reference and self.assessment.classes[check.class_].flagged):
            return math.inf
        reference_factor = 1 / (1 + share * (ratio - 1))
        if audits is None and not self.pooled:
            return math.inf
        earlier = sum(self.earlier_samples) if self.pooled else 0
        audits = 0 if audits is None else audits + earlier
        return math.sqrt(
            self._variance(check.class_, audits, ratio * reference_factor) / share
            + self._variance(check.class_, audits, reference_factor) / reference
        )

    def _variance(self, name: str, audits: int, factor: float) -> float:
        """Return the variance of the log of the overall false positive rate, if it were `factor` times as
        high.
        """
        classes, random = self.assessment.classes, self.assessment.cases if self.pooled else 0
        flagged, errors = classes[name].flagged or 0, classes[name].error_rate or 0
        # A few audits can estimate precision at 0 or 1, which would understate the variance.
        found = flagged * min(max(classes[name].precision or 0, 0.05), 0.95)
        wrong = min((flagged - found) * factor, (1 - errors) / 2)
        missed, clear = max(errors - found, 0), 1 - errors - wrong
        all_flagged = sum(classes[each].flagged or 0 for each in followed_classes(self.policy))
        flagged_audits = min(random + audits * (1 - self.others) / all_flagged, random + self.caseload)
        other_audits = random + audits * self.others / (1 - all_flagged)
        log_odds_variance = (
            1 / ((found + wrong) * (missed + clear) * self.caseload)
            + found / (wrong * (found + wrong) * flagged_audits)
            + missed / (clear * (missed + clear) * other_audits)
        )
        return log_odds_variance * (clear / (wrong + clear)) ** 2


def additional_audits(cases: int, *, width: float, room: float) -> int | None:
    """Estimate how many more audits would shrink a margin of error from `width` to `room`."""
    if not (room > 0 and math.isfinite(width)):
        return None
    more = max(cases * ((width / room) ** 2 - 1), 10)
    # Rounded up to two significant digits, and at least to tens.
    step = 10 ** max(math.floor(math.log10(more)) - 1, 1)
    return int(math.ceil(more / step) * step)


def adjust_for_design_effect(more: int, cases: int, repeats: float) -> int | None:
    """Adjust `additional_audits` for a design effect, `repeats`, whose excess over 1 grows with the sample.

    Returns None if no number of audits of the same people would be enough.
    """
    growth = 1 + more / cases
    room = repeats - growth * (repeats - 1)
    return additional_audits(cases, width=math.sqrt(growth), room=math.sqrt(max(room, 0)))
