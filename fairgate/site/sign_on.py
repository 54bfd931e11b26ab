"""Single sign-on by OpenID Connect. Without FAIRGATE_OIDC_ISSUER, none of this is on the site."""

import base64
import hmac
import json
import logging
import re
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.middleware.sessions import SessionMiddleware

from fairgate.api import Programme
from fairgate.api.values import AccountRole, Settings
from fairgate.core.errors import ConfigError, FairgateError
from fairgate.site.sign_in import admit, sign_in_page
from fairgate.site.visit import cookie_name, local_path, open_programme, path_prefix

log = logging.getLogger(__name__)
routes = APIRouter()

_SECONDS_AT_THE_PROVIDER = 900
_GROUP_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FAILED = "Signing in with your work account did not succeed. Try again, or tell the platform team."


def add_to(site: FastAPI) -> None:
    """Add sign-on if it is configured. The provider is first called when someone signs on."""
    programme = Programme(site.state.root)
    settings = programme.operations.settings()
    site.state.provider = None
    if settings.oidc_issuer is None:
        return
    from authlib.integrations.starlette_client import OAuth

    if not (settings.oidc_client_id and settings.oidc_client_secret and settings.site_url):
        raise ConfigError(
            "Single sign-on also needs FAIRGATE_OIDC_CLIENT_ID, FAIRGATE_OIDC_CLIENT_SECRET "
            "and FAIRGATE_SITE_URL. Set them, or unset FAIRGATE_OIDC_ISSUER."
        )
    issuer = urlsplit(settings.oidc_issuer)
    if issuer.scheme != "https" and issuer.hostname not in ("127.0.0.1", "::1", "localhost"):
        raise ConfigError("FAIRGATE_OIDC_ISSUER must start with https://, as it is sent the client's secret.")
    try:
        secret = settings.oidc_client_secret.get_secret_value()
    except FairgateError as error:
        # The site must start without it, so that a local account can still suspend scoring.
        log.error("Single sign-on waits for its secret. %s", error)
        secret = secrets.token_hex()
    site.state.provider = OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": f"openid {settings.oidc_scopes}", "code_challenge_method": "S256"},
    )
    # This cookie holds the state and nonce of a sign-on while the person is at the provider.
    site.add_middleware(
        SessionMiddleware,
        secret_key=hmac.new(secret.encode(), b"sign-on", "sha256").hexdigest(),
        session_cookie=f"{cookie_name(programme)}_sign_on",
        max_age=_SECONDS_AT_THE_PROVIDER,
        path=f"{path_prefix()}/login",
        https_only=settings.site_url.startswith("https:"),
    )
    site.state.settings = settings
    site.include_router(routes)


@routes.get("/login/work")
async def start(request: Request, next: str = "/") -> Response:
    request.session["next"] = local_path(next)
    callback = f"{request.app.state.settings.site_url.rstrip('/')}/login/callback"
    try:
        response: Response = await request.app.state.provider.authorize_redirect(request, callback)
    except Exception as error:  # Authlib passes on whatever its HTTP client and JSON parser raise.
        return await _failed(request, next, error)
    return response


@routes.get("/login/callback")
async def finish(request: Request) -> Response:
    provider, settings = request.app.state.provider, request.app.state.settings
    destination = request.session.get("next", "/")
    try:
        provider.client_secret = await run_in_threadpool(settings.oidc_client_secret.get_secret_value)
        token = await provider.authorize_access_token(request)
        claims = dict(token["userinfo"])
        if claims["iss"] != settings.oidc_issuer:
            raise ConfigError(f"The provider calls itself {claims['iss']}. Correct FAIRGATE_OIDC_ISSUER.")
        claims = _access_token_claims(token, claims) | claims
        if settings.oidc_roles_claim == "groups" and "groups" in claims.get("_claim_names", ()):
            claims["groups"] = await _entra_groups(provider, token, settings)
        # Some providers keep the ID token short, and give the other claims only when asked.
        lacking = role_in(claims, settings) is None or _claim(claims, settings.oidc_name_claim) is None
        if lacking and provider.server_metadata.get("userinfo_endpoint"):
            claims = dict(await provider.userinfo(token=token)) | claims
    except Exception as error:
        return await _failed(request, destination, error)
    return await run_in_threadpool(_admit, request, claims, settings, destination)


