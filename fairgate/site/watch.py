"""Pages about monitored periods: the trends, and each period's own pages."""

from pathlib import PurePosixPath

from fastapi import APIRouter, HTTPException, Response

from fairgate.api.record import WindowPage
from fairgate.api.values import DecisionMade, Window
from fairgate.site.stored import Links, download, stored_page
from fairgate.site.trends import trends_of
from fairgate.site.visit import Viewer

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
    return stored_page(page, links, notes=later_audits(window), scripts=part == "evidently")


def window_links(window: Window) -> Links:
    here = f"/windows/{window.key}"
    links = {"Trends": "/trends", "Monitoring page": f"{here}/report", "Evidently": f"{here}/evidently"}
    if window.audits_report:
        links["Audits of these days"] = f"{here}/audits_report"
    if window.version:
        links[f"Version {window.version}"] = f"/decisions/{window.version}"
    return links


def later_audits(window: Window) -> list[str]:
    """What is known today of the random audits of a period's days."""
    if window.version is None or window.last_day is None:
        return []
    if window.audits:
        return [f"As of today, the model has been tested on {window.audits:,} random audits of these days."]
    return ["As of today, the model has been tested on no random audits of these days."]
