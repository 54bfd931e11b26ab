"""The commands as users run them, with real Prefect flows."""

import json
from pathlib import Path

import httpx
import pandas as pd
import pytest

from fairgate.ops.simulate import simulate_audits
from tests.support import fairgate, wait_until
from tests.workspaces import configure, save


def test_the_main_job_from_files_to_scores_and_alerts(empty, prefect_server, tmp_path):
    # One year of 4,000 audits holds too few underpayments to settle narrower limits.
    workspace = configure(empty, name="main-job", gate={"limits": [0.3, 3.3]})
    for year in (2021, 2022):
        folder = Path(save(workspace, simulate_audits(year, 4000), f"{year}.csv.gz")).parent
    first = fairgate(workspace.root, "run", folder, "--json")
    made = first.json
    assert (first.code, made["verdict"], made["promoted"], made["train_years"]) == (4, "pass", False, [2021])
    assert [(each["file"], each["status"], each["rows"]) for each in made["batches"]] == [
        (f"{y}.csv.gz", "accepted", 4000) for y in (2021, 2022)
    ]
    assert {"recall", "precision", "auc", "flagged"} <= set(made["classes"]["overpayment"])
    assert json.loads(Path(made["report"]).with_suffix(".json").read_text())["checks"] == made["checks"]
    assert "Warning" not in first.err
    assert fairgate(workspace.root, "status", "--json").json["pending"] == [1]
    assert fairgate(workspace.root, "approve", 1, "--reason", "Read.", "--json").json["champion"] == 1

    cases = save(workspace, simulate_audits(2023, 1000).drop(columns="finding").assign(state=None))
    scored = fairgate(workspace.root, "score", cases, "--out", tmp_path / "out.csv", "--json")
    assert (scored.json["rows"], scored.json["version"], scored.json["blank"]) == (1000, 1, ["state"])
    flagged = pd.read_csv(tmp_path / "out.csv").dropna(subset="flag").iloc[0]
    assert flagged.reason_1 in fairgate(workspace.root, "explain", flagged.case_id).out
    watched = fairgate(workspace.root, "monitor", cases, "--json")
    assert (
        watched.code,
        ("missing", "state") in [(each["kind"], each["subject"]) for each in watched.json["alerts"]],
    ) == (5, True)
    assert all(Path(report).exists() for report in watched.json["reports"])
    query = {
        "filter": {"event": {"name": ["fairgate.alert.missing"]}, "resource": {"id": ["fairgate.main-job"]}}
    }
    wait_until(lambda: httpx.post(f"{prefect_server}/events/filter", json=query).json()["total"] == 1)
    assert fairgate(workspace.root, "verify", "--replay", 1, "--json").json["ok"]


def test_a_blocked_candidate_is_a_completed_run_with_an_artifact(promoted, prefect_server):
    workspace = configure(promoted, name="blocked", classes={"overpayment": {"min_recall": 0.9}})
    done = fairgate(workspace.root, "retrain")
    assert (done.code, "too few cases of overpayment" in done.out, workspace.state().champion) == (5, True, 1)
    artifacts = httpx.post(f"{prefect_server}/artifacts/filter", json={}).json()
    (artifact,) = [each for each in artifacts if "blocked, version 2: verdict fail" in each["data"]]
    assert "too few cases of overpayment" in artifact["data"]
    assert (
        httpx.get(f"{prefect_server}/flow_runs/{artifact['flow_run_id']}").json()["state_type"] == "COMPLETED"
    )


def test_refused_data_stops_the_run(stored, prefect_server):
    before = stored.state().head
    done = fairgate(
        stored.root, "run", save(stored, simulate_audits(2023, 50).drop(columns="finding")), "--json"
    )
    assert (done.code, done.json["batches"][0]["status"], stored.state().head) == (3, "refused", before)
    assert "lacks the column 'finding'" in done.err
    assert [each["kind"] for each in fairgate(stored.root, "alerts", "--json").json["alerts"]] == [
        "data_refused"
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo"], "is not empty"),
        (["ingest", "absent.csv"], "does not exist"),
        (["approve", 9, "--reason", "x"], "no version 9"),
        (["rollback", "--reason", "x"], "no champion yet"),
        (["init", "--preset", "bam"], "exists already"),
        (["close-year", 1999], "No audit of 1999"),
    ],
)
def test_a_wrong_call_exits_with_2_and_one_json_object(stored, arguments, message):
    done = fairgate(stored.root, *arguments, "--json")
    assert (done.code, message in done.json["error"], message in done.err) == (2, True, True)


def test_a_mistyped_key_is_named(empty):
    done = fairgate(configure(empty, trainng={}).root, "status")
    assert (done.code, "Did you mean 'training'" in done.err) == (2, True)


def test_a_broken_record_exits_with_5(stored):
    next((stored.store / "rows").iterdir()).write_bytes(b"")
    done = fairgate(stored.root, "verify", "--json")
    assert (done.code, done.json["ok"]) == (5, False)


def test_the_bam_preset_takes_simulated_rows(tmp_path):
    simulate_audits(2020, 300).to_csv(tmp_path / "a.csv", index=False)
    assert fairgate(tmp_path / "new", "init", "--preset", "bam").code == 0
    assert (
        fairgate(tmp_path / "new", "validate", tmp_path / "a.csv", "--json").json["batches"][0]["rows"] == 300
    )
