"""One small chart for each figure that monitoring follows, with its interval in each period."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fairgate.api.values import Range, Window, display_name
from fairgate.reports.drawing import BAND, COLOURS, GREY, chart, narrow_figure, short

_WIDEST_RATIO = 8


@dataclass(frozen=True)
class Point:
    step: int
    value: float
    range: Range | None


@dataclass(frozen=True)
class Trend:
    title: str
    latest: str
    chart: Markup


@dataclass(frozen=True)
class Section:
    title: str
    key: str
    trends: Sequence[Trend]


def trends_of(windows: Sequence[Window], references: Mapping[str, str]) -> list[Section]:
    """`references` names the group that each attribute's other groups are compared with."""
    steps = tuple(f"{each.last_day:%d %b %Y}" if each.last_day else short(each.label, 12) for each in windows)
    flagged = _series([(each.flag_rates, each.flag_rate_ranges) for each in windows])
    audited = _series([(each.realised_recall, each.recall_ranges) for each in windows])
    expected = _series([(each.expected_recall, {}) for each in windows])
    sections = [Section("Share of cases flagged", "", _shares(flagged, steps))]
    by_attribute: dict[str, dict[str, tuple[Point, ...]]] = defaultdict(dict)
    for subject, points in _series([(each.ratios, each.ratio_ranges) for each in windows]).items():
        attribute, _, group = subject.partition(": ")
        by_attribute[attribute][group] = points
    for attribute, groups in by_attribute.items():
        reference = f"“{references[attribute]}”" if attribute in references else "the reference group"
        key = f"How many times as often each group is flagged as {reference}. The shaded band is the limits."
        sections.append(Section(f"Flags by {display_name(attribute)}", key, _ratios(groups, steps)))
    sections += [
        Section(
            "Errors found, on random audits",
            "The share of each kind of error that the model flags.",
            _shares(audited, steps),
        ),
        Section(
            "Errors found, by the model's own estimate",
            "This has no range, and cannot show that the model has gone wrong.",
            _shares(expected, steps),
        ),
    ]
    return [section for section in sections if section.trends]


def _series(
    periods: Sequence[tuple[Mapping[str, float], Mapping[str, Range]]],
) -> dict[str, tuple[Point, ...]]:
    series: dict[str, tuple[Point, ...]] = defaultdict(tuple)
    for step, (values, ranges) in enumerate(periods):
        for name, value in values.items():
            series[name] += (Point(step, value, ranges.get(name)),)
    return series


def _shares(series: Mapping[str, tuple[Point, ...]], steps: tuple[str, ...]) -> list[Trend]:
    return [
        Trend(display_name(name).capitalize(), _in_words(points[-1], ".1%"), _chart(points, steps, None))
        for name, points in series.items()
    ]


def _ratios(groups: Mapping[str, tuple[Point, ...]], steps: tuple[str, ...]) -> list[Trend]:
    """The groups of one attribute share a scale, so that they can be compared by eye."""
    values = [point.value for points in groups.values() for point in points if point.value]
    widest = max((max(value, 1 / value) for value in values), default=1)
    reach = min(_WIDEST_RATIO, max(2.4, 1.4 * widest))
    return [
        Trend(group, _in_words(points[-1], ".2f", " times"), _chart(points, steps, reach))
        for group, points in groups.items()
    ]


def _in_words(point: Point, pattern: str, unit: str = "") -> str:
    value = f"{point.value:{pattern}}{unit}"
    if point.range is None:
        return value
    if point.range.high is None:
        return f"{point.range.low:{pattern}}{unit} or more"
    return f"{value} ({point.range.low:{pattern}} to {point.range.high:{pattern}})"


@lru_cache(maxsize=256)
@chart("This figure in each monitored period, with its range")
def _chart(points: tuple[Point, ...], steps: tuple[str, ...], reach: float | None) -> Figure:
    """With a `reach`, the figures are ratios on a log scale, and any beyond it are drawn at its edge."""
    bottom, top = (1 / reach, reach) if reach else (0, 1)
    figure = narrow_figure(1.7)
    axes = figure.subplots()
    values = [min(max(point.value, bottom), top) for point in points]
    axes.plot([point.step for point in points], values, "o-", color=COLOURS[0], ms=4, lw=1, clip_on=False)
    for point in points:
        if point.range:
            high = top if point.range.high is None else point.range.high
            axes.vlines(point.step, max(point.range.low, bottom), min(high, top), color=COLOURS[0], lw=1.6)
        if point.range and point.range.limits:
            edges = [point.step - 0.5, point.step + 0.5]
            axes.fill_between(edges, *point.range.limits, color=BAND, lw=0, zorder=0)
    if reach:
        step = 2 if reach < 5 else 4
        axes.set(yscale="log", ylim=(bottom, top))
        axes.set_yticks([1 / step, 1, step], [f"{1 / step:g}\u00d7", "same", f"{step}\u00d7"])
        axes.minorticks_off()
        axes.axhline(1, color=GREY, lw=0.6, zorder=1)
    else:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    every = math.ceil(len(steps) / 3)
    axes.set_xticks(range(0, len(steps), every), steps[::every])
    axes.set_xlim(-0.5, len(steps) - 0.5)
    return figure
