"""Signing in and out with a local account, and changing its password."""

import secrets

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from fairgate.api.values import MIN_PASSWORD, Account, Draft
from fairgate.core.errors import UsageError
from fairgate.site.visit import (
    DRAFT_COOKIE,
    Field,
    NotSignedIn,
    Poster,
    SignedInAgain,
    SubmittedForm,
    Viewer,
    check_form,
    cookie_name,
    form_token,
    keep_draft,
    local_path,
    open_programme,
    public_page,
    set_cookie,
)

routes = APIRouter()

_NOTES = {
    "ended": "Your session had ended, so that was not done. Sign in, and try again.",
    "kept": "Your session had ended, so nothing was recorded. Sign in, and you will find what you typed.",
    "password": "Your password is changed. Sign in with the new one.",
    "changed": "Your password has been changed, here or elsewhere. Sign in with the newest one.",
    "unchanged": "Your session had ended, so your password is not changed. Sign in with the old one.",
}


def send_to_sign_in(request: Request, error: Exception) -> Response:
    """Redirect to the sign-in page, keeping anything that was typed."""
    if request.method == "GET":
        return RedirectResponse(f"/login?next={local_path(request.url.path)}", 303)
    draft = error.draft if isinstance(error, NotSignedIn) else None
    if draft is None or request.scope["path"] == "/logout":
        return RedirectResponse("/login", 303)
    if request.scope["path"] == "/account":
        return _after_password_form(request)
    if not (draft.reason or draft.ticked):
        return RedirectResponse(f"/login?note=ended&next={draft.page}", 303)
    return _interrupt(request, draft, f"/login?note=kept&next={draft.page}")


def send_back_to_form(request: Request, error: Exception) -> Response:
    """Show a form from an earlier session again, as it was typed, so that it can be resent."""
    assert isinstance(error, SignedInAgain)
    return _interrupt(request, error.draft, error.draft.page)


def _interrupt(request: Request, draft: Draft, path: str) -> Response:
    return keep_draft(request, RedirectResponse(path, 303), draft.model_copy(update={"interrupted": True}))


def _after_password_form(request: Request) -> Response:
    """Explain why the session has ended: the first of two clicks may have changed the password."""
    programme = open_programme(request)
    if programme.accounts.has_new_password(request.cookies.get(cookie_name(programme), "")):
        return RedirectResponse("/login?note=changed", 303)
    return RedirectResponse("/login?note=unchanged&next=/account", 303)


@routes.post("/keep")
def keep_and_go(request: Request, visit: Poster, typed: SubmittedForm, to: Field = "") -> Response:
    """Leave a form for another page, or go back to it, without losing what was typed."""
    return keep_draft(request, RedirectResponse(local_path(to or typed.page), 303), typed)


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
        next=local_path(destination),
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
    """Open a session, and redirect to `destination`."""
    programme = open_programme(request)
    response = RedirectResponse(local_path(destination), 303)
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
    return visit.form_page("account.html", "/account", problem=None, shortest=MIN_PASSWORD)


@routes.post("/account")
def change_password(
    request: Request, visit: Poster, current: Field = "", new: Field = "", again: Field = ""
) -> Response:
    accounts = visit.programme.accounts
    try:
        if visit.account.issuer:
            raise UsageError("Your organisation keeps your password. Change it there.")
        if new != again:
            raise UsageError("The two new passwords differ. Type them again.")
        accounts.change_password(visit.account.name, current, new)
    except UsageError as error:
        if accounts.of_session(visit.token) is None:
            return _after_password_form(request)
        return visit.page("account.html", 409, problem=str(error), typed=Draft(), shortest=MIN_PASSWORD)
    return RedirectResponse("/login?note=password", 303)
