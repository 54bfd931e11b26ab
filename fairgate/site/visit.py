"""Who is asking, and the page that they get."""

import hashlib
import hmac
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import jinja2
from fastapi import Depends, Form, Request
from fastapi.responses import HTMLResponse

from fairgate.reports.pages import new_environment
from fairgate.storage.accounts import Account, Accounts
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace


class NotSignedIn(Exception):
    pass


class Forbidden(Exception):
    pass


@cache
def _templates() -> jinja2.Environment:
    return new_environment(jinja2.PackageLoader("fairgate.site"))


def cookie_name(workspace: Workspace) -> str:
    """Browsers share cookies between ports, so each workspace has a name of its own."""
    return f"fairgate_{hashlib.sha256(str(workspace.root).encode()).hexdigest()[:8]}"


def form_token(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", "sha256").hexdigest()


def check_form(request: Request, secret: str, given: str) -> None:
    from_elsewhere = request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
    if from_elsewhere or not secret or not hmac.compare_digest(form_token(secret).encode(), given.encode()):
        raise Forbidden(
            "This form did not come from this site, or is out of date. Go back, reload and try again."
        )


def public_page(template: str, status: int = 200, **facts: object) -> HTMLResponse:
    """It names nothing from the workspace."""
    blank = {"name": "Fairgate", "about": {"simulated": False}, "account": None}
    return HTMLResponse(_templates().get_template(template).render(blank | facts), status)


@dataclass(frozen=True, repr=False)
class Visit:
    workspace: Workspace
    account: Account
    token: str

    @property
    def actor(self) -> Actor:
        return self.account.actor

    def page(self, template: str, status: int = 200, **facts: object) -> HTMLResponse:
        config = self.workspace.config
        return public_page(
            template,
            status,
            name=config.name,
            about=config.about,
            account=self.account,
            csrf=form_token(self.token),
            **facts,
        )


def open_workspace(request: Request) -> Workspace:
    """Afresh for each request, so that an edited policy is seen at once."""
    return Workspace(request.app.state.root)


def signed_in(request: Request) -> Visit:
    workspace = open_workspace(request)
    token = request.cookies.get(cookie_name(workspace), "")
    account = Accounts(workspace.database).of_session(token) if token else None
    if account is None:
        raise NotSignedIn
    return Visit(workspace, account, token)


Viewer = Annotated[Visit, Depends(signed_in)]


def _posted(request: Request, visit: Viewer, csrf: Annotated[str, Form()] = "") -> Visit:
    check_form(request, visit.token, csrf)
    return visit


Poster = Annotated[Visit, Depends(_posted)]


def _reviewing(visit: Poster) -> Visit:
    if visit.account.role != "reviewer":
        raise Forbidden("Your account may only view. This takes a reviewer.")
    return visit


Reviewer = Annotated[Visit, Depends(_reviewing)]
