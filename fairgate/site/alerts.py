"""Pages about alerts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from fairgate.api.alerts import AlertView
from fairgate.api.results import Review
from fairgate.api.values import DecisionMade, Window
from fairgate.core.errors import UsageError
from fairgate.site.monitoring import later_audit_notes, window_links
from fairgate.site.visit import DRAFT_COOKIE, Forbidden, Reviewer, SubmittedForm, Viewer, Visit, stored_page
from fairgate.site.wording import links_of, standing_of

routes = APIRouter()

_EARLIER_SHOWN = 200


@dataclass(frozen=True)
class LinkedAlert:
    """An alert, with the version or the monitored period that its report is about."""

    alert: AlertView
    message: str
    version: int | None
    window: Window | None


def link_alerts(
    visit: Visit, alerts: Iterable[AlertView], waiting: Mapping[int, Review]
) -> list[LinkedAlert]:
    """Find the version or period that each alert's report is about."""
    record = visit.programme.record
    events = (entry.event for entry in record.entries())
    versions = {each.report.sha256: each.version for each in events if isinstance(each, DecisionMade)}
    windows = {
        page.sha256: each for each in record.windows() for page in (each.report, each.audits_report) if page
    }
    found = []
    for alert in alerts:
        version, message = versions.get(alert.report_hash or ""), alert.message
        review = waiting.get(version) if version else None
        if alert.kind == "review_needed" and review and review.blocked:
            message = f"Version {version} cannot be approved as things stand. {review.obstacle}"
        found.append(LinkedAlert(alert, message, version, windows.get(alert.report_hash or "")))
    return found


@routes.get("/alerts")
def alerts(visit: Viewer) -> Response:
    programme = visit.programme
    current = programme.alerts.open()
    past = [each for each in programme.alerts.all() if each not in current]
    waiting = {version: programme.review(version) for version in programme.service().unsettled}
    return visit.form_page(
        "alerts.html",
        "/alerts",
        open=link_alerts(visit, current, waiting),
        past=link_alerts(visit, past[-_EARLIER_SHOWN:], {}),
        all_past=len(past),
    )


@routes.post("/alerts/{number}/acknowledge")
def acknowledge(visit: Reviewer, number: int) -> Response:
    visit.programme.alerts.acknowledge(number)
    return RedirectResponse(f"/alerts#alert-{number}", 303)


@routes.post("/alerts/{number}/close")
def close(visit: Reviewer, number: int, typed: SubmittedForm) -> Response:
    alerts = visit.programme.alerts
    if all(each.number != number for each in alerts.all()):
        raise HTTPException(404)
    try:
        alerts.close(number, reason=typed.reason)
    except UsageError as error:
        if any(each.number == number for each in alerts.open()):  # Otherwise an earlier click closed it.
            raise Forbidden(str(error), typed.reason) from None
    response = RedirectResponse(f"/alerts#alert-{number}", 303)
    response.delete_cookie(DRAFT_COOKIE)
    return response


@routes.get("/alerts/{number}/report")
def alert_report(visit: Viewer, number: int) -> Response:
    """Show an alert's report. The link in a delivered alert leads here."""
    programme = visit.programme
    found = link_alerts(visit, (each for each in programme.alerts.all() if each.number == number), {})
    if not found:
        raise HTTPException(404)
    (about,) = found
    links = {f"Alert {number}": f"/alerts#alert-{number}"}
    is_open = any(each.number == number for each in programme.alerts.open())
    notes = [f"Alert {number} is {'open' if is_open else 'no longer open'}."]
    if about.version:
        review = programme.review(about.version)
        links |= links_of(review, visit.account)
        notes.append(f"Version {about.version} now: {standing_of(review).words.lower()}.")
    if about.window:
        links |= window_links(about.window)
        notes += later_audit_notes(about.window)
    return stored_page(programme.alerts.report(number), links, notes=notes)
