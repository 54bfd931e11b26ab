"""What a follow-up sample would probably settle. This plans a sample, and plays no part in a verdict."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

from fairgate.fairness.intervals import clearing, widened
from fairgate.fairness.looks import Look
from fairgate.gate.between import RETESTED, count_gating_checks
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check, Prospect, SizeOutlook
from fairgate.gate.shares import look_at

SIZES = (100, 250, 500, 1000, 1500, 2000, 3000, 5000, 7500, 10_000, 15_000, 20_000)
LIKELY = 0.8
ASSUMED_CASELOAD = 100_000
_DOUBLED = 2


def followed_classes(policy: Policy) -> list[str]:
    """The classes whose wrong flags can hold a model up. A sample is mostly of their flags."""
    rules = {
        name: policy.gate.rule(name, effect, "false_positive_rate") for name, effect in policy.effects.items()
    }
    return [name for name, rule in rules.items() if rule.role != "report"]


@dataclass(frozen=True)
class Outlook:
    """Normal approximations on the log scale, in which every group has the overall rates."""

    assessment: Assessment
    policy: Policy
    others: float
    """The share of a sample that is not flagged."""
    caseload: int = ASSUMED_CASELOAD
    earlier_samples: Sequence[int] = ()
    """Their sizes."""
    small_groups: Collection[tuple[str, str]] = ()
    """By attribute, those that the caseload shows to be too small to hold a model up."""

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
            chance_all_cleared=round(math.prod(cleared), 2),
            likely_to_show_doubling=sum(chance >= LIKELY for chance in shown),
        )

    def chance_cleared(self, check: Check, audits: int) -> float:
        """If the true ratio is 1."""
        assert check.limit_low and check.limit_high and check.pass_low and check.pass_high
        error = self._standard_error(check, audits)
        margin = -ndtri(clearing(self._look).miss / 2) * error
        highest = min(math.log(check.limit_high), math.log(check.pass_high) - margin)
        lowest = max(math.log(check.limit_low), math.log(check.pass_low) + margin)
        return float(ndtr(highest / error) - ndtr(lowest / error)) if lowest < highest else 0

    def chance_doubling_shows(self, check: Check, audits: int) -> float:
        """The chance that the check fails, if the true ratio is 2."""
        assert check.limit_high
        level = widened(count_gating_checks(self.assessment.attributes, self.policy, RETESTED), self._look)
        error = self._standard_error(check, audits, ratio=_DOUBLED)
        return float(ndtr(math.log(_DOUBLED / check.limit_high) / error + ndtri(level.miss / 2)))

    @property
    def _look(self) -> Look:
        return look_at("own sample", len(self.earlier_samples) + 1)

    def _standard_error(self, check: Check, audits: int, *, ratio: float = 1) -> float:
        """Of the log of the ratio."""
        attribute = next(each for each in self.assessment.attributes if each.attribute == check.attribute)
        shares = {group.group: group.share or 0 for group in attribute.groups}
        own, reference = shares.get(check.group or "", 0), shares.get(check.reference or "", 0)
        if not (own and reference and self.assessment.classes[check.class_].flagged):
            return math.inf
        usual = 1 / (1 + own * (ratio - 1))
        audits += sum(self.earlier_samples)
        return math.sqrt(
            self._variance(check.class_, audits, ratio * usual) / own
            + self._variance(check.class_, audits, usual) / reference
        )

    def _variance(self, name: str, audits: int, factor: float) -> float:
        """Of the log of the rate of wrong flags among all cases, were that rate `factor` times what it is."""
        classes, random = self.assessment.classes, self.assessment.cases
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
