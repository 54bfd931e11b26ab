"""The edges of an officer's job on the site. tests/system/test_accessibility.py runs it all in a browser."""

import ast
import re
import tempfile
import threading
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from fairgate import Programme
from fairgate.core.progress import bar
from fairgate.errors import UsageError
from fairgate.record.verify import Verification
from fairgate.site import samples
from fairgate.site.wording import reword_for_site
from tests.scoring.support import month_of_cases, send
from tests.site.support import PASSWORD, client_for, hidden_fields, sign_in
from tests.support import ROOT, wait_until
from tests.workspaces import WHY, unaudited


@pytest.fixture(scope="module")
def programme(programme_at):
    return programme_at("promoted")


@pytest.fixture(scope="module")
def flagged(programme):
    return send(programme, month_of_cases())[1].case_id[0]


@pytest.fixture(scope="module")
def reviewer(programme):
    return client_for(programme, "reviewer")


@pytest.fixture(scope="module")
def colleague(programme, reviewer):
    """Another reviewer, on the same running site."""
    programme.accounts.set("colleague", "reviewer", PASSWORD)
    client = TestClient(reviewer.app, follow_redirects=False)
    sign_in(client, "colleague", PASSWORD)
    return client


def post(client, path, files=None, **fields):
    return client.post(path, data=hidden_fields(client, "/evidence") | fields, files=files)


def finished(client, answer):
    path = answer.headers["location"]
    wait_until(lambda: "refresh" not in client.get(path).headers)
    return client.get(path)


def test_long_work_shows_its_progress_blocks_nothing_and_runs_once(reviewer, colleague, monkeypatch):
    calls, done = [], threading.Event()

    def slow_verify(*_, **__):
        calls.append(None)
        with bar("Reading", 10, "files") as advance:
            advance(3)
            done.wait(30)
        return Verification()

    monkeypatch.setattr(Programme, "verify", slow_verify)
    form = hidden_fields(reviewer, "/evidence")
    first, second = (reviewer.post("/evidence/verify", data=form) for _ in range(2))
    path = first.headers["location"]
    assert second.headers["location"] == path
    assert "Reading: 3 of 10 files" in reviewer.get(path).text
    assert "refresh" not in reviewer.get(f"{path}?still=1").headers
    assert reviewer.get("/").status_code == 200
    assert [colleague.get(each).status_code for each in (path, f"{path}/file")] == [404, 404]
    done.set()
    assert "The record holds" in finished(reviewer, second).text
    assert len(calls) == 1


def test_a_look_up_that_finds_nothing_is_recorded_and_a_reason_may_not_hold_the_id(
    programme, reviewer, flagged
):
    assert "No score is kept" in post(reviewer, "/look-up", by="case", key="nobody", reason=WHY).text
    assert programme.record.entries()[-1].event.kind == "lookup"
    head = programme.record.head()
    for reason in (f"For {flagged}.", " "):
        answer = post(reviewer, "/look-up", by="case", key=flagged, reason=reason)
        assert (answer.status_code, "sent on list" in answer.text) == (409, False)
    assert programme.record.head() == head


def test_a_check_of_the_record_shows_a_changed_file_to_a_viewer(promoted):
    viewer = client_for(promoted, "viewer")
    (report,) = (promoted.root / "store" / "reports").glob("v1-*.html")
    report.write_text("Changed.")
    assert "The record is broken" in finished(viewer, post(viewer, "/evidence/verify")).text


def test_the_api_lets_no_viewer_look_up_a_case_or_get_a_sheet(programme, flagged):
    programme.accounts.set("reader", "viewer", PASSWORD)
    with pytest.raises(UsageError, match="may only view"):
        programme.sign_in("reader", PASSWORD).look_up(flagged, reason=WHY)
    with pytest.raises(UsageError, match="may only view"):
        programme.sign_in("reader", PASSWORD).sample_sheet(1)


def test_an_erasure_follows_only_this_persons_preview_of_an_erasure(programme, reviewer, colleague, flagged):
    def preview(client, act):
        answer = post(client, f"/retention/{act}/preview", by="case", key=flagged, reason=WHY)
        assert "You are about to" in finished(client, answer).text
        return answer.headers["location"].rpartition("/")[2]

    for key in ("", preview(reviewer, "hold"), preview(colleague, "erase")):
        assert finished(reviewer, post(reviewer, "/retention/erase", preview=key)).status_code == 409
    assert programme.explain(flagged)


def test_a_year_can_be_held_but_not_erased(programme, reviewer):
    form = {"by": "year", "key": "2021", "reason": WHY}
    refused = post(reviewer, "/retention/erase/preview", **form)
    assert (refused.status_code, WHY in refused.text) == (409, True)
    page = finished(reviewer, post(reviewer, "/retention/hold/preview", **form)).text
    (key,) = re.findall(r'name="preview" value="(\w+)"', page)
    assert "is in force" in finished(reviewer, post(reviewer, "/retention/hold", preview=key)).text
    assert [each.years for each in programme.status().holds] == [(2021,)]


