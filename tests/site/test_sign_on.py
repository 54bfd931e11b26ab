"""Single sign-on, short of the provider. `tests/system/test_sign_on.py` has a real one."""

import pytest

from fairgate.api import Programme
from fairgate.errors import ConfigError, UsageError
from fairgate.site import create_site
from fairgate.site.sign_on import role_in
from fairgate.storage.events import Actor
from fairgate.storage.settings import Settings
from tests.site.support import PASSWORD, client_for
from tests.workspaces import WHY


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("roles", {"roles": ["fairgate-viewer", "fairgate-reviewer"]}, "reviewer"),
        ("roles", {"roles": "fairgate-viewer"}, "viewer"),
        ("roles", {"roles": "former-fairgate-reviewer"}, None),
        ("roles", {}, None),
        ("realm_access.roles", {"realm_access": {"roles": ["fairgate-reviewer"]}}, "reviewer"),
        ("https://agency.example/roles", {"https://agency.example/roles": ["fairgate-viewer"]}, "viewer"),
    ],
)
def test_the_role_comes_from_the_claim(claim, claims, role):
    assert role_in(claims, Settings(oidc_roles_claim=claim)) == role


def test_without_an_issuer_there_is_no_sign_on(empty):
    client = client_for(empty)
    assert "work account" not in client.get("/login").text
    assert client.get("/login/work").status_code == 404


def test_half_a_configuration_stops_the_site(empty, monkeypatch):
    monkeypatch.setenv("FAIRGATE_OIDC_ISSUER", "https://provider.invalid")
    with pytest.raises(ConfigError, match="FAIRGATE_OIDC_CLIENT_ID"):
        create_site(empty.root)


def test_a_name_from_the_provider_does_not_borrow_a_local_accounts_role(promoted):
    promoted.accounts.set("officer", "reviewer", PASSWORD)
    viewer = promoted.accounts.sign_on(
        issuer="https://provider.invalid", subject="7", name="officer", role="viewer"
    )
    with pytest.raises(UsageError, match="may only view"):
        Programme(promoted.root, actor=viewer.actor).suspend(reason=WHY)


def test_other_actors_are_written_as_before():
    assert (
        Actor(name="a", identified_by="account").model_dump_json() == '{"name":"a","identified_by":"account"}'
    )
