"""Settle a review: plan a follow-up sample, draw it, hand out its sheet and take its results."""

import re
import tempfile
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException, Response, UploadFile

from fairgate.api import Programme
from fairgate.core.errors import UsageError
from fairgate.core.progress import notify_watcher
from fairgate.site import uploads
from fairgate.site.jobs import Background, Outcome
from fairgate.site.standing import STANDINGS
from fairgate.site.stored import download
from fairgate.site.uploads import Upload
from fairgate.site.visit import Field, Reviewer, ReviewerReading, Viewer, Visit

routes = APIRouter()

UPLOAD_PATH = re.compile(r"(?P<page>/samples/[0-9]+)/(plan|[0-9]+/results)")
"""The forms that may hold a file."""


@routes.get("/samples/{version}")
def samples(visit: Viewer, version: int) -> Response:
    programme = visit.programme
    follow_up = programme.follow_up(version)
    can_draw = visit.account.role == "reviewer" and not follow_up.obstacle
    return visit.form_page(
        "samples.html",
        f"/samples/{version}",
        version=version,
        follow_up=follow_up,
        versions=programme.service().versions,
        standings=STANDINGS,
        caseloads=list(programme.caseloads()) if can_draw and not programme.record.config_problem() else [],
        limit=uploads.limit(),
        suffixes=",".join(uploads.SUFFIXES),
    )


@routes.post("/samples/{version}/plan")
def plan(
    visit: Reviewer, background: Background, version: int, stored: Field = "", file: UploadFile | None = None
) -> Response:
    """Say what each size would settle. The job keeps the caseload for the draw."""
    caseload: Upload | str | None
    if stored and file and file.filename:
        raise UsageError("Choose a stored caseload or upload one, but not both.")
    if stored:
        caseload = visit.programme.caseloads().get(stored)
        if caseload is None:
            raise UsageError("That caseload is no longer stored. Choose another.")
        name = given = stored
    else:
        caseload = Upload(file)
        name, given = caseload.path.name, caseload.sha256

    def work(programme: Programme) -> Outcome:
        notify_watcher(f"Reading {name}, and flagging its cases")
        return Outcome(
            "plan.html", {"plan": programme.sample(version, caseload), "caseload": caseload, "file": name}
        )

    return background.start(visit, f"See what a sample would settle for version {version}", work, given)


@routes.post("/samples/{version}/draw")
def draw(
    visit: Reviewer, background: Background, version: int, plan: Field = "", audits: Field = ""
) -> Response:
    if not re.fullmatch(r"[0-9]{1,9}", audits):
        raise UsageError("Give the number of audits as a whole number.")

    def work(programme: Programme) -> Outcome:
        caseload = background.jobs.facts_of(visit, plan, "plan.html")["caseload"]
        notify_watcher("Drawing the cases, and writing their sheet")
        with tempfile.TemporaryDirectory(prefix="fairgate-") as folder:
            sheet = Path(folder, "sheet.xlsx")
            drawn = programme.sample(version, caseload, audits=int(audits), out=sheet)
            return Outcome("drawn.html", {"drawn": drawn}, f"sample-{drawn.sample}.xlsx", sheet.read_bytes())

    return background.follow(visit, f"Draw a sample for version {version}", work, plan, audits)


@routes.get("/samples/{version}/{sample}/sheet.{suffix}")
def sheet(visit: ReviewerReading, version: int, sample: int, suffix: Literal["xlsx", "csv"]) -> Response:
    _require_sample(visit, version, sample)
    content = visit.programme.sample_sheet(sample, suffix=suffix)
    return download(content, f"sample-{sample}.{suffix}", "application/octet-stream")


@routes.post("/samples/{version}/{sample}/results")
def results(
    visit: Reviewer, background: Background, version: int, sample: int, file: UploadFile | None = None
) -> Response:
    _require_sample(visit, version, sample)
    upload = Upload(file)

    def work(programme: Programme) -> Outcome:
        try:
            return Outcome("results.html", {"result": programme.findings(upload, sample=sample)})
        finally:
            upload.remove()

    return background.start(visit, f"Take in results of sample {sample}", work, upload.sha256)


def _require_sample(visit: Visit, version: int, sample: int) -> None:
    if all(each.sample != sample for each in visit.programme.follow_up(version).samples):
        raise HTTPException(404)
