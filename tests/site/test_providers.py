"""Sign-on through a provider on loopback, which sends its claims as Keycloak and Entra do."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.site.support import client_for, enter, served
from tests.workspaces import configure

KEY = RSAKey.generate_key(2048, {"kid": "one"})
GROUP = "0b1c2d3e-0000-4000-8000-00000000abcd"


@pytest.fixture
def provider(monkeypatch):
    """Tests set what it says under `id`, `access` and `groups`."""
    says = SimpleNamespace(id={}, access={}, groups=None, nonce=None)

    def token(claims):
        now = int(time.time())
        usual = {"iss": address, "sub": "u-1", "aud": "fairgate", "iat": now, "exp": now + 600}
        return jwt.encode({"alg": "RS256", "kid": "one"}, usual | claims, KEY)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            endpoints = {
                f"{name}_endpoint": f"{address}/{name}" for name in ("authorization", "token", "userinfo")
            }
            answer = {
                "/.well-known/openid-configuration": {"issuer": address, "jwks_uri": f"{address}/keys"}
                | endpoints,
                "/keys": {"keys": [KEY.as_dict(private=False)]},
                "/userinfo": {"sub": "u-1"},
                "/token": {
                    "token_type": "Bearer",
                    "access_token": token(says.access),
                    "id_token": token({"nonce": says.nonce, "preferred_username": "ada"} | says.id),
                },
            }.get(self.path)
            if self.path == "/v1.0/me/checkMemberGroups" and says.groups:
                answer = {"value": [each for each in json.loads(sent)["groupIds"] if each in says.groups]}
            self.send_response(200 if answer else 403)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"OIDC_ISSUER": address, "OIDC_CLIENT_ID": "fairgate", "OIDC_CLIENT_SECRET": "secret"}
        for name, value in (variables | {"SITE_URL": "http://testserver"}).items():
            monkeypatch.setenv(f"FAIRGATE_{name}", value)
        yield says
        server.shutdown()


def sign_on(tmp_path, provider, prefix=""):
    """Return the role with which the person gets in, or None."""
    client = client_for(configure(tmp_path))
    asked = parse_qs(urlsplit(client.get(f"{prefix}/login/work").headers["location"]).query)
    provider.nonce = asked["nonce"][0]
    back = {"code": "1", "state": asked["state"][0]}
    page = client.get(asked["redirect_uri"][0], params=back, follow_redirects=True)
    found = re.search(rf'href="{prefix}/account">ada \((\w+)', page.text)
    return found and found[1]


@pytest.mark.parametrize(
    ("access", "role"),
    [
        ({"realm_access": {"roles": ["fairgate-reviewer"]}}, "reviewer"),
        ({"resource_access": {"fairgate": {"roles": ["fairgate-viewer"]}}}, "viewer"),
        ({"resource_access": {"another": {"roles": ["fairgate-viewer"]}}}, None),
        ({"realm_access": {"roles": ["fairgate-reviewer"]}, "sub": "u-2"}, None),
    ],
)
def test_keycloak_has_roles_only_in_the_access_token(tmp_path, provider, caplog, access, role):
    provider.access = access
    assert sign_on(tmp_path, provider) == role
    assert ("correct FAIRGATE_OIDC_ROLES_CLAIM" in caplog.text) == (role is None)


@pytest.mark.parametrize(("groups", "role"), [([GROUP], "reviewer"), (["other"], None), (None, None)])
def test_entra_is_asked_about_someone_with_many_groups(tmp_path, provider, monkeypatch, caplog, groups, role):
    monkeypatch.setenv("FAIRGATE_OIDC_ROLES_CLAIM", "groups")
    monkeypatch.setenv("FAIRGATE_OIDC_REVIEWER_ROLE", GROUP)
    provider.id, provider.groups = {"_claim_names": {"groups": "src1"}}, groups
    assert sign_on(tmp_path, provider) == role
    assert ("too many groups" in caplog.text) == (groups is None)


def test_sign_on_works_under_a_path(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("FAIRGATE_SITE_URL", "http://testserver/benefits/review/")
    provider.id = {"roles": ["fairgate-viewer"]}
    assert sign_on(tmp_path, provider, "/benefits/review") == "viewer"


@pytest.mark.slow
def test_a_browser_stays_under_the_path(pending, page, monkeypatch):
    monkeypatch.setenv("FAIRGATE_SITE_URL", "http://127.0.0.1/review")
    with served(pending) as address:
        enter(page, f"{address}/review/")
        for link in ("Review version 1", "Read the report", "Front page"):
            page.get_by_role("link", name=link).or_(page.get_by_role("button", name=link)).first.click()
            page.wait_for_load_state()
            assert page.url.startswith(f"{address}/review/")
            assert (
                page.locator(
                    '[href^="/"]:not([href^="/review/"]), [action^="/"]:not([action^="/review/"])'
                ).count()
                == 0
            )
