"""Signing in and out with a local account, and changing its password."""

import secrets

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from fairgate.api.values import MIN_PASSWORD, Account
from fairgate.core.errors import UsageError
from fairgate.site.visit import (
    DRAFT_COOKIE,
    Field,
    NotSignedIn,
    Poster,
    Viewer,
    check_form,
    cookie_name,
    form_token,
    open_programme,
    own_path,
    public_page,
    set_cookie,
)

routes = APIRouter()

_NOTES = {
    "ended": "Your session had ended, so that was not done. Sign in, and try again.",
    "kept": "Your session had ended, so nothing was recorded. Sign in, and you will find what you typed.",
    "password": "Your password is changed. Sign in with the new one.",
}


def send_to_sign_in(request: Request, error: Exception) -> Response:
    if request.method == "GET":
        return RedirectResponse(f"/login?next={own_path(request.url.path)}", 303)
    draft = error.draft if isinstance(error, NotSignedIn) else None
    # Signing out is then done already, and a change of password may itself have ended the session.
    if draft is None or request.url.path in ("/logout", "/account"):
        return RedirectResponse("/login", 303)
    if not (draft.reason or draft.ticked):
        return RedirectResponse(f"/login?note=ended&next={draft.page}", 303)
    response = RedirectResponse(f"/login?note=kept&next={draft.page}", 303)
    set_cookie(request, response, DRAFT_COOKIE, open_programme(request).accounts.drafts.keep(draft))
    return response


@routes.get("/login")
def sign_in_form(request: Request, next: str = "/", note: str = "") -> Response:
    return sign_in_page(request, next, note=_NOTES.get(note))


def sign_in_page(
    request: Request, destination: str, *, problem: str | None = None, note: str | None = None
) -> Response:
    secret = request.cookies.get("fairgate_form") or secrets.token_urlsafe(32)
    response = public_page(
        "login.html",
        401 if problem else 200,
        csrf=form_token(secret),
        next=own_path(destination),
        problem=problem,
        note=note,
        sign_on=request.app.state.provider is not None,
    )
    set_cookie(request, response, "fairgate_form", secret)
    return response


@routes.post("/login")
def sign_in(
    request: Request, name: Field = "", password: Field = "", csrf: Field = "", next: Field = "/"
) -> Response:
    check_form(request, request.cookies.get("fairgate_form", ""), csrf)
    try:
        account = open_programme(request).accounts.authenticate(name, password)
    except UsageError as error:
        return sign_in_page(request, next, problem=str(error))
    return admit(request, account, next)


def admit(request: Request, account: Account, destination: str) -> Response:
    """Open a session, and send the person on."""
    programme = open_programme(request)
    response = RedirectResponse(own_path(destination), 303)
    set_cookie(request, response, cookie_name(programme), programme.accounts.open_session(account))
    return response


@routes.post("/logout")
def sign_out(visit: Poster) -> Response:
    visit.programme.accounts.close_session(visit.token)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(DRAFT_COOKIE)
    return response


@routes.get("/account")
def account_page(visit: Viewer) -> Response:
    return visit.page("account.html", problem=None, shortest=MIN_PASSWORD)


@routes.post("/account")
def change_password(visit: Poster, current: Field = "", new: Field = "", again: Field = "") -> Response:
    accounts = visit.programme.accounts
    try:
        if visit.account.issuer:
            raise UsageError("Your organisation keeps your password. Change it there.")
        if new != again:
            raise UsageError("The two new passwords differ. Type them again.")
        accounts.change_password(visit.account.name, current, new)
    except UsageError as error:
        if accounts.of_session(visit.token) is None:  # The first click of two has changed it.
            return RedirectResponse("/login", 303)
        return visit.page("account.html", 409, problem=str(error), shortest=MIN_PASSWORD)
    return RedirectResponse("/login?note=password", 303)
