"""The FastAPI application: its routes, security headers and error pages."""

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
    front,
    jobs,
    lists,
    metrics,
    monitoring,
    samples,
    sign_in,
    sign_on,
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
    """Build the review site for the workspace in `root`."""
    site = FastAPI(openapi_url=None, lifespan=_finishing_jobs)
    site.state.jobs = jobs.Jobs()
    site.state.root = root
    site.include_router(routes)
    for part in (
        sign_in,
        front,
        decisions,
        samples,
        alerts,
        monitoring,
        lists,
        claimants,
        evidence,
        jobs,
        metrics,
    ):
        site.include_router(part.routes)
    sign_on.add_to(site)
    site.middleware("http")(_guard)
    if path_prefix():
        site.middleware("http")(_under_prefix)
    site.add_exception_handler(NotSignedIn, sign_in.send_to_sign_in)
    site.add_exception_handler(SignedInAgain, sign_in.send_back_to_form)
    for kind in (Forbidden, UsageError, HTTPException, RequestValidationError):
        site.add_exception_handler(kind, _error_page)
    return site


@asynccontextmanager
async def _finishing_jobs(site: FastAPI) -> AsyncIterator[None]:
    yield
    await run_in_threadpool(site.state.jobs.close)


async def _under_prefix(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """Serve under the path of FAIRGATE_SITE_URL, whether or not the proxy strips it."""
    prefix, path = path_prefix(), request.scope["path"]
    if f"{path}/".startswith(f"{prefix}/"):
        request.scope["path"] = path.removeprefix(prefix) or "/"
    response = await respond(request)
    if response.headers.get("location", "").startswith("/"):
        response.headers["location"] = prefix + response.headers["location"]
    return response


async def _guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """Limit the request's size, keep claimant data out of errors, and add the security headers."""
    try:
        with redact_errors():
            response = await _refuse_if_too_large(request) or await respond(request)
    except FairgateError as error:
        log.error("%s", error)
        message = "The records cannot be read, or are not as they were written. Tell the platform team."
        response = public_page("message.html", 503, message=message)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _refuse_if_too_large(request: Request) -> Response | None:
    """Refuse a large request unless it is a reviewer's upload. Forms are parsed before any other check."""
    length = request.headers.get("content-length", "0")
    size = int(length) if length.isdecimal() and "transfer-encoding" not in request.headers else math.inf
    if size <= _MAX_FORM_BYTES:
        return None
    upload = samples.UPLOAD_PATH.fullmatch(request.scope["path"])
    if upload is None:
        return public_page("message.html", 413, message="That form is too long. Shorten it.")
    if size > samples.MAX_BYTES + _MAX_FORM_BYTES:
        return public_page("message.html", 413, message=samples.too_large_message())
    try:
        visit = await run_in_threadpool(signed_in, request, BackgroundTasks())
    except NotSignedIn:
        return RedirectResponse(f"/login?note=ended&next={upload['page']}", 303)
    if visit.account.role != "reviewer":
        return _error_page(request, Forbidden("Your account may only view. This takes a reviewer."))
    return None


def _error_page(request: Request, error: Exception) -> Response:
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
