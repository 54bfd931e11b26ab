"""The charts of a report. Colour is never the only signal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter, StrMethodFormatter

from fairgate.gate.money_results import Money
from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import spoken
from fairgate.model.results import Mitigation, Quality
from fairgate.reports.drawing import BAND, COLOURS, GREY, INK, chart, series_style, short

STATUS_WORDS = {"pass": "✓ pass", "fail": "✗ fail", "inconclusive": "? not settled", "undefined": "no figure"}
_STATUS_MARKS = {"pass": ("o", "#1b6e3c"), "fail": ("X", "#b3261e"), "inconclusive": ("D", "#8a5a00")}
_WIDTH = 7.4


@chart("Share of each kind of error that is found, against the floor, random picks and the champion")
def recall_chart(assessment: Assessment) -> Figure | None:
    checks = [check for check in assessment.checks if check.test == "min_recall" and check.value is not None]
    if not checks:
        return None
    figure = Figure((_WIDTH, 0.5 + 0.5 * len(checks)))
    axes = figure.subplots()
    rows = np.arange(len(checks))
    value, low, high = np.array([[check.value, check.low, check.high] for check in checks], float).T
    axes.errorbar(
        value,
        rows,
        xerr=[value - low, high - value],
        fmt="o",
        color=COLOURS[0],
        capsize=3,
        label="This model, with its range",
    )
    axes.plot(
        [c.limit_low or 0 for c in checks],
        rows,
        "|",
        color=INK,
        markersize=22,
        markeredgewidth=2,
        label="Least allowed",
    )
    axes.plot([c.reference_rate or 0 for c in checks], rows, "x", color=GREY, label="Random picks")
    champion = np.array([assessment.classes[check.class_].champion_recall for check in checks], float)
    if not np.isnan(champion).all():
        axes.plot(champion, rows + 0.22, "^", color=COLOURS[1], label="Champion")
    axes.set_yticks(rows, [short(spoken(check.class_)) for check in checks])
    axes.set(xlim=(0, None), ylim=(len(checks) - 0.4, -0.6), xlabel="Share of these errors found")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, markerscale=0.7)
    return figure


@chart("Each group's rate over the reference group's, with its range, against the allowed band")
def ratio_chart(checks: Sequence[Check]) -> Figure | None:
    checks = [check for check in checks if check.value is not None]
    if not checks:
        return None
    figure = Figure((_WIDTH - 1.6, 0.4 + 0.29 * len(checks)))
    axes = figure.subplots()
    widest = max((max(check.value, 1 / check.value) for check in checks if check.value), default=1)
    reach = min(16, max(2.2, 1.4 * widest))
    for row, check in enumerate(checks):
        marker, colour = _STATUS_MARKS[check.status]
        low, value, high = np.clip([check.low or 0, check.value or 0, check.high or reach], 1 / reach, reach)
        axes.fill_betweenx(
            [row - 0.5, row + 0.5], check.limit_low or 1, check.limit_high or 1, color=BAND, linewidth=0
        )
        axes.plot([low, high], [row, row], color=colour)
        axes.plot(value, row, marker, color=colour, clip_on=False)
        label = f"{check.value:.2f}  {STATUS_WORDS[check.status]}"
        axes.text(1.02, row, label, transform=axes.get_yaxis_transform(), va="center")
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(checks) - 0.5, -0.5))
    ticks = [tick for tick in (0.125, 0.25, 0.5, 1, 2, 4, 8) if 1 / reach <= tick <= reach]
    axes.set_xticks(ticks, ["same" if tick == 1 else f"{tick:g}\u00d7" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(
        range(len(checks)), [short(f"{c.group} against {c.reference} ({c.attribute})", 52) for c in checks]
    )
    return figure


@chart("Errors found, and flags that are right, as more cases are flagged")
def capacity_chart(quality: Quality) -> Figure | None:
    curves = {name: each for name, each in quality.classes.items() if each.capacity_curve}
    if not curves:
        return None
    figure = Figure((_WIDTH + 0.8, 2.2))
    panels = figure.subplots(1, len(curves), squeeze=False, sharey=True)[0]
    for axes, (name, each) in zip(panels, curves.items(), strict=True):
        flagged = [point.flagged for point in each.capacity_curve]
        axes.plot(
            flagged, [point.recall for point in each.capacity_curve], color=COLOURS[0], label="Errors found"
        )
        axes.plot(
            flagged,
            [point.precision for point in each.capacity_curve],
            "--",
            color=COLOURS[1],
            label="Flags that are right",
        )
        axes.axvline(each.capacity, color=INK, linestyle=":", label="Capacity")
        axes.set(title=short(spoken(name), 24), xlabel="Share of cases flagged", ylim=(0, 1), xlim=(0, None))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3)
    return figure


@chart("Money found less the cost of reviews, with its range, as more cases are flagged")
def net_chart(money: Money) -> Figure:
    figure = Figure((_WIDTH - 1.4, 2.3))
    axes = figure.subplots()
    points = [(each.flagged, each.net.value, each.net.low, each.net.high) for each in money.net_curve]
    flagged, net, low, high = np.array([(0, 0, 0, 0), *points]).T
    axes.plot(flagged, net, color=COLOURS[0], label="This model")
    axes.fill_between(flagged, low, high, color=COLOURS[0], alpha=0.15, linewidth=0, label="Its range")
    if money.random.per_review and money.review_cost:
        at_random = (money.random.per_review.value - money.review_cost) * money.cases * flagged
        axes.plot(flagged, at_random, "--", color=COLOURS[1], label="Random picks")
    axes.axvline(money.model.flagged, color=INK, linestyle=":", label="Flagged now")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="Share of cases flagged", ylabel="Net money found", xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@chart("Predicted chance of each error against how often it was found, in ten groups of cases")
def calibration_chart(quality: Quality) -> Figure | None:
    curves = {name: each.calibration for name, each in quality.classes.items() if each.calibration}
    if not curves:
        return None
    figure = Figure((3.6, 2.9))
    axes = figure.subplots()
    top = max(max(each.predicted, each.observed) for bins in curves.values() for each in bins)
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.8, label="Exactly right")
    for number, (name, bins) in enumerate(curves.items()):
        predicted = [each.predicted for each in bins]
        observed = [each.observed for each in bins]
        axes.plot(predicted, observed, markersize=4, label=short(spoken(name), 24), **series_style(number))
    axes.set(xlabel="Chance that the model gave", ylabel="Share that had the error")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


@chart("The features that the model leans on most")
def importance_chart(importances: Mapping[str, float]) -> Figure | None:
    leading = list(importances.items())[:12]
    if not leading:
        return None
    figure = Figure((3.0, 0.5 + 0.24 * len(leading)))
    axes = figure.subplots()
    bars = axes.barh(range(len(leading)), [share for _, share in leading], color=COLOURS[0])
    axes.bar_label(bars, fmt="{:.0f}%", padding=2)
    axes.set_yticks(range(len(leading)), [short(spoken(name), 30) for name, _ in leading])
    axes.set(xticks=[], xlabel="Share of the model's attention")
    axes.invert_yaxis()
    return figure


@chart("Errors found against the worst disparity, for each alternative that was tried")
def mitigation_chart(mitigation: Mitigation) -> Figure | None:
    if mitigation.gap is None:
        return None
    figure = Figure((5, 2.6))
    axes = figure.subplots()
    name = mitigation.gap.class_name
    for number, remedy in enumerate(mitigation.remedies):
        style: dict[str, Any] = series_style(number) | {"linestyle": ""}
        label = short(remedy.name, 60)
        if remedy.chosen:
            label += " (chosen)"
        elif not remedy.good_enough:
            label += " (not good enough)"
        axes.plot(remedy.disparity, remedy.recall[name], label=label, **style)
    axes.set(xlabel="Largest gap shown between two groups (1 is none)", ylabel=f"{short(spoken(name))} found")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@chart("A trend over time")
def trend_chart(
    series: Mapping[str, Mapping[str, float]],
    steps: Sequence[str],
    measure: str,
    *,
    percent: bool = True,
    band: tuple[float, float] | None = None,
    ranges: Mapping[str, Mapping[str, tuple[float, float]]] | None = None,
) -> Figure | None:
    """Draw a line for each series. `series` and `ranges` hold values by name, then by step."""
    if not any(series.values()):
        return None
    figure = Figure((_WIDTH - 1.4, 2.3))
    axes = figure.subplots()
    for number, (name, values) in enumerate(series.items()):
        style = series_style(number)
        axes.plot([values.get(step, np.nan) for step in steps], label=short(name), markersize=4, **style)
        for step, ends in (ranges or {}).get(name, {}).items():
            axes.plot([steps.index(step)] * 2, ends, color=style["color"], linewidth=0.8)
    if band:
        axes.axhspan(*band, color=BAND, zorder=0)
    every = math.ceil(len(steps) / 12)
    axes.set_xticks(
        range(0, len(steps), every), [short(step, 22) for step in steps[::every]], rotation=30, ha="right"
    )
    axes.set(ylabel=measure, ylim=(None if band else 0, None))
    if percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
