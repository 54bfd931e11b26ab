"""The chart of an outside model at other thresholds."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from fairgate.gate.audit_results import ThresholdCurve
from fairgate.gate.results import Check
from fairgate.reports.drawing import BAND, COLOURS, INK, chart, legend_below, narrow_figure, series_style

_WIDEST_GAP = 16


@chart("Errors found, and the worst disparity, against the threshold")
def threshold_chart(curve: ThresholdCurve) -> Figure | None:
    figure = narrow_figure(4.8)
    found, disparity = figure.subplots(2, 1, sharex=True)
    thresholds = [point.threshold for point in curve.points]
    shares = {
        "Errors found": [point.recall for point in curve.points],
        "Flags that are right": [point.precision for point in curve.points],
        "Cases flagged": [point.flagged for point in curve.points],
    }
    for number, (label, values) in enumerate(shares.items()):
        found.plot(thresholds, np.array(values, float), label=label, markersize=3, **series_style(number))
    found.set(ylim=(0, 1))
    found.yaxis.set_major_formatter(PercentFormatter(1))
    _draw_disparity(disparity, thresholds, [point.worst for point in curve.points])
    disparity.set(xlabel="Threshold: scores at or above it are flagged")
    for axes in (found, disparity):
        if curve.in_use is not None:
            axes.axvline(curve.in_use, color=INK, linestyle=":", label="As tested")
    legend_below(figure)
    return figure


def _draw_disparity(axes: Axes, thresholds: list[float], checks: list[Check | None]) -> None:
    gaps, lows, highs, limits = np.clip([_as_factors(check) for check in checks], 1, _WIDEST_GAP).T
    if np.isnan(gaps).all():
        axes.text(0.5, 0.5, "No gap could be measured", ha="center", transform=axes.transAxes)
        axes.set(yticks=[])
        return
    axes.fill_between(thresholds, 1, limits, color=BAND, linewidth=0, label="Allowed")
    axes.vlines(thresholds, lows, highs, color=COLOURS[4], linewidth=0.8, label="Its range")
    axes.plot(thresholds, gaps, "o-", color=COLOURS[4], markersize=3, label="Worst disparity")
    top = max(2.2, 1.1 * np.nanmax(highs))
    axes.set(yscale="log", ylim=(1, top))
    ticks = [tick for tick in (1, 1.5, 2, 3, 4, 8, 16) if tick <= top]
    axes.set_yticks(ticks, ["same" if tick == 1 else f"{tick:g}\u00d7" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())


def _as_factors(check: Check | None) -> tuple[float, ...]:
    """A ratio, its interval and its limit, each as the higher rate over the lower."""
    if check is None:
        return (np.nan,) * 4
    value, high = (np.inf if each is None else each for each in (check.value, check.high))
    if value >= 1:
        return value, check.low or 0, high, check.limit_high or 1
    return tuple(1 / each if each else np.inf for each in (value, high, check.low, check.limit_low))
