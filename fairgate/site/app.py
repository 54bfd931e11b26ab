"""The application: its routes, headers and errors."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException

from fairgate.core.errors import FairgateError, NotFoundError, UsageError, without_data
from fairgate.site import alerts, decisions, findings, front, metrics, sign_in, sign_on, watch
from fairgate.site.visit import Forbidden, NotSignedIn, path_prefix, public_page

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
    site = FastAPI(openapi_url=None)
    site.state.root = root
    site.include_router(routes)
    for part in (sign_in, front, decisions, alerts, watch, findings, metrics):
        site.include_router(part.routes)
    sign_on.add_to(site)
    site.middleware("http")(_guard)
    if path_prefix():
        site.middleware("http")(_under_prefix)
    site.add_exception_handler(NotSignedIn, sign_in.send_to_sign_in)
    for kind in (Forbidden, UsageError, HTTPException, RequestValidationError):
        site.add_exception_handler(kind, _refusal)
    return site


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
    length = request.headers.get("content-length", "0")
    try:
        if "transfer-encoding" in request.headers or not length.isdigit() or int(length) > _MAX_FORM_BYTES:
            response: Response = public_page(
                "message.html", 413, message="That form is too long. Shorten it."
            )
        else:
            with without_data():
                response = await respond(request)
    except FairgateError as error:
        log.error("%s", error)
        message = (
            "The records cannot be read, or are not as they were written. "
            "Ask the platform team to run `fairgate verify`."
        )
        response = public_page("message.html", 503, message=message)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, Forbidden):
        return public_page("message.html", 403, message=f"That was not done. {error}", typed=error.typed)
    if isinstance(error, UsageError):
        opening = "That was not done. " if request.method == "POST" else ""
        status = 404 if isinstance(error, NotFoundError) else 409
        return public_page("message.html", status, message=f"{opening}{error}")
    return public_page("message.html", 404, message="There is no such page.")


@routes.get("/healthz")
def health() -> Response:
    return PlainTextResponse("ok")
