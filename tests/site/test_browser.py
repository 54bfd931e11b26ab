"""A reviewer in a real browser, with markup in a group's name."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.site.support import PASSWORD
from tests.support import answers, free_port, wait_until
from tests.workspaces import HOSTILE, copy_of, sign, unaudited

pytestmark = pytest.mark.slow


@contextmanager
def served(programme):
    port = str(free_port())
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, "-m", "fairgate", "-C", programme.root, "serve", "--port", port]
    ) as server:
        try:
            wait_until(lambda: answers(f"{address}/healthz"))
            yield address
        finally:
            server.terminate()


def sign_in(page, address):
    page.goto(address)
    page.get_by_label("Name").fill("officer")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


@pytest.fixture(scope="module")
def in_review(programme_at):
    groups = {"sex": {"values": {"women": None, HOSTILE: ["F"]}}}
    programme = programme_at("stored", gate={"limits": None}, groups=groups)
    assert programme.retrain().verdict == "review"
    programme.accounts.set("officer", "reviewer", PASSWORD)
    return programme


@pytest.fixture(scope="module")
def monitored_site(in_review, tmp_path_factory):
    programme = copy_of(in_review, tmp_path_factory.mktemp("monitored") / "programme")
    sign(programme, 1)
    programme.monitor(unaudited(2023, 1000).assign(state=HOSTILE))
    with served(programme) as address:
        yield address


def test_a_reviewer_reads_approves_and_finds_their_signature(in_review, tmp_path, page):
    programme = copy_of(in_review, tmp_path / "programme")
    with served(programme) as address:
        sign_in(page, address)
        page.get_by_role("link", name="Review version 1").click()
        page.get_by_role("link", name="Read the report").click()
        page.get_by_text("Review: a person must decide").wait_for()
        page.go_back()
        assert page.locator("label", has_text=HOSTILE).count() > 0

        page.get_by_label("Your reason").fill(f"Accepted {HOSTILE}")
        page.get_by_role("button", name="Approve").click()
        assert "tick every open point" in page.get_by_role("alert").inner_text()

        for box in page.get_by_role("checkbox").all():
            box.check()
        page.get_by_role("button", name="Approve").click()
        page.get_by_text("The champion is version 1").wait_for()
        page.get_by_role("link", name="See its decision").click()
        assert page.locator("main li").all_inner_texts() == programme.decision(1).to_acknowledge

        page.get_by_role("link", name="History").click()
        assert f"officer (account)\tApproved version 1. Accepted {HOSTILE}" in page.inner_text("table")


def test_a_reviewer_acknowledges_an_alert(monitored_site, page):
    sign_in(page, monitored_site)
    page.get_by_role("link", name="Alerts", exact=True).click()
    page.get_by_role("button", name="Acknowledge").first.click()
    page.get_by_text("Acknowledged by officer").wait_for()


def test_names_stay_text_in_the_trends_and_in_evidently(monitored_site, page):
    sign_in(page, monitored_site)
    page.get_by_role("link", name="Trends").click()
    assert page.locator("svg text", has_text=HOSTILE).count() > 0
    page.get_by_role("link", name="Evidently").click()
    page.locator(".xtick text", has_text=HOSTILE).first.wait_for()
