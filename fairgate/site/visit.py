"""What every route needs: the signed-in user, checks on forms, rendering, and confirmation of actions."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated
from urllib.parse import urlsplit

import jinja2
from fastapi import BackgroundTasks, Depends, Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairgate.api import Programme
from fairgate.api.values import Account, Draft, Entry, Event, Settings
from fairgate.core.errors import ConfigError, UsageError
from fairgate.reports.pages import new_environment
from fairgate.site.wording import Links, describe_entry, reword_for_site

Field = Annotated[str, Form()]
Ticked = Annotated[list[int], Form(default_factory=list)]
DRAFT_COOKIE = "fairgate_draft"


class NotSignedIn(Exception):
    """There is no valid session. `draft` holds the form that was sent, so that it is not lost."""

    def __init__(self, draft: Draft | None = None) -> None:
        self.draft = draft


class SignedInAgain(Exception):
    """The form is from an earlier session of the person who is signed in now, as in another tab."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft


class Forbidden(Exception):
    """The request is refused. `typed` is the user's reason, which the error page gives back."""

    def __init__(self, message: str, typed: str = "") -> None:
        super().__init__(message)
        self.typed = typed


@cache
def _templates() -> jinja2.Environment:
    environment = new_environment(jinja2.PackageLoader("fairgate.site"))
    with_code = environment.filters["with_code"]
    environment.filters["with_code"] = lambda message: with_code(reword_for_site(message))
    return environment


def cookie_name(programme: Programme) -> str:
    """Return this workspace's own cookie name, because browsers share cookies between ports."""
    return f"fairgate_{hashlib.sha256(str(programme.root).encode()).hexdigest()[:8]}"


def form_token(secret: str) -> str:
    """Return the CSRF token for a session's secret."""
    return hmac.new(secret.encode(), b"form", "sha256").hexdigest()


def local_path(path: str) -> str:
    """Return the path if it is on this site, and otherwise the front page's."""
    return path if re.fullmatch(r"(/[\w.-]+)+", path) else "/"


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    address = open_programme(request).operations.settings().site_url or ""
    secure = request.url.scheme == "https" or address.startswith("https:")
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=secure)


