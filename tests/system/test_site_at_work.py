"""`fairgate serve` as an agency runs it: behind a proxy with TLS, with an OpenID provider and alerts."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fairgate.api import Programme
from tests.receivers import webhook
from tests.site.support import PASSWORD, approve, enter, fill_decision
from tests.support import free_port, wait_until
from tests.system.services import NODE_MODULES, Services, listening
from tests.workspaces import add_years

HERE = Path(__file__).parent
SECRET = "the client's secret"
PEOPLE = {
    "u-17": {"preferred_username": "ada", "roles": ["staff", "fairgate-reviewer"]},
    "u-18": {"preferred_username": "officer", "roles": ["fairgate-viewer"]},
    "u-19": {"preferred_username": "guest", "roles": ["staff"]},
    "u-20": {"preferred_username": "leaver", "roles": ["fairgate-reviewer"]},
}


@dataclass
class Site:
    programme: Programme
    address: str
    issuer: str
    people: Path
    services: Services


@pytest.fixture(scope="module")
def site(programme_at, tmp_path_factory):
    """Version 1 awaits a signature, and nobody has been told."""
    programme, folder = programme_at("pending"), tmp_path_factory.mktemp("site")
    programme.accounts.set("officer", "reviewer", PASSWORD)
    inner, outer, provider = free_port(), free_port(), free_port()
    site = Site(
        programme, f"https://127.0.0.1:{outer}", f"http://127.0.0.1:{provider}", folder / "people", Services()
    )
    site.people.write_text(json.dumps(PEOPLE))
    key, certificate = str(folder / "key"), str(folder / "certificate")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    try:
        site.services.start(
            "proxy",
            ["node", HERE / "proxy.mjs"],
            {"PORT": str(outer), "UPSTREAM": str(inner), "KEY": key, "CERTIFICATE": certificate},
        )
        site.services.start(
            "provider",
            ["node", HERE / "provider.mjs"],
            {
                "LIBRARY": str(NODE_MODULES / "oidc-provider/lib/index.js"),
                "PORT": str(provider),
                "SITE": site.address,
                "SECRET": SECRET,
                "PEOPLE": str(site.people),
            },
        )
        site.services.start(
            "site",
            [sys.executable, "-m", "fairgate", "-C", programme.root, "serve", "--port", inner],
            {
                "FAIRGATE_SITE_URL": site.address,
                "FAIRGATE_OIDC_ISSUER": site.issuer,
                "FAIRGATE_OIDC_CLIENT_ID": "fairgate",
                "FAIRGATE_OIDC_CLIENT_SECRET": SECRET,
            },
        )
        wait_until(lambda: all(map(listening, (inner, outer, provider))), 60)
        yield site
    finally:
        site.services.close()


@pytest.fixture
def new_page(browser):
    """Each page is in a browser of its own, which accepts the proxy's certificate."""
    return lambda: browser.new_context(ignore_https_errors=True).new_page()


def sign_on(page, who):
    page.get_by_role("link", name="Sign in with your work account").click()
    page.get_by_label("Who").fill(who)
    page.get_by_role("button", name="Go on").click()


def test_behind_the_proxy_a_local_account_stays_on_https_with_secure_cookies(site, new_page):
    page, asked = new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    enter(page, f"{site.address}/history")
    assert page.url == f"{site.address}/history"
    cookies = page.context.cookies()
    assert len(cookies) == 2
    assert all(cookie["secure"] and cookie["httpOnly"] for cookie in cookies)
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Password").wait_for()
    assert all(url.startswith(site.address) for url in asked)


def test_a_viewer_by_sign_on_cannot_sign_under_a_local_reviewers_name(site, new_page):
    page = new_page()
    page.goto(f"{site.address}/decisions/1")
    sign_on(page, "u-18")
    expect(page.get_by_role("navigation")).to_contain_text("officer (viewer)")
    expect(page.get_by_role("button", name="Continue")).to_have_count(0)


def test_someone_without_a_role_is_turned_away(site, new_page):
    page = new_page()
    page.goto(site.address)
    sign_on(page, "u-19")
    expect(page.get_by_role("alert")).to_contain_text("no role on this site")
    page.goto(f"{site.address}/history")
    assert "/login" in page.url


def test_a_role_that_was_taken_away_ends_earlier_sessions_at_the_next_sign_on(site, new_page):
    first, second = new_page(), new_page()
    first.goto(site.address)
    sign_on(first, "u-20")
    expect(first.get_by_role("navigation")).to_contain_text("leaver (reviewer)")
    site.people.write_text(json.dumps(PEOPLE | {"u-20": {"preferred_username": "leaver", "roles": []}}))
    second.goto(site.address)
    sign_on(second, "u-20")
    expect(second.get_by_role("alert")).to_contain_text("no role on this site")
    first.reload()
    assert "/login" in first.url


def test_cancelling_at_the_provider_or_reloading_its_answer_signs_nobody_in(site, new_page):
    page = new_page()
    page.goto(site.address)
    page.get_by_role("link", name="Sign in with your work account").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("did not succeed")
    page.goto(f"{site.address}/login/callback?code=old&state=old")
    expect(page.get_by_role("alert")).to_contain_text("did not succeed")
    assert SECRET not in site.services.log("site")


def test_a_delivered_link_leads_through_sign_on_to_a_signature_that_names_the_person(
    site, new_page, monkeypatch
):
    port = free_port()
    monkeypatch.setenv("FAIRGATE_SITE_URL", site.address)
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1:{port}")
    with webhook(port) as posts:
        # With no champion, the next version awaits a signature too.
        assert add_years(site.programme, 2023).retrain().standing == "pending"
    (link,) = re.findall(
        r"Version 2 awaits a signature.*\n(\S+)", "\n".join(post["message"] for post in posts)
    )

    page = new_page()
    page.goto(link)
    sign_on(page, "u-17")
    expect(page.get_by_role("heading", level=1)).to_contain_text("decision on version 2", timeout=30_000)
    page.get_by_role("link", name="Approve or reject version 2").click()

    # The session ends while the form is open. What was typed comes back after the visit to the provider.
    fill_decision(page, "Approve", "Read at work.")
    page.context.clear_cookies()
    page.get_by_role("button", name="Continue").click()
    sign_on(page, "u-17")
    expect(page.get_by_label("Your reason")).to_have_value("Read at work.", timeout=30_000)
    approve(page, "Read at work.")

    actor = site.programme.review(2).signature.actor
    assert (actor.name, actor.issuer, actor.subject) == ("ada", site.issuer, "u-17")
    page.get_by_role("link", name="History").click()
    expect(page.locator("main")).to_contain_text(f"ada (single sign-on at {site.issuer}, subject u-17)")
    assert site.programme.verify(repair=True).ok
