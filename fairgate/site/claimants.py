"""Pages about one claimant: look them up, print a notice, hold their records or erase them.

An id travels only in the body of a form, so that it reaches no address, log or draft.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Response

from fairgate.api import Programme
from fairgate.api.values import Draft, Released
from fairgate.core.errors import UsageError
from fairgate.core.progress import notify_watcher
from fairgate.site.acting import act_once, ask_first, just_recorded, require_reason
from fairgate.site.jobs import Background, Outcome
from fairgate.site.stored import stored_page
from fairgate.site.visit import Field, Reviewer, ReviewerReading, Typed, Viewer, Visit

routes = APIRouter()

By = Annotated[Literal["case", "person"], Form()]
ByOrYear = Annotated[Literal["case", "person", "year"], Form()]


def _ways_to_name(visit: Visit) -> dict[str, Any]:
    """What the forms need to ask whom something is about."""
    config = visit.programme.record.config()
    return {"kinds": ["person", "case"] if config.person else ["case"], "id_parts": config.data.id}


def _given(key: str) -> str:
    if not key.strip():
        raise UsageError("Give the id.")
    return key.strip()


@routes.get("/look-up")
def look_up_form(visit: ReviewerReading) -> Response:
    return visit.form_page("look_up.html", "/look-up", problem=None, scores=None, **_ways_to_name(visit))


@routes.post("/look-up")
def look_up(visit: Reviewer, typed: Typed, by: By, key: Field = "") -> Response:
    try:
        scores = visit.programme.look_up(**{by: _given(key)}, reason=typed.reason)
    except UsageError as error:
        return _look_up_page(visit, typed, problem=str(error), scores=None)
    return _look_up_page(visit, typed, problem=None, scores=scores, by=by, key=key.strip())


@routes.post("/look-up/notice")
def notice(visit: Reviewer, typed: Typed, by: By, key: Field = "", period: Field = "") -> Response:
    try:
        page = visit.programme.look_up_notice(**{by: _given(key)}, period=period or None, reason=typed.reason)
    except UsageError as error:
        return _look_up_page(visit, typed, problem=str(error), scores=None)
    return stored_page(page, {"Look up": "/look-up"})


def _look_up_page(visit: Visit, typed: Draft, *, problem: str | None, **facts: Any) -> Response:
    facts |= {"typed": typed, "restored": False, "here": "/look-up", **_ways_to_name(visit)}
    return visit.page("look_up.html", 409 if problem else 200, problem=problem, **facts)


@routes.get("/retention")
def retention(visit: Viewer, recorded: int = 0) -> Response:
    return visit.form_page(
        "retention.html",
        "/retention",
        holds=visit.programme.status().holds,
        recorded=just_recorded(visit, recorded),
        **_ways_to_name(visit),
    )


@routes.post("/retention/{act}/preview")
def preview(
    visit: Reviewer,
    background: Background,
    typed: Typed,
    act: Literal["hold", "erase"],
    by: ByOrYear,
    key: Field = "",
) -> Response:
    """Count the rows that a hold or an erasure would reach. This records nothing."""
    require_reason(typed)
    key = _given(key)
    if by == "year" and (act == "erase" or not re.fullmatch(r"(19|20)[0-9]{2}", key)):
        raise UsageError("Only a hold can be for a year, which has four digits, such as 2024.")

    def work(programme: Programme) -> Outcome:
        facts = {"by": by, "key": key, "reason": typed.reason}
        notify_watcher("Searching every stored file")
        found = None if by == "year" else programme.purge(**_whom(facts), dry_run=True)
        return Outcome(f"{act}_preview.html", {**facts, "found": found})

    return background.start(visit, f"Preview {'a hold' if act == 'hold' else 'an erasure'}", work, by, key)


def _whom(previewed: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `hold` or `purge`."""
    by, key = previewed["by"], previewed["key"]
    name = {"case": "ids", "person": "people", "year": "years"}[by]
    return {name: [int(key) if by == "year" else key], "reason": previewed["reason"]}


@routes.post("/retention/hold")
def hold(visit: Reviewer, background: Background, preview: Field = "") -> Response:
    def work(programme: Programme) -> Outcome:
        previewed = background.jobs.facts_of(visit, preview, "hold_preview.html")
        return Outcome("held.html", {"hold": programme.hold(**_whom(previewed))})

    return background.follow(visit, "Place a legal hold", work, preview)


@routes.post("/retention/erase")
def erase(visit: Reviewer, background: Background, preview: Field = "") -> Response:
    def work(programme: Programme) -> Outcome:
        previewed = background.jobs.facts_of(visit, preview, "erase_preview.html")
        notify_watcher("Erasing the rows from every stored file")
        try:
            return Outcome("erased.html", {"found": programme.purge(**_whom(previewed))})
        finally:
            background.jobs.forget()  # Their sheets, uploads and previews may name the person.

    return background.follow(visit, "Erase records", work, preview)


@routes.post("/retention/holds/{number}/confirm")
def confirm_lifting(visit: Reviewer, typed: Typed, number: int) -> Response:
    in_force = next((each for each in visit.programme.status().holds if each.hold == number), None)
    if in_force is None:
        raise HTTPException(404)
    effects = [
        str(in_force),
        "What it covers can then be erased, unless another hold covers it.",
        "Lifting it erases nothing. If it stopped an erasure, ask for that erasure again.",
    ]
    path = f"/retention/holds/{number}/lift"
    return ask_first(visit, typed, f"lift hold {number}", path=path, effects=effects)


@routes.post("/retention/holds/{number}/lift")
def lift(visit: Reviewer, typed: Typed, number: int, seen: Annotated[int, Form()] = 0) -> Response:
    return act_once(
        visit,
        lambda: visit.programme.release_hold(number, reason=typed.reason),
        seen=seen,
        is_it=lambda event: isinstance(event, Released) and event.hold == number,
        page="/retention",
    )
