"""What a follow-up sample would probably settle. This plans a sample, and plays no part in a verdict."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from scipy.special import ndtr, ndtri

from fairgate.gate.alpha_spending import CLEARING, CheckKind, Look, look_at, rates_by_kind
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check, Prospect, SizeOutlook
from fairgate.gate.wording import spoken

SIZES = (100, 250, 500, 1000, 1500, 2000, 3000, 5000, 7500, 10_000, 15_000, 20_000)
LIKELY = 0.8
ASSUMED_CASELOAD = 100_000
_DOUBLED = 2
_SUREST = 0.99
"""The approximations are too rough to promise more."""
_Z_95 = 1.96


def followed_classes(policy: Policy) -> list[str]:
    """The classes whose wrong flags can hold a model up. A sample is mostly of their flags."""
    rules = {
        name: policy.gate.rule(name, effect, "false_positive_rate") for name, effect in policy.effects.items()
    }
    return [name for name, rule in rules.items() if rule.role != "report"]


@dataclass(frozen=True)
class Outlook:
    """Normal approximations on the log scale, in which every group has the overall rates.

    The results so far stay in the estimate, so a sample can move it only by its share of the evidence.
    """

    assessment: Assessment
    policy: Policy
    others: float
    """The share of a sample that is not flagged."""
    caseload: int = ASSUMED_CASELOAD
    earlier_samples: Sequence[int] = ()
    """Their sizes."""
    small_groups: Collection[tuple[str, str]] = ()
    """By attribute, those that the caseload shows to be too small to hold a model up."""
    has_caseload: bool = True
    """Whether the assessment already has the flag rates of a caseload."""
    pooled: bool = True
    """False if the sample is of another period than the results so far, and will be judged without them."""

    @property
    def open_checks(self) -> list[Check]:
        """Those that hold the model up for lack of evidence, and that a follow-up can settle."""
        return [
            check
            for check in self.assessment.checks
            if check.test == "false_positive_rate"
            and check.leads_to == "review"
            and check.status != "fail"
            and (check.attribute, check.group) not in self.small_groups
        ]

    def notes(self, largest: int) -> list[str]:
        """Name the open checks that more audits would not clear, with up to `largest` of them."""
        gaps = [check for check in self.open_checks if check.suggests_gap]
        unlikely = [
            check
            for check in self.open_checks
            if not check.suggests_gap and self.chance_cleared(check, max(largest, 1)) < LIKELY
        ]
        sentences = [
            (gaps, "The interval already lies outside the limits, so more audits would not clear"),
            (unlikely, "No sample of this caseload is likely to clear"),
        ]
        return [
            f"{opening}: {', '.join(f'“{each.group}” ({spoken(str(each.attribute))})' for each in checks)}."
            for checks, opening in sentences
            if checks
        ]

    def prospects(self) -> list[Prospect]:
        return [
            Prospect(
                class_name=check.class_,
                attribute=check.attribute or "",
                group=check.group or "",
                to_clear=next((n for n in SIZES if self.chance_cleared(check, n) >= LIKELY), None),
                to_show_doubling=next(
                    (n for n in SIZES if self.chance_doubling_shows(check, n) >= LIKELY), None
                ),
            )
            for check in self.open_checks
        ]

    def at_size(self, audits: int) -> SizeOutlook:
        cleared = [self.chance_cleared(check, audits) for check in self.open_checks]
        shown = [self.chance_doubling_shows(check, audits) for check in self.open_checks]
        return SizeOutlook(
            audits=audits,
            flagged=round(audits * (1 - self.others)),
            likely_cleared=sum(chance >= LIKELY for chance in cleared),
            chance_all_cleared=min(round(math.prod(cleared), 2), _SUREST),
            likely_to_show_doubling=sum(chance >= LIKELY for chance in shown),
        )

    def chance_cleared(self, check: Check, audits: int) -> float:
        """The chance that it passes if the true ratio is 1, or as near to 1 as its interval allows."""
        assert check.limit_low and check.limit_high and check.pass_low and check.pass_high
        error = self._standard_error(check, audits)
        if check.suggests_gap or math.isinf(error):
            return 0
        on_random_audits = -ndtri(CLEARING) * self._standard_error(check, None)
        was_clearable = 2 * on_random_audits <= math.log(check.pass_high / check.pass_low)
        margin = -ndtri(self._look.clearing_tail(second=was_clearable)) * error
        highest = min(math.log(check.limit_high), math.log(check.pass_high) - margin)
        lowest = max(math.log(check.limit_low), math.log(check.pass_low) + margin)
        mean, spread = self._final_estimate(check, error, 1)
        return max(float(ndtr((highest - mean) / spread) - ndtr((lowest - mean) / spread)), 0)

    def chance_doubling_shows(self, check: Check, audits: int) -> float:
        """The chance that it fails if the true ratio is 2, or as near to 2 as its interval allows."""
        assert check.limit_high
        error = self._standard_error(check, audits, ratio=_DOUBLED)
        if math.isinf(error):
            return 0
        margin = -ndtri(self._look.tail(self._rates[self._kind(check)])) * error
        mean, spread = self._final_estimate(check, error, _DOUBLED)
        return float(ndtr((mean - math.log(check.limit_high) - margin) / spread))

    def _final_estimate(self, check: Check, error: float, truth: float) -> tuple[float, float]:
        """Return the mean and standard deviation of the log ratio after the sample, given what is known."""
        if not (self.pooled and check.value and check.low and check.high):
            return math.log(truth), error
        so_far = self._standard_error(check, 0, ratio=truth)
        if not self.has_caseload:
            so_far = max(so_far, math.log(check.high / check.low) / (2 * _Z_95))
        known = min((error / so_far) ** 2, _SUREST)
        truth = min(max(truth, check.low), check.high)
        return known * math.log(check.value) + (1 - known) * math.log(truth), error * math.sqrt(1 - known)

    @property
    def _look(self) -> Look:
        return look_at("own sample", len(self.earlier_samples) + 1)

    @cached_property
    def _rates(self) -> dict[CheckKind, float]:
        return rates_by_kind([self._kind(check) for check in self.assessment.checks if check.between_groups])

    def _kind(self, check: Check) -> CheckKind:
        return CheckKind(check.role, check.must_pass, self.assessment.effects[check.class_] == "adverse")

    def _standard_error(self, check: Check, audits: int | None, *, ratio: float = 1) -> float:
        """Of the log ratio after so many more `audits`. With None, it is that of the random audits alone."""
        attribute = next(each for each in self.assessment.attributes if each.attribute == check.attribute)
        shares = {group.group: group.share or 0 for group in attribute.groups}
        own, reference = shares.get(check.group or "", 0), shares.get(check.reference or "", 0)
        if not (own and reference and self.assessment.classes[check.class_].flagged):
            return math.inf
        usual = 1 / (1 + own * (ratio - 1))
        if audits is None and not self.pooled:
            return math.inf
        earlier = sum(self.earlier_samples) if self.pooled else 0
        audits = 0 if audits is None else audits + earlier
        return math.sqrt(
            self._variance(check.class_, audits, ratio * usual) / own
            + self._variance(check.class_, audits, usual) / reference
        )

    def _variance(self, name: str, audits: int, factor: float) -> float:
        """Of the log of the rate of wrong flags among all cases, were that rate `factor` times what it is."""
        classes, random = self.assessment.classes, self.assessment.cases if self.pooled else 0
        flagged, errors = classes[name].flagged or 0, classes[name].error_rate or 0
        # A few audits can put precision at 0 or 1, which would promise too much.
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


def audits_to_add(cases: int, *, width: float, room: float) -> int | None:
    """About how many more audits would shrink an interval's `width` to `room`, if the estimate held."""
    if not (room > 0 and math.isfinite(width)):
        return None
    more = max(cases * ((width / room) ** 2 - 1), 10)
    # Rounded up to two significant digits, and at least to tens.
    step = 10 ** max(math.floor(math.log10(more)) - 1, 1)
    return int(math.ceil(more / step) * step)


def with_repeats(more: int, cases: int, repeats: float) -> int | None:
    """Correct `audits_to_add` for a design effect, `repeats`, whose excess over 1 grows with the audits.

    Returns None if the same people could never tell that much.
    """
    growth = 1 + more / cases
    room = repeats - growth * (repeats - 1)
    return audits_to_add(cases, width=math.sqrt(growth), room=math.sqrt(max(room, 0)))