def _is_cross_site(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")


def check_form(request: Request, secret: str, given: str, typed: str = "") -> None:
    """Raise `Forbidden` if a form came from another site, or has the wrong CSRF token."""
    if _is_cross_site(request):
        raise Forbidden("This form did not come from this site.")
    if not secret or not hmac.compare_digest(form_token(secret).encode(), given.encode()):
        raise Forbidden("This form is out of date. Go back, reload and try again.", typed)


def path_prefix() -> str:
    """Return the path under which a proxy serves the site, such as `/fairgate`. It is usually empty."""
    return urlsplit(Settings().site_url or "").path.rstrip("/")


def render(template: str, **facts: object) -> str:
    page, prefix = _templates().get_template(template).render(facts), path_prefix()
    # Users' text has its quotation marks escaped, so only the templates' own links match.
    return re.sub(r'(?:href|action)="(?=/)', lambda start: start[0] + prefix, page) if prefix else page


def public_page(template: str, status: int = 200, **facts: object) -> HTMLResponse:
    """Render a page that shows nothing from the workspace beyond `facts`."""
    blank = {"name": "Fairgate", "about": {"simulated": False}, "account": None}
    return HTMLResponse(render(template, **blank | facts), status)


@dataclass(frozen=True, repr=False)
class Visit:
    """One request by a signed-in user."""

    programme: Programme
    """It acts under the account's name."""
    account: Account
    token: str
    draft_key: str = ""

    @property
    def owner(self) -> str:
        """A hash that identifies the account in its forms, drafts and tasks."""
        account = self.account
        who = f"{account.issuer} {account.subject}" if account.issuer else account.name.casefold()
        return hashlib.sha256(who.encode()).hexdigest()[:32]

    def page(self, template: str, status: int = 200, **facts: object) -> HTMLResponse:
        """Render a page with the navigation bar and a CSRF token."""
        record = self.programme.record
        # The history must show even if the config is wrong and no decision has kept an earlier one.
        with suppress(ConfigError):
            config = record.config()
            facts |= {"name": config.name, "about": config.about}
        return public_page(
            template,
            status,
            account=self.account,
            csrf=f"{self.owner}.{form_token(self.token)}",
            once=secrets.token_hex(8),
            config_problem=record.config_problem(),
            **facts,
        )

    def draft_for(self, page: str) -> Draft | None:
        """Return what this person had typed on a page before they left it, or their session ended."""
        draft = self.programme.accounts.drafts.find(self.draft_key, self.owner)
        return draft if draft and draft.page == page else None

    def form_page(self, template: str, path: str, **facts: object) -> HTMLResponse:
        """Render the page at `path`, with its forms as this person left them."""
        kept = self.draft_for(path)
        return self.page(template, 200, typed=kept or Draft(), restored=kept is not None, here=path, **facts)


def keep_draft(request: Request, response: Response, draft: Draft) -> Response:
    """Store a half-filled form, and set the cookie that finds it again."""
    drafts = open_programme(request).accounts.drafts
    key = drafts.keep(draft, replacing=request.cookies.get(DRAFT_COOKIE, ""))
    set_cookie(request, response, DRAFT_COOKIE, key)
    return response


def open_programme(request: Request) -> Programme:
    """Open the programme with nobody signed in."""
    return Programme(request.app.state.root)


def signed_in(request: Request, later: BackgroundTasks) -> Visit:
    """Return the request's user, or raise `NotSignedIn`."""
    programme = open_programme(request)
    token = request.cookies.get(cookie_name(programme), "")
    account = programme.accounts.of_session(token) if token else None
    if account is None or account.issuer not in (None, programme.operations.settings().oidc_issuer):
        raise NotSignedIn
    acting = Programme(
        programme.root, actor=account.actor, schedule=later.add_task, one_page=request.method == "GET"
    )
    return Visit(acting, account, token, request.cookies.get(DRAFT_COOKIE, ""))


Viewer = Annotated[Visit, Depends(signed_in)]


def _submitted_form(
    acknowledged: Ticked,
    suspensions: Ticked,
    page: Field = "",
    action: Field = "",
    reason: Field = "",
    csrf: Field = "",
) -> Draft:
    """Collect a form's reason and ticked boxes, so that a refusal can give them back."""
    ticked, owner = (*acknowledged, *suspensions), csrf.rpartition(".")[0]
    return Draft(page=local_path(page), action=action, reason=reason, ticked=ticked, owner=owner)


SubmittedForm = Annotated[Draft, Depends(_submitted_form)]


def _posted(request: Request, later: BackgroundTasks, typed: SubmittedForm, csrf: Field = "") -> Visit:
    """Return the user who sent a form, after checking the session and the CSRF token."""
    try:
        visit = signed_in(request, later)
    except NotSignedIn:
        raise NotSignedIn(None if _is_cross_site(request) else typed) from None
    request.state.reason = typed.reason  # A page that refuses the form gives it back.
    if typed.owner and typed.owner != visit.owner:
        raise Forbidden("Someone else was signed in when this form was opened. Open the page again.")
    try:
        check_form(request, visit.token, csrf.rpartition(".")[2], typed.reason)
    except Forbidden:
        if typed.owner and not _is_cross_site(request):
            raise SignedInAgain(typed) from None
        raise
    return visit


Poster = Annotated[Visit, Depends(_posted)]


def _require_reviewer(visit: Poster, typed: SubmittedForm) -> Visit:
    if visit.account.role != "reviewer":
        raise Forbidden("Your account may only view. This takes a reviewer.", typed.reason)
    return visit


Reviewer = Annotated[Visit, Depends(_require_reviewer)]


def _require_reviewer_to_read(visit: Viewer) -> Visit:
    if visit.account.role != "reviewer":
        raise Forbidden("Only a reviewer may see claimants' cases.")
    return visit


ReviewerReading = Annotated[Visit, Depends(_require_reviewer_to_read)]


# Evidently's page needs scripts. The sandbox keeps them away from this site's cookies and forms.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts; frame-ancestors 'none'"}
_BODY = re.compile(rb"</head>\s*<body[^>]*>")


def stored_page(
    page: bytes | None, links: Links, *, notes: Sequence[str] = (), scripts: bool = False
) -> Response:
    """Serve a stored report with a bar of links added. `notes` give news since it was written."""
    if page is None:
        raise HTTPException(404)
    bar = render("around.html", links={"Front page": "/", **links}, notes=notes).encode()
    body = _BODY.search(page)
    place = body.end() if body else len(page)
    return HTMLResponse(page[:place] + bar + page[place:], headers=_SANDBOX if scripts else None)


def download(content: bytes | None, name: str, kind: str = "text/html") -> Response:
    if content is None:
        raise HTTPException(404)
    return Response(
        content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=kind
    )


def require_reason(typed: Draft) -> None:
    if not typed.reason.strip():
        raise UsageError("The record needs a reason. Say why in a sentence.")


def ask_first(visit: Visit, typed: Draft, act: str, *, path: str, effects: Sequence[str]) -> Response:
    """Ask to confirm an action such as "withdraw list 3", with a button that posts to `path`."""
    require_reason(typed)
    seen = len(visit.programme.record.entries())
    return visit.page("ask.html", typed=typed, act=act, path=path, effects=effects, seen=seen)


def describe_recorded(visit: Visit, number: int) -> str | None:
    """Describe the ledger entry that `act_once` has just redirected to."""
    entries = visit.programme.record.entries()
    return f"Entry {number}: {describe_entry(entries[number - 1])}" if 0 < number <= len(entries) else None


def act_once(
    visit: Visit, act: Callable[[], object], *, seen: int, matches: Callable[[Event], bool], page: str = "/"
) -> Response:
    """Perform an action once, however often its form is sent, and redirect to its ledger entry.

    It is skipped if this user has added a matching entry since the ledger had `seen` entries. If two clicks
    race, the ledger refuses the second, which is then treated as a success.
    """

    def recorded() -> Entry | None:
        since = visit.programme.record.entries()[seen:]
        return next(
            (each for each in since if each.actor == visit.account.actor and matches(each.event)), None
        )

    if not recorded():
        try:
            act()
        except UsageError:
            if not recorded():
                raise
    entry = recorded()
    response = RedirectResponse(f"{page}?recorded={entry.number}" if entry else page, 303)
    response.delete_cookie(DRAFT_COOKIE)
    return response
