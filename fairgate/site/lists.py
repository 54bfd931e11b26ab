"""Pages that release a held file of cases, or withdraw a list that was sent to investigators."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Form, HTTPException, Response

from fairgate.api import Programme
from fairgate.api.values import FileReleased
from fairgate.site.jobs import Background, Outcome
from fairgate.site.visit import (
    Forbidden,
    Reviewer,
    SubmittedForm,
    Viewer,
    Visit,
    act_once,
    ask_first,
    describe_recorded,
)

if TYPE_CHECKING:
    from fairgate.ops.status import ListStatus

routes = APIRouter()

_LISTS_A_PAGE = 50


@routes.get("/lists")
def lists(visit: Viewer, recorded: int = 0, last: int | None = None) -> Response:
    sent = visit.programme.status().lists
    shown = [each for each in sent if last is None or each.list <= last][-_LISTS_A_PAGE:]
    return visit.form_page(
        "lists.html",
        "/lists",
        held=visit.programme.held_files(),
        lists=shown,
        recorded=describe_recorded(visit, recorded),
    )


@routes.post("/held/{file_hash}/confirm")
def confirm_release(visit: Reviewer, typed: SubmittedForm, file_hash: str) -> Response:
    held = next((each for each in visit.programme.held_files() if each.file_hash == file_hash), None)
    if held is None:
        raise Forbidden("That file is no longer held.", typed.reason)
    effects = [
        "Its flags can then be sent to investigators, and each notice will say that you let it through.",
        *(f"You accept: {cause.message}" for cause in held.causes),
    ]
    return ask_first(visit, typed, f"release {held.file}", path=f"/held/{file_hash}/release", effects=effects)


@routes.post("/held/{file_hash}/release")
def release(
    visit: Reviewer, typed: SubmittedForm, file_hash: str, seen: Annotated[int, Form()] = 0
) -> Response:
    return act_once(
        visit,
        lambda: visit.programme.release_held(file_hash, reason=typed.reason),
        seen=seen,
        matches=lambda event: isinstance(event, FileReleased) and event.file_hash == file_hash,
        page="/lists",
    )


@routes.post("/lists/{number}/confirm")
def confirm_withdrawal(visit: Reviewer, typed: SubmittedForm, number: int) -> Response:
    sent = _list(visit, number)
    effects = [
        f"It sent {sent.sent:,} flags from {sent.file}. Those that are still open are taken back, for good.",
        "Flags that have been worked stay on record.",
        "You will get a sheet of the cases to drop. Pass it on to the investigators.",
    ]
    path = f"/lists/{number}/withdraw"
    return ask_first(visit, typed, f"withdraw list {number}", path=path, effects=effects)


@routes.post("/lists/{number}/withdraw")
def withdraw(visit: Reviewer, background: Background, typed: SubmittedForm, number: int) -> Response:
    """Withdraw a list. If it is withdrawn already, record nothing and make its sheet again."""
    again = _list(visit, number).withdrawn

    def work(programme: Programme) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="fairgate-") as folder:
            sheet = Path(folder, f"withdrawn-{number}.xlsx")
            done = programme.withdraw(list=number, reason="Its sheet." if again else typed.reason, out=sheet)
            facts = {"number": number, "withdrawn": done.withdrawn, "worked": done.worked}
            return Outcome("withdrawn.html", facts, sheet.name, sheet.read_bytes())

    return background.start(visit, f"Withdraw list {number}", work)


def _list(visit: Visit, number: int) -> "ListStatus":
    found = next((each for each in visit.programme.status().lists if each.list == number), None)
    if found is None:
        raise HTTPException(404)
    return found
