import re
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient

from fairgate.alerts.store import Alerts
from fairgate.monitoring.watch import monitor_file
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.decide import retrain
from fairgate.site import create_site
from fairgate.storage.accounts import Accounts
from tests.support import answers, fairgate, free_port, wait_until
from tests.workspaces import HOSTILE, configure, decision, save

PASSWORD = "correct horse battery"


def client_for(workspace, role=None):
    client = TestClient(create_site(workspace.root), follow_redirects=False)
    if role:
        Accounts(workspace.database).set(role, role, PASSWORD)
        assert sign_in(client, role, PASSWORD).status_code == 303
    return client


def fields(client, path):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(path).text))


def sign_in(client, name, password, **more):
    return client.post("/login", data=fields(client, "/login") | {"name": name, "password": password} | more)


def approval(client, workspace):
    made = workspace.state().decision(1)
    hashes = {"report_hash": made.report.sha256, "model_hash": made.model.sha256}
    return fields(client, "/") | hashes | {"reason": "Read.", "acknowledged": [0]}


def test_a_reviewer_signs_in_reads_approves_and_sees_the_champion(stored, page):
    groups = {"sex": {"values": {"women": None, HOSTILE: ["F"]}}}
    workspace = configure(stored, gate={"limits": None}, groups=groups)
    assert decision(workspace, retrain(workspace)).verdict == "review"
    assert (
        fairgate(workspace.root, "account", "add", "officer", "--role", "reviewer", stdin=PASSWORD).code == 0
    )
    port = free_port()
    site = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, "-m", "fairgate", "-C", workspace.root, "serve", "--port", str(port)]
    ) as server:
        try:
            wait_until(lambda: answers(f"{site}/healthz"))
            page.goto(site)
            page.get_by_label("Name").fill("officer")
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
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
            assert page.locator("main li").all_inner_texts() == decision(workspace, 1).to_acknowledge

            cases = simulate_audits(2023, 1000).drop(columns="finding").assign(state=HOSTILE)
            monitor_file(workspace, save(workspace, cases))
            page.get_by_role("link", name="History").click()
            assert f"officer (account)\tApproved version 1. Accepted {HOSTILE}" in page.inner_text("table")
            page.get_by_role("link", name="Alerts").click()
            page.get_by_role("button", name="Acknowledge").first.click()
            page.get_by_text("Acknowledged by officer").wait_for()
            page.get_by_role("link", name="Trends").click()
            assert page.locator("svg text", has_text=HOSTILE).count() > 0
            page.get_by_role("link", name="Evidently").click()
            page.locator(".xtick text", has_text=HOSTILE).first.wait_for()
        finally:
            server.terminate()


def test_a_visitor_sees_and_changes_nothing(pending):
    visitor, form = client_for(pending), approval(client_for(pending, "reviewer"), pending)
    pages = ["/", "/history", "/alerts", "/trends", "/alerts/1/report", "/windows/x/report"]
    for path in [*pages, *(f"/decisions/1{part}" for part in ("", "/report", "/public", "/checks.xlsx"))]:
        assert visitor.get(path).headers["location"].startswith("/login")
    assert "ui-audits" not in visitor.get("/login").text
    assert (visitor.get("/metrics").status_code, visitor.get("/docs").status_code) == (401, 404)
    assert visitor.post("/decisions/1/approve", data=form).headers["location"] == "/login"
    assert pending.state().champion is None


def test_a_viewer_changes_nothing(pending):
    viewer = client_for(pending, "viewer")
    assert "Only a reviewer can sign" in viewer.get("/decisions/1").text
    for path in (
        "/decisions/1/approve",
        "/decisions/1/reject",
        "/alerts/1/acknowledge",
        "/champion/1/suspend",
    ):
        assert viewer.post(path, data=approval(viewer, pending)).status_code == 403
    assert (pending.state().pending, Alerts(pending.database).all()[0].acknowledged_by) == ([1], None)


def test_a_forged_or_stale_form_changes_nothing(pending):
    other = fields(client_for(pending, "viewer"), "/")
    reviewer = client_for(pending, "reviewer")
    form = approval(reviewer, pending)

    def post(changes, **options):
        return reviewer.post("/decisions/1/approve", data=form | changes, **options).status_code

    assert [post({"csrf": ""}), post(other), post({}, headers={"Sec-Fetch-Site": "same-site"})] == [403] * 3
    assert [post({"report_hash": ""}), post({"model_hash": "0"}), post({"reason": "x" * 200_000})] == [
        409,
        409,
        413,
    ]
    configure(pending, gate={"small_group": 0.01})
    assert (post({}), pending.state().champion) == (409, None)
    configure(pending, gate={"small_group": None})
    assert (post({}), pending.state().champion) == (303, 1)


def test_attempts_are_limited_and_passwords_are_hashed(pending):
    Accounts(pending.database).set("officer", "reviewer", PASSWORD)
    client = client_for(pending)
    assert sign_in(client, "officer", PASSWORD, next="//elsewhere.example").headers["location"] == "/"
    attempts = [sign_in(client, "officer", password).status_code for password in ["wrong"] * 5 + [PASSWORD]]
    assert attempts == [401] * 6
    assert PASSWORD.encode() not in (pending.store / "records.db").read_bytes()


@pytest.mark.parametrize("how", ["sign out", "new password", "removal"])
def test_sessions_end(pending, how):
    client, accounts = client_for(pending, "viewer"), Accounts(pending.database)
    {
        "sign out": lambda: client.post("/logout", data=fields(client, "/")),
        "new password": lambda: accounts.set("viewer", "viewer", "another long password"),
        "removal": lambda: accounts.remove("viewer"),
    }[how]()
    assert client.get("/").status_code == 303


def test_metrics_take_a_token(promoted, monkeypatch):
    monkeypatch.setenv("FAIRGATE_METRICS_TOKEN", "token")
    monitor_file(promoted, save(promoted, simulate_audits(2023, 500)))
    client = client_for(promoted)
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    text = client.get("/metrics", headers={"Authorization": "Bearer token"}).text
    assert 'fairgate_serving{programme="ui-audits-demo"} 1.0' in text
    assert 'fairgate_realised_recall{class="overpayment",programme="ui-audits-demo"} 0.' in text
