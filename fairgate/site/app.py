"""The application: signing in, headers and errors."""

import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.exceptions import HTTPException

from fairgate.core.errors import FairgateError, UsageError, without_data
from fairgate.site import decisions, findings, metrics, watch
from fairgate.site.visit import (
    Forbidden,
    NotSignedIn,
    Poster,
    check_form,
    cookie_name,
    form_token,
    open_programme,
    public_page,
)

log = logging.getLogger(__name__)
routes = APIRouter()

Field = Annotated[str, Form()]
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
    for router in (routes, decisions.routes, watch.routes, findings.routes, metrics.routes):
        site.include_router(router)
    site.middleware("http")(_guard)
    site.add_exception_handler(NotSignedIn, _to_sign_in)
    for kind in (Forbidden, UsageError, HTTPException, RequestValidationError):
        site.add_exception_handler(kind, _refusal)
    return site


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


def _to_sign_in(request: Request, _: Exception) -> Response:
    return RedirectResponse(
        f"/login?next={_own_path(request.url.path)}" if request.method == "GET" else "/login", 303
    )


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, Forbidden | UsageError):
        return public_page(
            "message.html",
            403 if isinstance(error, Forbidden) else 409,
            message=f"Nothing was changed. {error}",
        )
    return public_page("message.html", 404, message="There is no such page.")


def _own_path(path: str) -> str:
    return path if re.fullmatch(r"(/[\w.-]+)+", path) else "/"


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    secure = "https" in (
        request.url.scheme,
        (open_programme(request).operations.settings().site_url or "").partition(":")[0],
    )
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=secure)


@routes.get("/healthz")
def health() -> Response:
    return PlainTextResponse("ok")


@routes.get("/login")
def sign_in_form(request: Request, next: str = "/") -> Response:
    return _sign_in_page(request, next, None)


def _sign_in_page(request: Request, destination: str, problem: str | None) -> Response:
    secret = request.cookies.get("fairgate_form") or secrets.token_urlsafe(32)
    response = public_page(
        "login.html",
        401 if problem else 200,
        csrf=form_token(secret),
        next=_own_path(destination),
        problem=problem,
    )
    _set_cookie(request, response, "fairgate_form", secret)
    return response


@routes.post("/login")
def sign_in(
    request: Request, name: Field = "", password: Field = "", csrf: Field = "", next: Field = "/"
) -> Response:
    check_form(request, request.cookies.get("fairgate_form", ""), csrf)
    programme = open_programme(request)
    accounts = programme.accounts
    try:
        token = accounts.open_session(accounts.authenticate(name, password))
    except UsageError as error:
        return _sign_in_page(request, next, str(error))
    response = RedirectResponse(_own_path(next), 303)
    _set_cookie(request, response, cookie_name(programme), token)
    return response


@routes.post("/logout")
def sign_out(visit: Poster) -> Response:
    visit.programme.accounts.close_session(visit.token)
    return RedirectResponse("/login", 303)
