"""Pages for an auditor or a regulator: the history, the evidence pack, draft assessments and verification.

None of these names a claimant or changes anything, so a viewer may use them too.
"""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Response

from fairgate.api import Programme
from fairgate.site.jobs import Background, Outcome
from fairgate.site.visit import Field, Poster, Viewer
from fairgate.site.wording import STANDINGS, describe_entry

routes = APIRouter()

_ENTRIES_A_PAGE = 100
_DOCUMENTS = {
    "pack": "the evidence pack",
    "eu": "the draft for an EU regulator",
    "us": "the draft for a US regulator",
}


@routes.get("/evidence")
def evidence(visit: Viewer) -> Response:
    return visit.form_page(
        "evidence.html", "/evidence", service=visit.programme.service(), standings=STANDINGS
    )


@routes.post("/evidence/document")
def document(
    visit: Poster,
    background: Background,
    version: Annotated[int, Form()],
    kind: Annotated[Literal["pack", "eu", "us"], Form()],
) -> Response:
    def work(programme: Programme) -> Outcome:
        if kind == "pack":
            name, content = f"evidence-v{version}.zip", programme.record.evidence_pack(version)
        else:
            name = f"assessment-{kind}-v{version}.docx"
            content = programme.record.assessment(version, framework=kind)
        return Outcome("document.html", {"kind": kind}, name, content)

    return background.start(visit, f"Make {_DOCUMENTS[kind]} for version {version}", work)


@routes.post("/evidence/verify")
def verify(
    visit: Poster, background: Background, replay: Annotated[int, Form()] = 0, head: Field = ""
) -> Response:
    def work(programme: Programme) -> Outcome:
        result = programme.verify(replay=replay or None, head=head.strip() or None)
        return Outcome("verified.html", {"result": result})

    return background.start(visit, "Check the record", work, replay, head)


@routes.get("/history")
def history(visit: Viewer, entry: int | None = None) -> Response:
    """Show one page of the ledger, going back from `entry` or from the newest."""
    record = visit.programme.record
    entries = record.entries()
    if entry is not None and not 1 <= entry <= len(entries):
        raise HTTPException(404)
    last = entry or len(entries)
    return visit.page(
        "history.html",
        entries=entries[:last][-_ENTRIES_A_PAGE:],
        total=len(entries),
        newer=min(last + _ENTRIES_A_PAGE, len(entries)) if last < len(entries) else None,
        older=last - _ENTRIES_A_PAGE if last > _ENTRIES_A_PAGE else None,
        head=record.head(),
        describe_entry=describe_entry,
    )
