"""Compare a candidate with today's practice. It changes no verdict, but it can call for a signature."""

from collections.abc import Iterable, Sequence

import numpy as np

from fairgate.fairness.intervals import WEIGHT
from fairgate.gate.evidence import Evidence
from fairgate.gate.money_results import Estimate
from fairgate.gate.numbers import tidy
from fairgate.gate.performance import recall_gain
from fairgate.gate.practice_results import PracticeComparison, Side
from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import spoken
from fairgate.gate.worst_gap import estimated_gap, measured_blocks, worst_disparity


def compare_with_practice(
    name: str,
    *,
    paired: Evidence,
    model: Assessment,
    practice: Assessment,
    money_gain: Estimate | None = None,
    by_money: bool = False,
) -> PracticeComparison:
    """Compare one class that has errors, and flags from practice.

    `paired` counts the model's flags, with those of practice in the champion's place.
    """
    own = paired.classes.index(name)
    flagged_by_practice = np.asarray(paired.paired)[:, :, own, WEIGHT].sum(axis=0)
    errors_gain = Estimate.of(recall_gain(paired, name))
    gains = [errors_gain] if money_gain is None else [errors_gain, money_gain]
    return PracticeComparison(
        class_=name,
        model=_side(model, name),
        practice=_side(practice, name),
        recall_gain=errors_gain,
        money_gain=money_gain,
        overlap=tidy(flagged_by_practice[own] / flagged_by_practice.sum()),
        worse=_is_worse(gains, aim=money_gain if by_money and money_gain else errors_gain),
        fairer=_is_fairer(measured_blocks(model, name), measured_blocks(practice, name)),
    )


def _is_worse(gains: Sequence[Estimate], *, aim: Estimate) -> bool:
    """Shown to find fewer errors or less money, unless it is shown to find more of what it ranks by."""
    return any(gain.high < 0 for gain in gains) and not aim.low > 0


def _is_fairer(model: Sequence[Check], practice: Sequence[Check]) -> bool:
    """Practice is shown to have a larger gap than any that is estimated for the model.

    The widened intervals serve here, since the worst of many groups looks unequal by chance.
    """
    if not model:
        return False
    largest = max(map(estimated_gap, model))
    return any((check.wide_low or 0) > largest or _below(check.wide_high, 1 / largest) for check in practice)


def _below(end: float | None, limit: float) -> bool:
    return end is not None and end < limit


def _side(assessment: Assessment, name: str) -> Side:
    result = assessment.classes[name]
    return Side(
        flagged=result.flagged or 0,
        recall=result.recall or 0,
        precision=result.precision,
        worst=worst_disparity(assessment, name),
    )


def reasons_for_signature(comparisons: Iterable[PracticeComparison]) -> list[str]:
    """They hold no figure, since a public copy gives them too."""
    return [
        f"For {spoken(each.class_)}, it does worse than today's practice, and is not shown to be fairer."
        for each in comparisons
        if each.needs_signature
    ]
