"""What an auditor or a regulator asks for: the evidence pack, a draft assessment, and a check of the record.

None of these names a claimant or changes anything, so a viewer may ask for them too.
"""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from fairgate.api import Programme
from fairgate.site.jobs import Background, Outcome
from fairgate.site.standing import STANDINGS
from fairgate.site.visit import Field, Poster, Viewer

routes = APIRouter()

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
