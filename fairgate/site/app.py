"""The application: its routes, headers and errors."""

import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import APIRouter, BackgroundTasks, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from fairgate.core.errors import FairgateError, NotFoundError, UsageError, redact_errors
from fairgate.site import (
    alerts,
    claimants,
    decisions,
    evidence,
    findings,
    front,
    jobs,
    lists,
    metrics,
    samples,
    sign_in,
    sign_on,
    uploads,
    watch,
)
from fairgate.site.visit import Forbidden, NotSignedIn, SignedInAgain, path_prefix, public_page, signed_in

log = logging.getLogger(__name__)
routes = APIRouter()

_MAX_FORM_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_site(root: Path) -> FastAPI:
    site = FastAPI(openapi_url=None, lifespan=_finishing_jobs)
    site.state.jobs = jobs.Jobs()
    site.state.root = root
    site.include_router(routes)
    for part in (sign_in, front, decisions, alerts, watch, findings, metrics):
        site.include_router(part.routes)
    for part in (samples, claimants, lists, evidence, jobs):
        site.include_router(part.routes)
    sign_on.add_to(site)
    site.middleware("http")(_guard)
    if path_prefix():
        site.middleware("http")(_under_prefix)
    site.add_exception_handler(NotSignedIn, sign_in.send_to_sign_in)
    site.add_exception_handler(SignedInAgain, sign_in.send_back_to_form)
    for kind in (Forbidden, UsageError, HTTPException, RequestValidationError):
        site.add_exception_handler(kind, _refusal)
    return site


@asynccontextmanager
async def _finishing_jobs(site: FastAPI) -> AsyncIterator[None]:
    yield
    await run_in_threadpool(site.state.jobs.close)


async def _under_prefix(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """Serve under the path of FAIRGATE_SITE_URL, whether or not the proxy takes it off."""
    prefix, path = path_prefix(), request.scope["path"]
    if f"{path}/".startswith(f"{prefix}/"):
        request.scope["path"] = path.removeprefix(prefix) or "/"
    response = await respond(request)
    if response.headers.get("location", "").startswith("/"):
        response.headers["location"] = prefix + response.headers["location"]
    return response


async def _guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        with redact_errors():
            response = await _refusal_of_size(request) or await respond(request)
    except FairgateError as error:
        log.error("%s", error)
        message = "The records cannot be read, or are not as they were written. Tell the platform team."
        response = public_page("message.html", 503, message=message)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _refusal_of_size(request: Request) -> Response | None:
    """A form is read before its sender is checked, so only a reviewer may send a large one."""
    length = request.headers.get("content-length", "0")
    size = int(length) if length.isdecimal() and "transfer-encoding" not in request.headers else math.inf
    if size <= _MAX_FORM_BYTES:
        return None
    upload = samples.UPLOAD_PATH.fullmatch(request.scope["path"])
    if upload is None:
        return public_page("message.html", 413, message="That form is too long. Shorten it.")
    if size > uploads.MAX_BYTES + _MAX_FORM_BYTES:
        return public_page("message.html", 413, message=uploads.too_large())
    try:
        visit = await run_in_threadpool(signed_in, request, BackgroundTasks())
    except NotSignedIn:
        return RedirectResponse(f"/login?note=ended&next={upload['page']}", 303)
    if visit.account.role != "reviewer":
        return _refusal(request, Forbidden("Your account may only view. This takes a reviewer."))
    return None


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, Forbidden):
        return public_page("message.html", 403, message=f"That was not done. {error}", typed=error.typed)
    if isinstance(error, UsageError):
        opening = "That was not done. " if request.method == "POST" else ""
        status = 404 if isinstance(error, NotFoundError) else 409
        typed = getattr(request.state, "reason", "")
        return public_page("message.html", status, message=f"{opening}{error}", typed=typed)
    return public_page("message.html", 404, message="There is no such page.")


@routes.get("/healthz")
def health() -> Response:
    return PlainTextResponse("ok")
