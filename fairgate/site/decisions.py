"""Pages about models: the champion, each decision, signatures and the history."""

from collections.abc import Collection
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairgate.core.errors import UsageError
from fairgate.site.history import describe_entry
from fairgate.site.visit import Reviewer, Viewer, Visit

routes = APIRouter()

Field = Annotated[str, Form()]
Ticked = Annotated[list[int], Form(default_factory=list)]
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@routes.get("/")
def home(visit: Viewer) -> Response:
    return visit.page("home.html", service=visit.programme.service(), alerts=visit.programme.alerts.open())


@routes.get("/history")
def history(visit: Viewer) -> Response:
    record = visit.programme.record
    return visit.page(
        "history.html", entries=record.entries(), head=record.head(), describe_entry=describe_entry
    )


@routes.get("/decisions/{version}")
def decision(visit: Viewer, version: int) -> Response:
    return _decision_page(visit, version)


@routes.get("/decisions/{version}/checks.xlsx")
def workbook(visit: Viewer, version: int) -> Response:
    attachment = {"Content-Disposition": f'attachment; filename="checks-v{version}.xlsx"'}
    return Response(visit.programme.record.workbook(version), headers=attachment, media_type=_WORKBOOK)


@routes.get("/decisions/{version}/{copy}")
def report(visit: Viewer, version: int, copy: Literal["report", "public"]) -> Response:
    return HTMLResponse(visit.programme.record.report(version, public=copy == "public"))


@routes.post("/decisions/{version}/{action}")
def sign(
    visit: Reviewer,
    version: int,
    action: Literal["approve", "reject"],
    acknowledged: Ticked,
    reason: Field = "",
    report_hash: Field = "",
    model_hash: Field = "",
) -> Response:
    try:
        if action == "reject":
            visit.programme.reject(version, reason=reason)
        else:
            visit.programme.approve(
                version,
                reason=reason,
                report_hash=report_hash,
                model_hash=model_hash,
                acknowledged=acknowledged,
            )
    except UsageError as error:
        return _decision_page(visit, version, str(error), reason, acknowledged)
    return RedirectResponse("/", 303)


@routes.post("/champion/{version}/suspend")
def suspend(visit: Reviewer, reason: Field = "") -> Response:
    """A stop is for whatever model serves, so it holds even if the champion has changed since the page."""
    visit.programme.suspend(reason=reason)
    return RedirectResponse("/", 303)


@routes.post("/champion/{version}/resume")
def resume(visit: Reviewer, suspensions: Ticked, reason: Field = "") -> Response:
    visit.programme.resume(reason=reason, suspensions=suspensions)
    return RedirectResponse("/", 303)


@routes.post("/champion/{version}/rollback")
def rollback(visit: Reviewer, version: int, reason: Field = "") -> Response:
    visit.programme.rollback(reason=reason, champion=version)
    return RedirectResponse("/", 303)


def _decision_page(
    visit: Visit, version: int, problem: str | None = None, reason: str = "", ticked: Collection[int] = ()
) -> Response:
    review = visit.programme.review(version)
    status = 409 if problem else 200
    summary = visit.programme.service().versions[version - 1]
    return visit.page(
        "decision.html", status, review=review, summary=summary, problem=problem, reason=reason, ticked=ticked
    )
