"""Pages about one version: its decision and reports, and the forms that approve, reject or roll it back."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from fairgate.api.values import Draft, Event, VersionSigned
from fairgate.core.errors import UsageError
from fairgate.site.visit import (
    Field,
    Forbidden,
    Reviewer,
    SubmittedForm,
    Viewer,
    Visit,
    act_once,
    ask_first,
    download,
    keep_draft,
    stored_page,
)
from fairgate.site.wording import STANDINGS, links_of, standing_of

routes = APIRouter()

_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@routes.get("/decisions/{version}")
def decision(visit: Viewer, version: int) -> Response:
    kept = visit.draft_for(f"/decisions/{version}")
    return _decision_page(visit, version, kept or Draft(), restored=kept is not None)


@routes.get("/decisions/{version}/checks.xlsx")
def workbook(visit: Viewer, version: int) -> Response:
    return download(visit.programme.record.workbook(version), f"checks-v{version}.xlsx", _WORKBOOK)


@routes.get("/decisions/{version}/{copy}")
def report(visit: Viewer, version: int, copy: Literal["report", "public"], save: bool = False) -> Response:
    page = visit.programme.record.report(version, public=copy == "public")
    if save:
        return download(page, f"{copy}-v{version}.html")
    review = visit.programme.review(version)
    links = {**links_of(review, visit.account), "Save this page": f"/decisions/{version}/{copy}?save=1"}
    return stored_page(page, links, notes=[f"Version {version} now: {standing_of(review).words.lower()}."])


@routes.post("/decisions/{version}/confirm")
def confirm(
    request: Request, visit: Reviewer, version: int, typed: SubmittedForm, report_hash: Field = ""
) -> Response:
    """Show what is about to be signed. This records nothing."""
    review = visit.programme.review(version)
    problem = None
    if not standing_of(review).open:
        problem = f"Version {version} has been settled already."
    elif typed.action not in ("approve", "reject"):
        problem = "Choose whether to approve or reject it."
    elif not typed.reason.strip():
        problem = "The record needs a reason. Say why in a sentence."
    elif report_hash != review.decision.report_hash:
        problem = f"That is not the report of version {version}. Open its report again."
    elif typed.action == "approve" and review.obstacle:
        problem = review.obstacle
    elif typed.action == "approve" and set(typed.ticked) != set(range(len(review.points))):
        problem = "To approve, tick every open point to show that you accept it."
    if problem:
        return _decision_page(visit, version, typed, problem=problem)
    seen = len(visit.programme.record.entries())
    page = visit.page(
        "confirm.html", review=review, typed=typed, service=visit.programme.service(), seen=seen
    )
    return keep_draft(request, page, typed)  # For the browser's own Back button.


@routes.post("/decisions/{version}/change")
def change(visit: Reviewer, version: int, typed: SubmittedForm) -> Response:
    return _decision_page(visit, version, typed)


@routes.post("/decisions/{version}/{outcome}")
def sign(
    visit: Reviewer,
    version: int,
    outcome: Literal["approve", "reject"],
    typed: SubmittedForm,
    seen: Annotated[int, Form()] = 0,
    report_hash: Field = "",
    model_hash: Field = "",
) -> Response:
    def act() -> object:
        if outcome == "reject":
            return visit.programme.reject(version, reason=typed.reason)
        return visit.programme.approve(
            version,
            reason=typed.reason,
            report_hash=report_hash,
            model_hash=model_hash,
            acknowledged=typed.ticked,
        )

    def matches(event: Event) -> bool:
        signed = (version, outcome == "approve", typed.reason)
        return isinstance(event, VersionSigned) and (event.version, event.approved, event.reason) == signed

    try:
        return act_once(visit, act, seen=seen, matches=matches)
    except UsageError as error:
        return _decision_page(visit, version, typed, problem=str(error))


@routes.post("/champion/{version}/rollback/confirm")
def confirm_rollback(visit: Reviewer, version: int, typed: SubmittedForm) -> Response:
    service = visit.programme.service()
    if version != service.champion:
        raise Forbidden(f"Version {version} is not the champion. See how things stand now.", typed.reason)
    if service.rollback_obstacle:
        raise Forbidden(service.rollback_obstacle, typed.reason)
    effects = [
        f"Version {version} is retired for good. It can never be put back into service.",
        f"Version {service.previous} takes its place, unless it fails on the audits since its test year.",
    ]
    if service.previous_suspensions:
        effects.append(f"Version {service.previous} is suspended too, so this will not start scoring.")
    effects.append("To stop scoring only for a while, suspend the champion instead.")
    act = f"retire version {version} and go back to version {service.previous}"
    return ask_first(visit, typed, act, path=f"/champion/{version}/rollback", effects=effects)


def _decision_page(
    visit: Visit, version: int, typed: Draft, *, problem: str | None = None, restored: bool = False
) -> Response:
    review, versions = visit.programme.review(version), visit.programme.service().versions
    return visit.page(
        "decision.html",
        409 if problem else 200,
        review=review,
        standing=standing_of(review),
        summary=versions[version - 1],
        versions=versions,
        standings=STANDINGS,
        follow_up=visit.programme.follow_up(version),
        problem=problem,
        typed=typed,
        restored=restored,
    )
