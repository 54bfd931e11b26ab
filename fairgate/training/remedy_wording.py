"""Say what the search for a fairer model found, and what fairness cost."""

import math
from collections.abc import Collection, Mapping, Sequence

from fairgate.gate.money_results import Estimate
from fairgate.gate.wording import TEST_NAMES, per_thousand, spoken
from fairgate.model.results import Gap, Remedy
from fairgate.training.costs import Ratio, Ratios

NO_GAP = "The last training year shows no gap that is beyond chance, so the candidate is unchanged."


def describe_trade_off(remedies: Sequence[Remedy], gains: Mapping[str, Estimate], gaps_left: int) -> str:
    """Give the cost of fairness in one sentence. It names no group, so it can be published.

    `remedies` begin with the unchanged candidate. `gains` are the changes in recall, by class.
    """
    unchanged, chosen = remedies[0], next(each for each in remedies if each.chosen)
    if chosen is unchanged:
        return (
            "No alternative closed a gap without opening another or finding too few errors, "
            "so the candidate is unchanged."
        )
    changes = []
    for name, gain in gains.items():
        before = unchanged.recall[name]
        change = (
            f"{per_thousand(chosen.recall.get(name, 0))} of 1,000 cases of {spoken(name)} instead of "
            f"{per_thousand(before)} (the audits allow a change of {1000 * gain.low:+.0f} to "
            f"{1000 * gain.high:+.0f})"
        )
        if name in chosen.money:
            change += f", with {chosen.money[name]:.1%} of their money instead of {unchanged.money[name]:.1%}"
        changes.append(change)
    left = f", with {gaps_left} {'gap' if gaps_left == 1 else 'gaps'} not closed" if gaps_left else ""
    found = ", and ".join(changes) or "no fewer errors"
    return (
        f"What fairness cost: on audits that were set aside, it finds {found}, while the worst disparity "
        f"goes from {unchanged.disparity:.2f} to {chosen.disparity:.2f} times{left}."
    )


def describe_search(
    gap: Gap, remedies: Sequence[Remedy], trade_off: str, gaps: Ratios, after: Ratios, futile: Collection[str]
) -> str:
    """Name the worst gap, the remedy, its cost, and each gap that was closed or remains."""
    drivers = ", ".join(f"{name} ({share:.0%})" for name, share in gap.drivers.items())
    sentences = [
        f"The worst gap in the last training year was between “{gap.group}” and “{gap.reference}”, in "
        f"{spoken(gap.class_name)}{f', and came from {drivers}' if drivers else ''}."
    ]
    chosen = next(each for each in remedies if each.chosen)
    if chosen.costs:
        groups = ", ".join(dict.fromkeys(f"“{each.group}”" for each in chosen.costs))
        sentences.append(f"This candidate was trained with a cost on its mistakes for {groups}.")
    elif chosen.dropped:
        sentences.append(f"This candidate was trained {chosen.name}.")
    sentences.append(trade_off)
    for name, before in gaps.items():
        ratio = after[name]
        if not ratio.is_outside:
            sentences.append(f"Mended: {_describe_ratio(before, ratio)}.")
        else:
            why = (
                " A cost hardly moves it: the features say little about this group." if name in futile else ""
            )
            sentences.append(f"Not mended: {_describe_ratio(before, ratio)}.{why}")
    return " ".join(sentences)


def _describe_ratio(before: Ratio, after: Ratio) -> str:
    check = before.check
    old, new = (f"{math.exp(each.value):.2f}" for each in (before, after))
    return (
        f"{TEST_NAMES[check.test].lower()} for {spoken(check.class_)}, “{check.group}” against "
        f"“{check.reference}”, {f'at {old}' if old == new else f'from {old} to {new}'} times"
    )
