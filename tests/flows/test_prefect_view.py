"""What Prefect shows of an ingest, and of a retrain whose candidate fails the gate."""

import json
import secrets
from pathlib import Path

import pytest

from fairgate.ops.simulate import simulate_audits
from tests.flows.prefect_api import FlowRun
from tests.markers import MARKER
from tests.support import command
from tests.workspaces import add, save, state_of, unaudited

pytestmark = pytest.mark.slow

NAME = "ui-audits-demo"
FITS = ["fit the 1-year window", "fit the 3-year window"]


def marked(frame):
    frame = frame.astype(object).assign(case_id=MARKER + frame.case_id)
    frame.loc[:299, "occupation"] = MARKER
    frame.loc[0, "employers"] = MARKER
    return frame


@pytest.fixture(scope="module")
def programme(programme_at):
    return programme_at("promoted", classes={"overpayment": {"min_recall": 0.9}})


@pytest.fixture(scope="module")
def file():
    """A name that no other run on the server has."""
    return f"audits-{secrets.token_hex(4)}.csv"


@pytest.fixture(scope="module")
def ingest(programme, file, prefect_server):
    assert add(programme, marked(simulate_audits(2023, 4000)), file).quarantined == 1
    return FlowRun.tagged(prefect_server, file).wait_until_recorded()


@pytest.fixture(scope="module")
def finished(programme, ingest):
    return command(programme.root, "retrain", "--caseload", save(programme, marked(unaudited(2024, 3000))))


@pytest.fixture(scope="module")
def retrain(programme, finished, prefect_server):
    return FlowRun(prefect_server, state_of(programme).decision(2).flow_run).wait_until_recorded()


def test_an_ingest_is_named_by_programme_and_file(ingest, file):
    assert ingest.facts()["name"] == f"{NAME}: ingest {file}"


def test_an_ingest_has_edges_between_its_stages(ingest, file):
    validate, store = f"validate {file}", f"store {file}"
    assert ingest.edges() >= {("read", validate), (validate, store), (store, "retest"), ("retest", "publish")}


def test_an_ingest_shows_its_batch_as_a_table(ingest):
    (row,) = json.loads(ingest.artifacts()[f"{NAME}-batch"]["data"])
    assert row["rows"] == 3999
    assert row["quarantined"] == 1


def test_an_ingest_shows_no_claimants_value(ingest):
    assert MARKER.lower() not in ingest.everything().lower()


def test_a_blocked_candidate_exits_with_5_and_says_why(finished):
    assert finished.code == 5
    assert "too few cases of overpayment" in finished.out


def test_a_blocked_candidate_leaves_the_champion(programme, finished):
    assert programme.service().champion == 1


def test_a_blocked_candidate_is_a_completed_run(retrain):
    assert retrain.facts()["state_type"] == "COMPLETED"


def test_a_retrain_is_named_by_programme_and_year(retrain):
    assert retrain.facts()["name"] == f"{NAME}: retrain 2023"


def test_a_retrain_is_tagged_by_programme_and_year(retrain):
    assert set(retrain.facts()["tags"]) == {"fairgate", NAME, "2023"}


def test_a_retrain_has_a_task_run_for_each_stage(retrain):
    assert [task["name"] for task in retrain.task_runs()] == [
        "retest",
        "read the caseload",
        "plan",
        "check for leaks",
        *FITS,
        "choose a window",
        "gate",
        "record",
        "report",
        "publish",
    ]


def test_a_retrain_has_edges_between_its_stages(retrain):
    assert retrain.edges() >= {
        ("retest", "plan"),
        ("read the caseload", "plan"),
        ("plan", "check for leaks"),
        *(("check for leaks", fit) for fit in FITS),
        *((fit, "choose a window") for fit in FITS),
        ("choose a window", "gate"),
        ("read the caseload", "gate"),
        ("gate", "record"),
        ("record", "report"),
        ("report", "publish"),
    }


def test_a_retrain_logs_the_progress_that_the_terminal_shows(retrain, finished):
    shown = finished.err.splitlines()
    assert "Testing the candidate on 2023" in shown
    assert set(shown) <= set(retrain.log())


def test_a_retrain_has_artifacts_keyed_by_programme(retrain):
    assert {key: artifact["type"] for key, artifact in retrain.artifacts().items()} == {
        f"{NAME}-verdict": "markdown",
        f"{NAME}-classes": "table",
        f"{NAME}-open-checks": "table",
        f"{NAME}-decision-report": "markdown",  # Prefect stores a link as Markdown.
    }


def test_the_verdict_artifact_says_why_the_candidate_failed(retrain):
    text = retrain.artifacts()[f"{NAME}-verdict"]["data"]
    assert "version 2: verdict fail" in text
    assert "too few cases of overpayment" in text


def test_the_table_of_classes_has_the_decisions_recall(programme, retrain):
    shown = {
        row["class"]: row["recall"] for row in json.loads(retrain.artifacts()[f"{NAME}-classes"]["data"])
    }
    gated = {name: each.recall for name, each in programme.decision(2).classes.items()}
    assert shown == pytest.approx(gated, abs=0.0005)


def test_the_link_artifact_leads_to_the_report(programme, retrain):
    link = retrain.artifacts()[f"{NAME}-decision-report"]["data"]
    assert link.endswith(f"({Path(programme.decision(2).report).as_uri()})")


def test_a_retrain_shows_no_claimants_value(retrain):
    assert MARKER.lower() not in retrain.everything().lower()
