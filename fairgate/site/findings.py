"""Pages about what investigators have found."""

from fastapi import APIRouter, Response

from fairgate.api.record import FindingsPage
from fairgate.site.stored import stored_page
from fairgate.site.visit import Viewer

routes = APIRouter()


@routes.get("/findings")
def findings(visit: Viewer) -> Response:
    champion = visit.programme.service().champion
    caseworks = sorted(
        visit.programme.record.casework(), key=lambda each: (each.version != champion, -each.version)
    )
    return visit.page("casework.html", caseworks=caseworks, champion=champion)


@routes.get("/findings/{version}/{part}")
def findings_report(visit: Viewer, version: int, part: FindingsPage) -> Response:
    links = {"Findings": "/findings", f"Version {version}": f"/decisions/{version}"}
    page = visit.programme.record.findings_page(version, part)
    return stored_page(page, links, scripts=part == "evidently")