def role_in(claims: Mapping[str, Any], settings: Settings) -> AccountRole | None:
    """Return the higher of the two roles that the claims grant, or None."""
    found = [_claim(claims, settings.oidc_roles_claim)]
    if settings.oidc_roles_claim == "roles":  # Keycloak has its roles in two places of its own.
        by_client = claims.get("resource_access") or {}
        found += [
            _claim(claims, "realm_access.roles"),
            by_client.get(settings.oidc_client_id, {}).get("roles"),
        ]
    names = [name for named in found for name in (named if isinstance(named, list) else [named])]
    if settings.oidc_reviewer_role in names:
        return "reviewer"
    return "viewer" if settings.oidc_viewer_role in names else None


def _access_token_claims(token: Mapping[str, Any], id_claims: Mapping[str, Any]) -> dict[str, Any]:
    """Read the access token if it is a JWT about the same person. Keycloak puts roles only there.

    It came straight from the provider beside the verified ID token, so its signature need not be checked.
    """
    try:
        claims = dict(json.loads(base64.urlsafe_b64decode(token["access_token"].split(".")[1] + "==")))
    except (IndexError, TypeError, ValueError):
        return {}
    return claims if all(claims.get(name) == id_claims[name] for name in ("iss", "sub")) else {}


async def _entra_groups(provider: Any, token: Mapping[str, Any], settings: Settings) -> list[str]:
    """Ask which of the site's two groups a person is in. Entra leaves more than 200 out of a token."""
    groups = list(filter(_GROUP_ID.fullmatch, [settings.oidc_reviewer_role, settings.oidc_viewer_role]))
    # Entra's userinfo endpoint is on Microsoft Graph, so the token goes to no new host.
    address = urljoin(provider.server_metadata["userinfo_endpoint"], "/v1.0/me/checkMemberGroups")
    answer = await provider.post(address, token=token, json={"groupIds": groups})
    if not answer.is_success:
        raise ConfigError(
            f"The person has too many groups for a token, and asking for them gave {answer.status_code}. "
            "Add User.Read to FAIRGATE_OIDC_SCOPES, or use app roles in place of groups."
        )
    return list(answer.json()["value"])


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """Look a claim up by its whole name, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), Mapping) else None


def _admit(request: Request, claims: Mapping[str, Any], settings: Settings, destination: str) -> Response:
    account = open_programme(request).accounts.sign_on(
        issuer=claims["iss"],
        subject=claims["sub"],
        name=str(_claim(claims, settings.oidc_name_claim) or claims["sub"]),
        role=role_in(claims, settings),
    )
    if account is None:
        log.warning(
            "Single sign-on turned subject %r away: the claim %r has neither %r nor %r. The provider sent "
            "the claims %r. Give the person a role, or correct FAIRGATE_OIDC_ROLES_CLAIM.",
            claims["sub"],
            settings.oidc_roles_claim,
            settings.oidc_reviewer_role,
            settings.oidc_viewer_role,
            sorted(claims),
        )
        problem = "Your work account has no role on this site. Ask the platform team for one."
        return sign_in_page(request, destination, problem=problem)
    return admit(request, account, destination)


async def _failed(request: Request, destination: str, error: Exception) -> Response:
    # Only an OAuth error's code is logged, as other text could quote a token.
    cause = str(error) if isinstance(error, FairgateError) else getattr(error, "error", "")
    log.error("Single sign-on failed: %s %r", type(error).__name__, cause)
    return await run_in_threadpool(sign_in_page, request, destination, problem=_FAILED)
