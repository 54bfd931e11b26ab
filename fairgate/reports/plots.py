"""Plots of figures with their ranges. A template draws them, so that their text wraps at any width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import display_name

_WIDEST_RATIO = 16


@dataclass(frozen=True)
class Row:
    """One figure. Places are percentages of the plot's width."""

    label: str
    text: str
    status: str
    value: float
    span: tuple[float, float] | None = None
    allowed: tuple[float, float] | None = None


@dataclass(frozen=True)
class Plot:
    rows: Sequence[Row]
    ticks: Mapping[str, float]
    key: str
    bars: bool = False
    """Whether each figure is a bar from zero, instead of a point."""


def ratio_plot(checks: Sequence[Check], key: str) -> Plot | None:
    """Each group's rate over its reference's, on a log scale."""
    checks = [check for check in checks if check.value is not None]
    if not checks:
        return None
    widest = max((max(check.value, 1 / check.value) for check in checks if check.value), default=1)
    reach = min(_WIDEST_RATIO, max(2.4, 1.4 * widest))

    def place(ratio: float) -> float:
        return round(50 + 48 * math.log(min(max(ratio, 1 / reach), reach)) / math.log(reach), 1)

    rows = [
        Row(
            label=f"{check.group} against {check.reference}",
            text=f"{check.value:.2f} times",
            status=check.status,
            value=place(check.value or 0),
            span=(place(check.shown_range[0] or 0), place(check.shown_range[1] or reach)),
            allowed=(place(check.limit_low or 1), place(check.limit_high or 1)),
        )
        for check in checks
    ]
    step = 2 if reach < 5 else 4
    ticks = {f"{1 / step:g}\u00d7": place(1 / step), "same": place(1), f"{step}\u00d7": place(step)}
    return Plot(rows, ticks, key)


def recall_plot(assessment: Assessment) -> Plot | None:
    """The share of each kind of error that is found, against its floor."""
    checks = [check for check in assessment.checks if check.test == "min_recall" and check.value is not None]
    if not checks:
        return None
    place, ticks = _share_scale(max(max(check.high or 0, check.limit_low or 0) for check in checks))
    rows = [
        Row(
            label=display_name(check.class_),
            text=f"{check.value:.0%} found",
            status=check.status,
            value=place(check.value or 0),
            span=(place(check.low or 0), place(check.high or 0)),
            allowed=(place(check.limit_low or 0), 100),
        )
        for check in checks
    ]
    return Plot(
        rows, ticks, "The line is the range that the audits allow. The policy asks for the shaded part."
    )


def shares_plot(shares: Mapping[str, float], key: str) -> Plot:
    place, ticks = _share_scale(max(shares.values()))
    rows = [Row(label, f"{share:.0%}", "", place(share)) for label, share in shares.items()]
    return Plot(rows, ticks, key, bars=True)


@dataclass(frozen=True)
class Share:
    """A share with its range, and the part of the scale in which it should lie."""

    label: str
    text: str
    value: float
    span: tuple[float, float] | None
    allowed: tuple[float, float] | None


def ranges_plot(shares: Sequence[Share], key: str) -> Plot:
    ends = [end for each in shares for end in (each.value, *(each.span or ()), *(each.allowed or ()))]
    place, ticks = _share_scale(max(ends))

    def places(pair: tuple[float, float] | None) -> tuple[float, float] | None:
        return (place(pair[0]), place(pair[1])) if pair else None

    rows = [
        Row(each.label, each.text, "", place(each.value), places(each.span), places(each.allowed))
        for each in shares
    ]
    return Plot(rows, ticks, key)


def counts_plot(counts: Mapping[str, int], key: str) -> Plot:
    most = max(counts.values()) or 1
    rows = [Row(label, f"{count:,}", "", round(98 * count / most, 1)) for label, count in counts.items()]
    return Plot(rows, {}, key, bars=True)


def _share_scale(largest: float) -> tuple[Callable[[float], float], dict[str, float]]:
    top = next((top for top in (0.06, 0.15, 0.3, 0.45, 0.6, 0.75) if largest <= top), 1.05)

    def place(share: float) -> float:
        return round(98 * min(share, top) / top, 1)

    return place, {f"{share:.0%}": place(share) for share in (top / 3, 2 * top / 3)}
