"""Pages about what investigators have found."""

from fastapi import APIRouter, Response

from fairgate.api.record import FindingsPage
from fairgate.site.visit import Viewer
from fairgate.site.watch import SANDBOX, stored_page

routes = APIRouter()


@routes.get("/findings")
def findings(visit: Viewer) -> Response:
    return visit.page("casework.html", caseworks=visit.programme.record.casework())


@routes.get("/findings/{version}/{part}")
def findings_report(visit: Viewer, version: int, part: FindingsPage) -> Response:
    page = visit.programme.record.findings_page(version, part)
    return stored_page(page, SANDBOX if part == "evidently" else None)
