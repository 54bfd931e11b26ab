"""The front page, and its forms to suspend, resume and roll back."""

import threading
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Response

from fairgate.api.values import ChampionRolledBack, Draft, Event, ScoringResumed, ScoringSuspended
from fairgate.core.errors import FairgateError, UsageError
from fairgate.site.in_service import answers_in_service
from fairgate.site.visit import Reviewer, SubmittedForm, Viewer, Visit, act_once
from fairgate.site.wording import STANDINGS, describe_entry, standing_of

routes = APIRouter()

Seen = Annotated[int, Form()]
# The ledger refuses a repeat of every other action, but takes any number of suspensions.
_one_suspension_at_a_time = threading.Lock()


@routes.get("/")
def home(visit: Viewer, recorded: int = 0) -> Response:
    kept = visit.draft_for("/")
    return _front_page(visit, kept or Draft(), restored=kept is not None, recorded=recorded)


@routes.post("/champion/{version}/suspend")
def suspend(visit: Reviewer, version: int, typed: SubmittedForm, seen: Seen = 0) -> Response:
    """Suspend whichever model is in service, even if the champion has changed since the page was shown."""
    _require_version(visit, version)
    with _one_suspension_at_a_time:
        # An old form whose suspension has since been lifted must stop scoring again.
        if not any(
            each.number > seen and each.reason == typed.reason
            for each in visit.programme.service().suspensions
        ):
            seen = len(visit.programme.record.entries())
        return _act(
            visit,
            typed,
            seen,
            lambda: visit.programme.suspend(reason=typed.reason),
            lambda event: isinstance(event, ScoringSuspended) and event.reason == typed.reason,
        )


@routes.post("/champion/{version}/resume")
def resume(visit: Reviewer, version: int, typed: SubmittedForm, seen: Seen = 0) -> Response:
    _require_version(visit, version)
    return _act(
        visit,
        typed,
        seen,
        lambda: visit.programme.resume(reason=typed.reason, suspensions=typed.ticked),
        lambda event: isinstance(event, ScoringResumed) and set(event.lifts) == set(typed.ticked),
    )


@routes.post("/champion/{version}/rollback")
def rollback(visit: Reviewer, version: int, typed: SubmittedForm, seen: Seen = 0) -> Response:
    _require_version(visit, version)
    return _act(
        visit,
        typed,
        seen,
        lambda: visit.programme.rollback(reason=typed.reason, champion=version),
        lambda event: isinstance(event, ChampionRolledBack) and event.version == version,
    )


def _require_version(visit: Visit, version: int) -> None:
    if all(each.version != version for each in visit.programme.service().versions):
        raise HTTPException(404)


def _act(
    visit: Visit, typed: Draft, seen: int, act: Callable[[], object], matches: Callable[[Event], bool]
) -> Response:
    try:
        return act_once(visit, act, seen=seen, matches=matches)
    except UsageError as error:
        return _front_page(visit, typed, problem=str(error))


def _front_page(
    visit: Visit, typed: Draft, *, problem: str | None = None, restored: bool = False, recorded: int = 0
) -> Response:
    programme = visit.programme
    entries, service = programme.record.entries(), programme.service()
    try:
        waiting = {version: programme.review(version) for version in service.unsettled}
        champion = programme.review(service.champion) if service.champion else None
        answers = answers_in_service(programme.record, champion.decision) if champion else []
        alerts, unreadable = programme.alerts.open(), None
    except FairgateError as error:
        # The Suspend button needs only the ledger, and must outlast a damaged file.
        waiting, champion, answers, alerts, unreadable = {}, None, [], (), str(error)
    standings = {each.version: STANDINGS[each.standing] for each in service.versions}
    return visit.page(
        "home.html",
        409 if problem else 200,
        service=service,
        champion=champion,
        answers=answers,
        unreadable=unreadable,
        waiting=waiting,
        standings=standings | {version: standing_of(review) for version, review in waiting.items()},
        alerts=sorted(alerts, key=lambda each: (each.severity != "critical", -each.number)),
        recorded=entries[recorded - 1] if 0 < recorded <= len(entries) else None,
        describe_entry=describe_entry,
        seen=len(entries),
        typed=typed,
        problem=problem,
        restored=restored,
    )
