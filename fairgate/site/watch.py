"""Pages about the champion in service: alerts and trends."""

from collections import defaultdict
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairgate.alerts.conditions import refresh_standing_alerts
from fairgate.alerts.store import Alerts
from fairgate.reports import charts
from fairgate.site.visit import Reviewer, Viewer, Visit
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Windows

routes = APIRouter()

_WINDOWS_SHOWN = 36
# Evidently's page needs scripts. The sandbox keeps them away from this site's cookies and forms.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts; frame-ancestors 'none'"}


@routes.get("/alerts")
def alerts(visit: Viewer) -> Response:
    refresh_standing_alerts(visit.workspace)
    stored = Alerts(visit.workspace.database)
    current = stored.open()
    return visit.page(
        "alerts.html", open=current, past=[each for each in stored.all() if each not in current]
    )


@routes.post("/alerts/{number}/acknowledge")
def acknowledge(visit: Reviewer, number: int) -> Response:
    Alerts(visit.workspace.database).update(number, acknowledged_by=visit.account.name)
    return RedirectResponse("/alerts", 303)


@routes.get("/alerts/{number}/report")
def alert_report(visit: Viewer, number: int) -> Response:
    alert = Alerts(visit.workspace.database).get(f"{number:09d}")
    return _stored_page(visit, alert.report if alert else None)


@routes.get("/trends")
def trends(visit: Viewer) -> Response:
    # A mended file takes the place of the one that covered the same days.
    latest = {
        (each.version, each.first_day, each.last_day or each.key): each
        for each in Windows(visit.workspace.database).in_order()
    }
    windows = list(latest.values())[-_WINDOWS_SHOWN:]
    steps = [f"{number}: {window.last_day or window.label}" for number, window in enumerate(windows, start=1)]
    series: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for step, window in zip(steps, windows, strict=True):
        for name, rate in window.flag_rates.items():
            series["Share of cases flagged"][name][step] = rate
        for kind, recalls in (("estimate", window.expected_recall), ("audited", window.realised_recall)):
            for name, recall in recalls.items():
                series["Errors found"][f"{name} ({kind})"][step] = recall
    drawn = {title: charts.trend_chart(values, steps, title.lower()) for title, values in series.items()}
    for attribute in visit.workspace.config.groups:
        ratios: dict[str, dict[str, float]] = defaultdict(dict)
        for step, window in zip(steps, windows, strict=True):
            for subject, value in window.ratios.items():
                if subject.startswith(f"{attribute}: "):
                    ratios[subject.removeprefix(f"{attribute}: ")][step] = value
        band = visit.workspace.config.gate.limits or (0.8, 1.25)
        title = f"How often each group is flagged, against the reference: {attribute}"
        drawn[title] = charts.trend_chart(ratios, steps, "ratio", percent=False, band=band)
    return visit.page("trends.html", windows=list(zip(steps, windows, strict=True)), drawn=drawn)


@routes.get("/windows/{key}/{part}")
def window_report(visit: Viewer, key: str, part: Literal["report", "evidently", "audits_report"]) -> Response:
    window = Windows(visit.workspace.database).get(key)
    return _stored_page(visit, getattr(window, part, None), _SANDBOX if part == "evidently" else None)


def _stored_page(visit: Visit, stored: StoredFile | None, headers: dict[str, str] | None = None) -> Response:
    if stored is None:
        raise HTTPException(404)
    return HTMLResponse(visit.workspace.files.get(stored), headers=headers)
