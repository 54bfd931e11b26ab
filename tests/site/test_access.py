"""Who may see and change what."""

import pytest

from tests.site.support import PASSWORD, approval, client_for, hidden_fields, sign_in

PAGES = ["/", "/history", "/alerts", "/trends", "/alerts/1/report", "/windows/x/report", "/decisions/1"]
PAGES += ["/account", "/findings", "/lists", "/look-up", "/retention", "/evidence", "/tasks", "/tasks/x/file"]
PAGES += ["/samples/1", "/samples/1/1/sheet.csv"]
PAGES += [f"/decisions/1/{part}" for part in ("report", "public", "checks.xlsx")]
ACTIONS = ["/decisions/1/approve", "/decisions/1/reject", "/alerts/1/acknowledge", "/champion/1/suspend"]
ACTIONS += ["/decisions/1/confirm", "/champion/1/rollback/confirm", "/alerts/1/close"]
ACTIONS += ["/samples/1/plan", "/samples/1/draw", "/samples/1/1/results", "/look-up", "/look-up/notice"]
ACTIONS += ["/held/x/confirm", "/held/x/release", "/lists/1/confirm", "/lists/1/withdraw"]
ACTIONS += [
    f"/retention/{act}" for act in ("erase/preview", "erase", "hold", "holds/1/confirm", "holds/1/lift")
]


@pytest.fixture(scope="module")
def programme(programme_at):
    """No test here may change its ledger."""
    return programme_at("pending")


@pytest.fixture(scope="module")
def visitor(programme):
    return client_for(programme)


@pytest.fixture(scope="module")
def viewer(programme):
    return client_for(programme, "viewer")


@pytest.fixture(scope="module")
def reviewer(programme):
    return client_for(programme, "reviewer")


@pytest.mark.parametrize("path", PAGES)
def test_a_visitor_is_sent_to_sign_in(visitor, path):
    assert visitor.get(path).headers["location"].startswith("/login")


def test_a_visitor_is_not_told_the_programmes_name(visitor):
    assert "ui-audits" not in visitor.get("/login").text


@pytest.mark.parametrize(("path", "status"), [("/metrics", 401), ("/docs", 404)])
def test_a_visitor_gets_no_metrics_or_api_pages(visitor, path, status):
    assert visitor.get(path).status_code == status


@pytest.mark.parametrize("number", [99, 0, -1, 10**30, "one"])
def test_a_page_about_something_that_does_not_exist_is_not_found(viewer, number):
    paths = [f"/decisions/{number}{part}" for part in ("", "/report", "/public?save=1", "/checks.xlsx")]
    paths += [f"/{kind}/{number}/report" for kind in ("alerts", "windows", "findings")]
    assert {path: viewer.get(path).status_code for path in paths} == dict.fromkeys(paths, 404)


def test_a_visitor_cannot_send_a_reviewers_form(programme, visitor, reviewer):
    answer = visitor.post("/decisions/1/approve", data=approval(reviewer, programme))
    assert answer.headers["location"].startswith("/login")
    assert programme.service().champion is None


def test_a_viewer_is_offered_no_signature(viewer):
    assert "Only a reviewer can sign" in viewer.get("/decisions/1").text


@pytest.mark.parametrize("path", ["/look-up", "/samples/1/1/sheet.csv"])
def test_a_viewer_sees_no_claimant(viewer, path):
    assert viewer.get(path).status_code == 403


@pytest.mark.parametrize("path", ACTIONS)
def test_a_viewer_changes_nothing(programme, viewer, path):
    assert viewer.post(path, data=approval(viewer, programme)).status_code == 403
    assert programme.service().pending == (1,)
    assert programme.alerts.all()[0].acknowledged_by is None


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"csrf": ""}, 403),
        ({"report_hash": ""}, 409),
        ({"model_hash": "0"}, 409),
        ({"reason": "x" * 200_000}, 413),
    ],
    ids=["no token", "no report", "another model", "too long"],
)
def test_an_altered_form_is_refused(programme, reviewer, changes, status):
    answer = reviewer.post("/decisions/1/approve", data=approval(reviewer, programme) | changes)
    assert answer.status_code == status
    assert programme.service().champion is None


def test_a_form_from_another_session_is_refused(programme, reviewer, viewer):
    assert reviewer.post("/decisions/1/approve", data=approval(viewer, programme)).status_code == 403
    assert programme.service().champion is None


def test_a_form_from_another_site_is_refused(programme, reviewer):
    headers = {"Sec-Fetch-Site": "same-site"}
    answer = reviewer.post("/decisions/1/approve", data=approval(reviewer, programme), headers=headers)
    assert answer.status_code == 403
    assert programme.service().champion is None


def test_signing_in_never_leads_to_another_site(programme, viewer):
    answer = sign_in(client_for(programme), "viewer", PASSWORD, next="//elsewhere.example")
    assert answer.headers["location"] == "/"


def test_five_wrong_passwords_lock_an_account(empty):
    empty.accounts.set("officer", "reviewer", PASSWORD)
    client = client_for(empty)
    assert {sign_in(client, "officer", "wrong").status_code for _ in range(5)} == {401}
    assert sign_in(client, "officer", PASSWORD).status_code == 401


def test_no_password_is_stored(programme, reviewer):
    assert PASSWORD.encode() not in (programme.root / "store" / "records.db").read_bytes()


@pytest.mark.parametrize("how", ["sign out", "new password", "removal"])
def test_a_session_ends(empty, how):
    client = client_for(empty, "viewer")
    assert client.get("/").status_code == 200
    {
        "sign out": lambda: client.post("/logout", data=hidden_fields(client, "/")),
        "new password": lambda: empty.accounts.set("viewer", "viewer", "another long password"),
        "removal": lambda: empty.accounts.remove("viewer"),
    }[how]()
    assert client.get("/").status_code == 303


def change_password(client, current, new, again):
    form = hidden_fields(client, "/account") | {"current": current, "new": new, "again": again}
    return client.post("/account", data=form)


@pytest.mark.slow
def test_a_person_changes_their_own_password_and_keeps_their_role(empty):
    client, new = client_for(empty, "reviewer"), "another long password"
    assert "password is wrong" in change_password(client, "wrong", new, new).text
    assert "differ" in change_password(client, PASSWORD, new, new + "!").text
    assert "12 characters" in change_password(client, PASSWORD, "short", "short").text
    answer = change_password(client, PASSWORD, new, new)
    assert "Your password is changed" in client.get(answer.headers["location"]).text
    assert sign_in(client, "reviewer", PASSWORD).status_code == 401
    assert sign_in(client, "reviewer", new).status_code == 303
    assert empty.accounts.all()[0].role == "reviewer"
