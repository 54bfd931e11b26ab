"""Who is asking, and the page that they get."""

import hashlib
import hmac
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated

import jinja2
from fastapi import BackgroundTasks, Depends, Form, Request
from fastapi.responses import HTMLResponse

from fairgate.api import Programme
from fairgate.reports.pages import new_environment

if TYPE_CHECKING:
    from fairgate.storage.accounts import Account


class NotSignedIn(Exception):
    pass


class Forbidden(Exception):
    pass


@cache
def _templates() -> jinja2.Environment:
    return new_environment(jinja2.PackageLoader("fairgate.site"))


def cookie_name(programme: Programme) -> str:
    """Browsers share cookies between ports, so each workspace has a name of its own."""
    return f"fairgate_{hashlib.sha256(str(programme.root).encode()).hexdigest()[:8]}"


def form_token(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", "sha256").hexdigest()


def check_form(request: Request, secret: str, given: str) -> None:
    from_elsewhere = request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
    if from_elsewhere or not secret or not hmac.compare_digest(form_token(secret).encode(), given.encode()):
        raise Forbidden(
            "This form did not come from this site, or is out of date. Go back, reload and try again."
        )


def public_page(template: str, status: int = 200, **facts: object) -> HTMLResponse:
    """Render a page. Without further facts, it names nothing from the workspace."""
    blank = {"name": "Fairgate", "about": {"simulated": False}, "account": None}
    return HTMLResponse(_templates().get_template(template).render(blank | facts), status)


@dataclass(frozen=True, repr=False)
class Visit:
    programme: Programme
    """Acting as the account."""
    account: "Account"
    token: str

    def page(self, template: str, status: int = 200, **facts: object) -> HTMLResponse:
        config = self.programme.record.config()
        return public_page(
            template,
            status,
            name=config.name,
            about=config.about,
            account=self.account,
            csrf=form_token(self.token),
            **facts,
        )


def open_programme(request: Request) -> Programme:
    """The programme, with nobody signed in."""
    return Programme(request.app.state.root)


def signed_in(request: Request, later: BackgroundTasks) -> Visit:
    programme = open_programme(request)
    token = request.cookies.get(cookie_name(programme), "")
    account = programme.accounts.of_session(token) if token else None
    if account is None:
        raise NotSignedIn
    return Visit(Programme(programme.root, actor=account.actor, schedule=later.add_task), account, token)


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
