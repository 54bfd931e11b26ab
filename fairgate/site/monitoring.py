"""Pages about the model in service: trends, monitored periods and investigators' findings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from fastapi import APIRouter, HTTPException, Response

from fairgate.api.record import FindingsPage, WindowPage
from fairgate.api.values import DecisionMade, Range, Window, display_name
from fairgate.reports import plots
from fairgate.site.visit import Viewer, download, stored_page
from fairgate.site.wording import Links

routes = APIRouter()

_WINDOWS_SHOWN = 36


@routes.get("/trends")
def trends(visit: Viewer) -> Response:
    record = visit.programme.record
    latest = {each.series: each for each in sorted(record.windows(), key=lambda each: each.at)}
    windows = sorted(latest.values(), key=lambda each: each.place)[-_WINDOWS_SHOWN:]
    decisions = [entry.event for entry in record.entries() if isinstance(entry.event, DecisionMade)]
    references = {name: group for each in decisions for name, group in each.references.items()}
    sections = trends_of(windows, references)
    return visit.page("trends.html", windows=windows, all_windows=len(latest), sections=sections)


@routes.get("/windows/{key}/{part}")
def window_report(visit: Viewer, key: str, part: WindowPage, save: bool = False) -> Response:
    record = visit.programme.record
    window = next((each for each in record.windows() if each.key == key), None)
    if window is None:
        raise HTTPException(404)
    page = record.window_page(key, part)
    if save and part == "report":
        return download(page, PurePosixPath(window.report.key).name)
    here = f"/windows/{key}/{part}"
    links = {words: path for words, path in window_links(window).items() if path != here}
    links["Alerts"] = "/alerts"
    if part == "report":
        links["Save this page"] = f"{here}?save=1"
    return stored_page(page, links, notes=later_audit_notes(window), scripts=part == "evidently")


def window_links(window: Window) -> Links:
    here = f"/windows/{window.key}"
    links = {"Trends": "/trends", "Monitoring page": f"{here}/report", "Evidently": f"{here}/evidently"}
    if window.audits_report:
        links["Audits of these days"] = f"{here}/audits_report"
    if window.version:
        links[f"Version {window.version}"] = f"/decisions/{window.version}"
    return links


def later_audit_notes(window: Window) -> list[str]:
    """Say on how many random audits of this period the model has been tested by now."""
    if window.version is None or window.last_day is None:
        return []
    if window.audits:
        return [f"As of today, the model has been tested on {window.audits:,} random audits of these days."]
    return ["As of today, the model has been tested on no random audits of these days."]


@routes.get("/findings")
def findings(visit: Viewer) -> Response:
    service = visit.programme.service()
    champion = service.champion
    caseworks = sorted(
        visit.programme.record.casework(), key=lambda each: (each.version != champion, -each.version)
    )
    failed = [
        entry
        for entry in visit.programme.record.entries()
        if entry.event.kind == "reassessment" and entry.event.new_failures
    ]
    return visit.page("casework.html", caseworks=caseworks, service=service, failed=failed)


@routes.get("/findings/{version}/{part}")
def findings_report(visit: Viewer, version: int, part: FindingsPage) -> Response:
    links = {"Findings": "/findings", f"Version {version}": f"/decisions/{version}"}
    page = visit.programme.record.findings_page(version, part)
    return stored_page(page, links, scripts=part == "evidently")


@dataclass(frozen=True)
class Point:
    """One figure in one period. `step` is the period's position on the chart."""

    step: int
    value: float
    range: Range | None


@dataclass(frozen=True)
class Mark:
    """One period on a chart. Positions are percentages, from the left and from the bottom."""

    x: float
    y: float
    span: tuple[float, float] | None
    limits: tuple[float, float] | None


@dataclass(frozen=True)
class Chart:
    """What trends.html draws as SVG. Matplotlib would take a second for the page."""

    marks: Sequence[Mark]
    step_width: float
    ticks: Mapping[str, float]
    labels: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Trend:
    title: str
    latest: str
    chart: Chart


@dataclass(frozen=True)
class Section:
    title: str
    key: str
    trends: Sequence[Trend]


def trends_of(windows: Sequence[Window], references: Mapping[str, str]) -> list[Section]:
    """Return a chart for each monitored figure. `references` gives each attribute's reference group."""
    steps = tuple(f"{each.last_day:%d %b %Y}" if each.last_day else each.label[:12] for each in windows)
    # Offices differ, so a month that lacks some would look like a change.
    flagged = _series([(each.flag_rates if each.is_whole else {}, each.flag_rate_ranges) for each in windows])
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
    trends = []
    for name, points in series.items():
        largest = max(max(each.value, (each.range and each.range.high) or 0) for each in points)
        chart = _chart(points, steps, plots.share_scale(largest))
        trends.append(Trend(display_name(name).capitalize(), _in_words(points[-1], ".1%"), chart))
    return trends


def _ratios(groups: Mapping[str, tuple[Point, ...]], steps: tuple[str, ...]) -> list[Trend]:
    """Chart one attribute's groups on the same scale, so that they can be compared by eye."""
    scale = plots.ratio_scale((point.value for points in groups.values() for point in points), at_most=8)
    return [
        Trend(group, _in_words(points[-1], ".2f", " times"), _chart(points, steps, scale))
        for group, points in groups.items()
    ]


def _in_words(point: Point, pattern: str, unit: str = "") -> str:
    value = f"{point.value:{pattern}}{unit}"
    if point.range is None:
        return value
    if point.range.high is None:
        return f"{point.range.low:{pattern}}{unit} or more"
    return f"{value} ({point.range.low:{pattern}} to {point.range.high:{pattern}})"


def _chart(points: Sequence[Point], steps: Sequence[str], scale: plots.Scale) -> Chart:
    place, ticks = scale
    width = 100 / len(steps)

    def mark(point: Point) -> Mark:
        interval = point.range
        span = (
            (place(interval.low), place(math.inf if interval.high is None else interval.high))
            if interval
            else None
        )
        limits = (
            (place(interval.limits[0]), place(interval.limits[1])) if interval and interval.limits else None
        )
        return Mark((point.step + 0.5) * width, place(point.value), span, limits)

    every = math.ceil(len(steps) / 3)
    labels = [((step + 0.5) * width, steps[step]) for step in range(0, len(steps), every)]
    return Chart(list(map(mark, points)), width, ticks, labels)
