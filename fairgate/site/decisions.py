"""Pages about models: the champion, each decision, signatures and the history."""

from collections.abc import Collection
from typing import Annotated, Literal

from fastapi import APIRouter, BackgroundTasks, Form, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairgate.alerts.store import Alerts
from fairgate.core.errors import UsageError
from fairgate.ops.publish import catch_up
from fairgate.promotion import signatures as review
from fairgate.promotion.service import ACTIONS
from fairgate.promotion.version import load_decision
from fairgate.record.export import report_copy
from fairgate.site.history import describe_entry
from fairgate.site.visit import Reviewer, Viewer, Visit

routes = APIRouter()

Field = Annotated[str, Form()]
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@routes.get("/")
def home(visit: Viewer) -> Response:
    return visit.page(
        "home.html", state=visit.workspace.state(), alerts=Alerts(visit.workspace.database).open()
    )


@routes.get("/history")
def history(visit: Viewer) -> Response:
    state = visit.workspace.state()
    return visit.page("history.html", state=state, describe_entry=describe_entry)


@routes.get("/decisions/{version}")
def decision(visit: Viewer, version: int) -> Response:
    return _decision_page(visit, version)


def _decision_page(
    visit: Visit, version: int, problem: str | None = None, reason: str = "", ticked: Collection[int] = ()
) -> Response:
    workspace, state = visit.workspace, visit.workspace.state()
    return visit.page(
        "decision.html",
        409 if problem else 200,
        result=load_decision(workspace, state, version),
        made=state.decision(version),
        standing=state.standing(version),
        signature=state.signature_of(version),
        obstacle=review.obstacle(workspace, state, version, visit.actor),
        problem=problem,
        reason=reason,
        ticked=ticked,
    )


@routes.get("/decisions/{version}/{copy}")
def report(visit: Viewer, version: int, copy: Literal["report", "public", "checks.xlsx"]) -> Response:
    if copy == "checks.xlsx":
        attachment = {"Content-Disposition": f'attachment; filename="checks-v{version}.xlsx"'}
        return Response(
            report_copy(visit.workspace, version, ".xlsx", public=False),
            headers=attachment,
            media_type=_WORKBOOK,
        )
    return HTMLResponse(report_copy(visit.workspace, version, ".html", public=copy == "public"))


@routes.post("/decisions/{version}/{action}")
def sign(
    visit: Reviewer,
    later: BackgroundTasks,
    version: int,
    action: Literal["approve", "reject"],
    acknowledged: Annotated[list[int], Form(default_factory=list)],
    reason: Field = "",
    report_hash: Field = "",
    model_hash: Field = "",
) -> Response:
    try:
        if action == "reject":
            review.reject(visit.workspace, version, reason=reason, actor=visit.actor)
        else:
            review.approve(
                visit.workspace,
                version,
                reason=reason,
                actor=visit.actor,
                report_hash=report_hash,
                model_hash=model_hash,
                acknowledged=acknowledged,
            )
    except UsageError as error:
        return _decision_page(visit, version, str(error), reason, acknowledged)
    later.add_task(catch_up, visit.workspace)
    return RedirectResponse("/", 303)


@routes.post("/champion/{version}/{action}")
def change_service(
    visit: Reviewer,
    later: BackgroundTasks,
    version: int,
    action: Literal["suspend", "resume", "rollback"],
    reason: Field = "",
) -> Response:
    if visit.workspace.state().champion != version:
        raise UsageError("The champion has changed since this page was shown. Reload it.")
    ACTIONS[action](visit.workspace, reason=reason, actor=visit.actor)
    later.add_task(catch_up, visit.workspace)
    return RedirectResponse("/", 303)