def test_a_stored_caseload_is_chosen_by_name_and_never_by_path(programme, reviewer, monkeypatch):
    monkeypatch.setenv("FAIRGATE_SETTLE_SECONDS", "0")
    path = programme.root / "inbox" / "caseload" / "2023.csv"
    path.parent.mkdir(parents=True)
    unaudited(2023, 1000).to_csv(path, index=False)
    assert '<option value="caseload/2023.csv">' in reviewer.get("/samples/1").text
    answer = post(reviewer, "/samples/1/plan", stored="caseload/2023.csv")
    assert "of the 1,000 cases" in finished(reviewer, answer).text
    assert post(reviewer, "/samples/1/plan", stored=str(path)).status_code == 409


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("cases.pdf", b"x", "not a table"),
        ("cases.csv", b"", "empty"),
        ("../../cases.xlsx", b"not a workbook", "cases.xlsx"),
        ("cases.csv", b"x" * 250_001, "limit of 0.25 MB"),
        ("cases.csv", b"x" * 400_000, "limit of 0.25 MB"),
    ],
    ids=["no table", "empty", "damaged", "just too large", "far too large"],
)
def test_a_bad_upload_is_refused_in_words_and_not_kept(reviewer, monkeypatch, tmp_path, name, content, said):
    monkeypatch.setattr(samples, "MAX_BYTES", 250_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    answer = post(reviewer, "/samples/1/plan", files={"file": (name, content)})
    answer = finished(reviewer, answer) if answer.status_code == 303 else answer
    assert answer.status_code in (409, 413)
    assert said in answer.text
    wait_until(lambda: not list(Path(tmp_path).glob("fairgate-upload-*")), 5)


def test_a_large_upload_on_an_ended_session_leads_to_signing_in(programme):
    answer = client_for(programme).post("/samples/1/plan", files={"file": ("cases.csv", b"x" * 200_000)})
    assert answer.headers["location"] == "/login?note=ended&next=/samples/1"


def test_the_new_pages_work_under_a_path(programme, flagged, monkeypatch):
    monkeypatch.setenv("FAIRGATE_SITE_URL", "http://testserver/under")
    client = client_for(programme, "reviewer")
    answer = client.post(
        "/under/samples/1/plan",
        data=hidden_fields(client, "/under/samples/1"),
        files={"file": ("cases.csv", unaudited(2023, 2000).to_csv(index=False))},
    )
    pages = [finished(client, answer)]
    pages += [client.get(f"/under/{each}") for each in ("lists", "look-up", "retention", "evidence", "tasks")]
    assert {page.status_code for page in pages} == {200}
    links = re.findall(r'(?:href|action)="(/[^"]*)', "".join(page.text for page in pages))
    assert [link for link in [*links, answer.headers["location"]] if not link.startswith("/under/")] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "Give them with `fairgate findings FILE --sample 2`.",
            "Give them as the results of sample 2, on its page.",
        ),
        ("It is suspended. `fairgate status` says why.", "It is suspended. The front page says why."),
        (
            "It is untested. `fairgate retest` tests it now.",
            "It is untested. The platform team can test it now.",
        ),
        (
            "Run `fairgate submit` for a new report.",
            "Ask the platform team to submit the model for a new report.",
        ),
        ("It is old. Run `fairgate migrate`.", "It is old. For the platform team: Run `fairgate migrate`."),
        ("Set `data.person`.", "For the platform team: Set `data.person`."),
        ("It ran from 2020--2021 (`gate.limits`).", "It ran from 2020--2021 (`gate.limits`)."),
    ],
)
def test_advice_names_a_page_or_is_addressed_to_the_platform_team(message, shown):
    assert reword_for_site(message) == shown


def messages_in(path):
    """Every string of a module but its docstrings. An f-string's fields become 7, or a command."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}

    def text(part):
        if isinstance(part, ast.Constant):
            return str(part.value)
        return "`fairgate retrain`" if ast.unparse(part.value).endswith(".command") else "7"

    strings = (
        node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr) and node not in skipped
    )
    return ["".join(map(text, getattr(node, "values", [node]))) for node in strings]


def test_no_obstacle_or_alert_shows_an_officer_a_command():
    """The front page shows the messages of the rules of service, and of alerts."""
    paths = [ROOT / "fairgate" / "promotion" / f"{name}.py" for name in ("rules", "admission", "signatures")]
    paths += (ROOT / "fairgate" / "alerts").glob("*.py")
    with_commands = [each for path in paths for each in messages_in(path) if "`fairgate " in each]
    assert len(with_commands) > 10
    assert [shown for shown in map(reword_for_site, with_commands) if "`fairgate " in shown] == []
