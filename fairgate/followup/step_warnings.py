"""Look for a gap in which flags staff choose to work, and for findings that appeals overturn.

Each test is a confidence sequence, so it keeps its rate of false alarms however often findings come in.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from fairgate.fairness.design_effects import recurring_people
from fairgate.fairness.intervals import ConfidenceLevel, Interval, proportion
from fairgate.fairness.stages import GROUP, REFERENCE, GroupedCases, StageComparison
from fairgate.followup.steps import SENT_ON, WAS_SENT, WAS_WORKED, by_attribute, worked_stage
from fairgate.gate.alpha_spending import CheckKind, Look
from fairgate.gate.follow_up import FLAG
from fairgate.gate.policy import Policy
from fairgate.gate.wording import display_name
from fairgate.reports.hiding import MIN_COUNT
from fairgate.scoring.flags import APPEAL, DAY, KEY, RESTS, UPDATED_IN
from fairgate.storage.casework_figures import StepWarning

_MONTHS = 6
_WINDOWS_A_YEAR = 4
"""The lists that are tested reach back six months, and then to the start of a quarter."""
_STAFF_SHARE, _HIGH_SHARE, _RISING_SHARE = 0.6, 0.2, 0.2
"""How the three tests divide the rate of false alarms."""
_RISE = 1.25


def staff_gaps(
    rows: pd.DataFrame,
    policy: Policy,
    references: Mapping[str, str],
    *,
    false_alarms: float,
    standing: Collection[str] = (),
) -> Iterator[StepWarning]:
    """Warn where staff work one group's flags more often than another's at equal rank, in the latest lists.

    Args:
        rows: Flags, as `flags_on_their_way` gives them.
        false_alarms: The chance in a year of any false warning, from this and `overturned_findings`.
        standing: The subjects of earlier warnings. Each stays until its ratio is back within the limits.
    """
    if not rows[WAS_WORKED].any():
        return
    last = rows[SENT_ON][rows[WAS_WORKED]].max().to_period("M")
    first = (last - (_MONTHS - 1)).asfreq("Q")
    recent = rows[rows[WAS_SENT] & rows[SENT_ON].between(first.start_time, last.end_time)]
    compared = []
    for name, own in recent.groupby(FLAG):
        stage = worked_stage(own)
        assert stage.among is not None and stage.strata is not None
        for each in by_attribute(own, references):
            for group in each.others:
                tallies = each.cases.within_strata(
                    stage.reached, stage.among, stage.strata, group, each.reference
                )
                compared.append((str(name), len(own), each, each.labels[group], StageComparison(tallies)))
    # As in the gate, flags that lead to an investigation get most of the error rate.
    weights = [CheckKind("refer", True, policy.effects[name] == "adverse").weight for name, *_ in compared]
    for weight, (name, flags, attribute, label, comparison) in zip(weights, compared, strict=True):
        look = Look(share=_STAFF_SHARE / _WINDOWS_A_YEAR * weight / sum(weights), results=flags)
        gap = comparison.ratio(ConfidenceLevel(look.two_sided_alpha(false_alarms), exact=True))
        rate, reference_rate = comparison.rates().value
        lowest, highest = policy.gate.rule(name, policy.effects[name], "selection_rate").limits
        is_higher = rate > highest * reference_rate
        is_material = is_higher or rate < lowest * reference_rate
        subject = f"worked: {name}, {attribute.name}, {label}"
        if not (is_material and (gap.low > 1 or gap.high < 1 or subject in standing)):
            continue
        size = f"{'more' if is_higher else 'less'} often than"
        if comparison.reached.min() >= MIN_COUNT:
            size = f"{_with_range(comparison.ratio())} as"
        yield StepWarning(
            kind="staff_gap",
            subject=subject,
            message="A gap opens at the step “worked”. At equal rank, staff work the flags for "
            f"{display_name(name)} of “{label}” ({display_name(attribute.name)}) {size} those of "
            f"“{attribute.labels[attribute.reference]}”, on the lists since "
            f"{recent[SENT_ON].min():%B %Y}.",
            size=float(max(rate, reference_rate) / max(min(rate, reference_rate), 0.01)),
        )


def _with_range(ratio: Interval) -> str:
    return f"{ratio.value:.2f} times as often ({ratio.low:.2f} to {ratio.high:.2f})"


def overturned_findings(
    rows: pd.DataFrame, *, limit: float, false_alarms: float, standing: Collection[str] = ()
) -> Iterator[StepWarning]:
    """Warn if rulings overturn more than `limit`, or if the later half overturn more than the earlier half.

    Rulings are taken in the order in which they came in. The other arguments are those of `staff_gaps`.
    """
    ruled = rows[rows[APPEAL].isin(["upheld", "overturned"])].sort_values([UPDATED_IN, DAY, KEY])
    overturned = (ruled[APPEAL] == "overturned").to_numpy()
    if overturned.sum() < MIN_COUNT:
        return
    # The later half is the group, and the earlier half its reference.
    halves = np.where(np.arange(len(ruled)) < len(ruled) // 2, REFERENCE, GROUP)
    people, everyone = recurring_people(ruled[RESTS].fillna("\t" + ruled[KEY])), np.ones_like(overturned)

    def level(share: float) -> ConfidenceLevel:
        # Only a rise matters, so the whole share goes to one end of the interval.
        return ConfidenceLevel(
            Look(share=share, results=len(ruled)).two_sided_alpha(2 * false_alarms), exact=True
        )

    (tallies,) = GroupedCases(np.zeros_like(halves), 1, people=people).step(overturned, everyone)
    share = proportion(tallies[0], tallies[1], level(_HIGH_SHARE))
    subject = "high share"
    if share.low > limit or (share.value > limit and subject in standing):
        yield StepWarning(
            kind="overturned",
            subject=subject,
            message=f"The share is high at the step “overturned”: {share.value:.0%} of about "
            f"{round(len(ruled), -1):,} rulings on appeal overturned the finding, and the limit is "
            f"{limit:.0%}.",
            size=float(share.value / limit),
        )
    trend = StageComparison(GroupedCases(halves, 2, people=people).step(overturned, everyone))
    later, earlier = trend.rates().value
    subject = "rising share"
    if later > _RISE * earlier and (trend.ratio(level(_RISING_SHARE)).low > 1 or subject in standing):
        figures = f": {later:.0%} against {earlier:.0%}" if trend.reached.min() >= MIN_COUNT else ""
        yield StepWarning(
            kind="overturned",
            subject=subject,
            message="The share is rising at the step “overturned”. The later half of the rulings on appeal "
            f"overturned more findings than the earlier half{figures}.",
            size=float(later / max(earlier, 0.01)),
        )
