"""From files to scores and alerts by the commands, and the JSON fields that scripts rely on."""

import json
import secrets
from pathlib import Path

import pandas as pd
import pytest

from fairgate.ops.simulate import simulate_audits
from tests.flows.prefect_api import events_of
from tests.support import command, fairgate, wait_until
from tests.workspaces import save, unaudited

pytestmark = pytest.mark.slow

BATCH = {"file", "source", "status", "rows_read", "rows", "quarantined", "problems"}
DECISION = {
    "version",
    "verdict",
    "promoted",
    "test_year",
    "train_years",
    "report",
    "findings",
    "classes",
    "checks",
}
CLASS = {"recall", "precision", "auc", "flagged"}
CHECK = {
    "test",
    "class",
    "attribute",
    "group",
    "reference",
    "value",
    "low",
    "high",
    "role",
    "status",
    "reason",
}

# One year of 4,000 audits holds too few underpayments to settle narrower limits.
GATE = {"limits": [0.3, 3.3]}


def folder_of_audits(programme):
    files = [save(programme, simulate_audits(year, 4000), f"{year}.csv.gz") for year in (2021, 2022)]
    return Path(files[0]).parent


@pytest.fixture(scope="module")
def name():
    """One that no other programme on the server has."""
    return f"main-job-{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("scores") / "out.csv"


@pytest.fixture(scope="module")
def flagged_case(job, out):
    return pd.read_csv(out).dropna(subset="flag").iloc[0]


@pytest.fixture(scope="module")
def programme(programme_at, name):
    return programme_at("empty", name=name, gate=GATE)


@pytest.fixture(scope="module")
def job(programme, out):
    """What each command gave, by its name."""
    folder = folder_of_audits(programme)
    job = {"run": command(programme.root, "run", folder, "--json")}
    cases = save(programme, unaudited(2023, 1000).assign(state=None))
    for arguments in (
        ["retrain"],
        ["status"],
        ["approve", 1, "--reason", "Read."],
        ["score", cases, "--out", out, "--release", "--reason", "The state is not given this month."],
        ["monitor", cases],
        ["verify", "--replay", 1],
    ):
        job[arguments[0]] = command(programme.root, *arguments, "--json")
        assert job[arguments[0]].json.get("error") is None
    return job


def test_run_stores_every_file_in_a_folder(job):
    batches = job["run"].json["batches"]
    assert {each["file"]: each["rows"] for each in batches} == {"2021.csv.gz": 4000, "2022.csv.gz": 4000}
    assert {each["status"] for each in batches} == {"accepted"}


def test_run_trains_on_the_earlier_year_and_tests_on_the_later(job):
    assert job["run"].json["train_years"] == [2021]
    assert job["run"].json["test_year"] == 2022


def test_a_first_model_that_passes_needs_a_signature(job):
    assert job["run"].code == 4
    assert job["run"].json["verdict"] == "pass"
    assert job["run"].json["promoted"] is False
    assert job["status"].json["pending"] == [1]


def test_retrain_on_the_same_audits_gives_the_decision_back(job):
    assert job["retrain"].code == 4
    assert job["retrain"].json["version"] == 1


def test_the_same_facts_lie_beside_the_report(job):
    made = job["run"].json
    assert json.loads(Path(made["report"]).with_suffix(".json").read_text())["checks"] == made["checks"]


def test_approve_makes_it_the_champion(job):
    assert job["approve"].code == 0
    assert job["approve"].json["champion"] == 1


def test_score_counts_rows_and_names_blank_features(job):
    assert job["score"].json["rows"] == 1000
    assert job["score"].json["version"] == 1
    assert job["score"].json["blank"] == ["state"]


def test_explain_gives_the_reason_of_a_flag(programme, flagged_case):
    assert flagged_case.reason_1 in command(programme.root, "explain", flagged_case.case_id).out


def test_explain_gives_the_kept_scores_as_json(programme, flagged_case):
    (score,) = command(programme.root, "explain", flagged_case.case_id, "--json").json["scores"]
    assert score["flag"] == flagged_case.flag


def test_monitor_exits_with_5_on_a_new_alert(job):
    assert job["monitor"].code == 5
    assert "state" in [each["subject"] for each in job["monitor"].json["alerts"] if each["kind"] == "missing"]


def test_monitor_writes_its_reports(job):
    assert {Path(report).exists() for report in job["monitor"].json["reports"]} == {True}


def test_an_alert_is_one_event_in_prefect(job, name, prefect_server):
    events = wait_until(lambda: events_of(prefect_server, name, "fairgate.alert.missing"))
    assert [event["payload"]["subject"] for event in events] == ["state"]


def test_the_record_replays(job):
    assert job["verify"].json["ok"] is True


@pytest.mark.parametrize(
    ("step", "fields"),
    [
        ("run", DECISION | {"batches"}),
        ("retrain", DECISION),
        ("status", {"champion", "pending", "years", "batches"}),
        ("approve", {"champion", "suspended"}),
        ("score", {"rows", "version", "flagged", "blank"}),
        ("monitor", {"alerts", "ongoing", "cleared", "untested", "reports"}),
    ],
    ids=["run", "retrain", "status", "approve", "score", "monitor"],
)
def test_a_command_has_its_documented_fields(job, step, fields):
    assert fields <= set(job[step].json)


@pytest.mark.parametrize(
    ("step", "part", "fields"),
    [
        ("run", "batches", BATCH),
        ("run", "checks", CHECK),
        ("monitor", "alerts", {"kind", "subject", "message"}),
    ],
    ids=["batch", "check", "alert"],
)
def test_an_item_has_its_documented_fields(job, step, part, fields):
    assert fields <= set(job[step].json[part][0])


def test_a_class_has_its_documented_fields(job):
    assert set(job["run"].json["classes"]["overpayment"]) >= CLASS


def test_in_a_process_of_its_own_run_prints_one_object_and_no_warning(programme_at):
    programme = programme_at("empty", gate=GATE)
    finished = fairgate(programme.root, "run", folder_of_audits(programme), "--json")
    assert finished.code == 4
    assert finished.json["verdict"] == "pass"
    assert "Warning" not in finished.err
