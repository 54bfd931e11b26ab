"""The charts of a report. Colour is never the only signal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from fairgate.gate.results import Money
from fairgate.gate.wording import display_name
from fairgate.model.results import ClassQuality, Mitigation, Quality, Remedy
from fairgate.reports.drawing import (
    BAND,
    COLOURS,
    GREY,
    INK,
    chart,
    legend_below,
    narrow_figure,
    series_style,
    short,
)


@chart("Errors found, and flags that are right, as more cases are flagged")
def capacity_chart(name: str, quality: ClassQuality) -> Figure | None:
    if not quality.capacity_curve:
        return None
    figure = narrow_figure(2.8)
    axes = figure.subplots()
    points = [(point.flagged, point.recall, point.precision) for point in quality.capacity_curve]
    flagged, recall, precision = np.array(points, float).T
    axes.plot(flagged, recall, color=COLOURS[0], label="Errors found")
    axes.plot(flagged, precision, "--", color=COLOURS[1], label="Flags that are right")
    axes.axvline(quality.capacity, color=INK, linestyle=":", label="Capacity")
    axes.set(
        title=short(display_name(name), 32), xlabel="Share of cases flagged", ylim=(0, 1), xlim=(0, None)
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_below(figure)
    return figure


@chart("Money found less the cost of reviews, with its range, as more cases are flagged")
def net_chart(money: Money) -> Figure:
    figure = narrow_figure(3)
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
    legend_below(figure)
    return figure


@chart("Predicted chance of each error against how often it was found, in ten groups of cases")
def calibration_chart(quality: Quality) -> Figure | None:
    curves = {name: each.calibration for name, each in quality.classes.items() if each.calibration}
    if not curves:
        return None
    figure = narrow_figure(3)
    axes = figure.subplots()
    top = max(max(each.predicted, each.observed) for bins in curves.values() for each in bins)
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.8, label="Exactly right")
    for number, (name, bins) in enumerate(curves.items()):
        predicted = [each.predicted for each in bins]
        observed = [each.observed for each in bins]
        axes.plot(
            predicted, observed, markersize=4, label=short(display_name(name), 24), **series_style(number)
        )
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
    figure = narrow_figure(0.6 + 0.24 * len(leading))
    axes = figure.subplots()
    bars = axes.barh(range(len(leading)), [share for _, share in leading], color=COLOURS[0])
    axes.bar_label(bars, fmt="{:.0f}%", padding=2)
    axes.set_yticks(range(len(leading)), [short(display_name(name), 22) for name, _ in leading])
    axes.set(xticks=[], xmargin=0.25, xlabel="Share of its attention")
    axes.invert_yaxis()
    return figure


def mitigation_figure(mitigation: Mitigation, name: str) -> Figure:
    """Plot one class's errors found, and its money if that is known, against the worst disparity."""
    tried = mitigation.tried
    measures = {"Errors found": [each.recall.get(name) for each in tried]}
    if name in mitigation.remedies[0].money:
        measures["Money found"] = [each.money.get(name) for each in tried]
    figure = narrow_figure(1.3 + 1.9 * len(measures))
    panels = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for axes, (measure, shares) in zip(panels, measures.items(), strict=True):
        for number, (remedy, share) in enumerate(zip(tried, shares, strict=True)):
            if share is None:
                continue
            place = (remedy.disparity, share)
            axes.plot(*place, linestyle="", **_remedy_style(remedy, number, mitigation))
            if remedy.chosen:
                axes.plot(*place, "o", markersize=13, fillstyle="none", color=INK, label="Chosen")
        if mitigation.limit:
            axes.axvspan(1, mitigation.limit, color=BAND, zorder=0, label="Inside the limits")
        axes.set(ylabel=measure, xscale="log", ymargin=0.18)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    widest = 1.1 * max(1.5, *(each.disparity for each in tried))
    steps = (1, 1.25, 1.5, 2, 3, 4) if widest < 5 else (1, 2, 5, 10, 25, 100)
    ticks = [tick for tick in steps if tick <= widest]
    panels[0].set(title=short(display_name(name), 32), xlim=(0.93, widest))
    panels[-1].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panels[-1].set_xticks([], minor=True)
    panels[-1].set(xlabel="Worst disparity (1 is none)")
    legend_below(figure)
    return figure


MITIGATION = "Errors and money found against the worst disparity, for each alternative that was tried"
mitigation_chart = chart(MITIGATION)(mitigation_figure)


def _remedy_style(remedy: Remedy, number: int, mitigation: Mitigation) -> dict[str, Any]:
    if remedy is mitigation.practice:
        return {"label": "Today's practice", "marker": "P", "color": GREY, "markersize": 8}
    if number == 0:
        return {"label": "Unchanged", "marker": "s", "color": INK}
    if remedy.reweighted:
        return {"label": "Reweighted", "marker": "D", "color": COLOURS[2]}
    if remedy.dropped:
        return {"label": "Fewer features", "marker": "^", "color": COLOURS[1]}
    return {"label": "With costs", "marker": "o", "color": COLOURS[0], "markersize": 5}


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
    figure = narrow_figure(3)
    axes = figure.subplots()
    for number, (name, values) in enumerate(series.items()):
        style = series_style(number)
        axes.plot([values.get(step, np.nan) for step in steps], label=short(name, 20), markersize=4, **style)
        for step, ends in (ranges or {}).get(name, {}).items():
            axes.plot([steps.index(step)] * 2, ends, color=style["color"], linewidth=0.8)
    if band:
        axes.axhspan(*band, color=BAND, zorder=0)
    every = math.ceil(len(steps) / 6)
    axes.set_xticks(
        range(0, len(steps), every), [short(step, 16) for step in steps[::every]], rotation=30, ha="right"
    )
    axes.set(ylabel=measure, ylim=(None if band else 0, None))
    if percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)
    return figure
