"""Pages about the champion in service: alerts and trends."""

from collections import defaultdict
from typing import TYPE_CHECKING

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairgate.api.record import WindowPage
from fairgate.reports import charts
from fairgate.site.visit import Reviewer, Viewer

if TYPE_CHECKING:
    from fairgate.storage.windows import Window

routes = APIRouter()

Series = dict[str, dict[str, float]]
"""Values by line, then by step."""

_WINDOWS_SHOWN = 36
# Evidently's page needs scripts. The sandbox keeps them away from this site's cookies and forms.
SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts; frame-ancestors 'none'"}


@routes.get("/alerts")
def alerts(visit: Viewer) -> Response:
    current = visit.programme.alerts.open()
    past = [each for each in visit.programme.alerts.all() if each not in current]
    return visit.page("alerts.html", open=current, past=past)


@routes.post("/alerts/{number}/acknowledge")
def acknowledge(visit: Reviewer, number: int) -> Response:
    visit.programme.alerts.acknowledge(number)
    return RedirectResponse("/alerts", 303)


@routes.get("/alerts/{number}/report")
def alert_report(visit: Viewer, number: int) -> Response:
    return stored_page(visit.programme.alerts.report(number))


@routes.get("/trends")
def trends(visit: Viewer) -> Response:
    # A mended file takes the place of the one that covered the same days.
    latest = {
        (each.version, each.first_day, each.last_day or each.key): each
        for each in visit.programme.record.windows()
    }
    shown = enumerate(list(latest.values())[-_WINDOWS_SHOWN:], start=1)
    windows = {f"{number}: {window.last_day or window.label}": window for number, window in shown}
    limits = visit.programme.record.config().gate.limits or (0.8, 1.25)
    drawn = _class_charts(windows) | _group_charts(windows, limits)
    return visit.page("trends.html", windows=list(windows.items()), drawn=drawn)


@routes.get("/windows/{key}/{part}")
def window_report(visit: Viewer, key: str, part: WindowPage) -> Response:
    page = visit.programme.record.window_page(key, part)
    return stored_page(page, SANDBOX if part == "evidently" else None)


def _class_charts(windows: "dict[str, Window]") -> dict[str, object]:
    flagged: Series = defaultdict(dict)
    found: Series = defaultdict(dict)
    for step, window in windows.items():
        for name, rate in window.flag_rates.items():
            flagged[name][step] = rate
        for name, recall in window.expected_recall.items():
            found[f"{name} (estimate)"][step] = recall
        for name, recall in window.realised_recall.items():
            found[f"{name} (audited)"][step] = recall
    titled = {"Share of cases flagged": flagged, "Errors found": found}
    return {
        title: charts.trend_chart(series, list(windows), title.lower())
        for title, series in titled.items()
        if series
    }


def _group_charts(windows: "dict[str, Window]", limits: tuple[float, float]) -> dict[str, object]:
    by_attribute: dict[str, Series] = defaultdict(lambda: defaultdict(dict))
    for step, window in windows.items():
        for subject, ratio in window.ratios.items():
            attribute, _, group = subject.partition(": ")
            by_attribute[attribute][group][step] = ratio
    return {
        f"How often each group is flagged, against the reference: {attribute}": charts.trend_chart(
            series, list(windows), "ratio", percent=False, band=limits
        )
        for attribute, series in by_attribute.items()
    }


def stored_page(page: bytes | None, headers: dict[str, str] | None = None) -> Response:
    if page is None:
        raise HTTPException(404)
    return HTMLResponse(page, headers=headers)
