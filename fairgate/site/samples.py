"""Pages for follow-up samples: plan and draw one, download its sheet and upload its results."""

import hashlib
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException, Response, UploadFile

from fairgate.api import Programme
from fairgate.api.values import FORMATS, PACKED
from fairgate.core.errors import UsageError
from fairgate.core.progress import notify_watcher
from fairgate.site.jobs import Background, Outcome
from fairgate.site.visit import Field, Reviewer, ReviewerReading, Viewer, Visit, download
from fairgate.site.wording import STANDINGS

MAX_BYTES = 200_000_000
SUFFIXES = (*FORMATS, *PACKED)
_LONGEST_NAME = 200


def upload_limit() -> str:
    return f"{MAX_BYTES / 1e6:g} MB"


def too_large_message() -> str:
    return (
        f"That file is larger than the limit of {upload_limit()}, so nothing was done. "
        "Pack it as a .zip file, or give it to the platform team."
    )


class Upload:
    """A private copy of an uploaded file, which is deleted with this object.

    It keeps the file's name, because that decides its format and its source.
    """

    def __init__(self, file: UploadFile | None) -> None:
        if file is None or not file.filename:
            raise UsageError("Choose a file.")
        if (file.size or 0) > MAX_BYTES:
            raise UsageError(too_large_message())
        name = re.sub(r'[\x00-\x1f:*?"<>|]', "_", re.split(r"[/\\]", file.filename)[-1])
        if not name.lower().endswith(SUFFIXES):
            raise UsageError(f"That is not a table. A file's name must end in one of {', '.join(SUFFIXES)}.")
        if len(name.encode()) > _LONGEST_NAME:
            raise UsageError("That file's name is too long. Give it a shorter one.")
        folder = tempfile.mkdtemp(prefix="fairgate-upload-")
        self.remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, name)
        with self.path.open("w+b") as copy:
            shutil.copyfileobj(file.file, copy)
            copy.seek(0)
            self.sha256 = hashlib.file_digest(copy, "sha256").hexdigest()

    def __fspath__(self) -> str:
        return str(self.path)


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
        limit=upload_limit(),
        suffixes=",".join(SUFFIXES),
    )


@routes.post("/samples/{version}/plan")
def plan(
    visit: Reviewer, background: Background, version: int, stored: Field = "", file: UploadFile | None = None
) -> Response:
    """Estimate what each sample size would settle. The job keeps the caseload for the draw."""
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
            sheet = Path(folder, "sheet.csv")
            drawn = programme.sample(version, caseload, audits=int(audits), out=sheet)
        return Outcome("drawn.html", {"drawn": drawn})  # Its link leads to `sheet`, which records downloads.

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
