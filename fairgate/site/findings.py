"""Pages about what investigators have found."""

from fastapi import APIRouter, Response

from fairgate.api.record import FindingsPage
from fairgate.api.values import Casework, display_name
from fairgate.reports.answers import Answer
from fairgate.site.stored import stored_page
from fairgate.site.visit import Viewer

routes = APIRouter()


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


def answer_on_steps(casework: Casework | None) -> list[Answer]:
    """Return the front page's line on what happens after the flag, once there are findings to show it."""
    if casework is None or not (casework.steps or casework.warnings):
        return []
    question = "Is what follows a flag even-handed?"
    if casework.warnings:
        first = casework.warnings[0]
        status = "Staff's choices open a gap" if first.kind == "staff_gap" else "Appeals overturn findings"
        return [Answer(question, "review", status, first.message, None)]
    gaps = (f"In flags for {display_name(each.flag)}: {gap}" for each in casework.steps for gap in each.gaps)
    sentence = next(gaps, "No gap between groups has been shown on the way to an investigation.")
    return [Answer(question, "undefined", "No alert on staff's choices or appeals", sentence, None)]
