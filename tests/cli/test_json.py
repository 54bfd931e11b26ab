"""The documented JSON of the commands that the main job does not use."""

from pathlib import Path

import pytest
import yaml

from fairgate.ops.simulate import simulate_audits
from tests.gate.tables import FAIR, rows
from tests.support import command
from tests.workspaces import WHY, save

pytestmark = pytest.mark.slow


def json_of(programme, *arguments):
    finished = command(programme.root, *arguments, "--json")
    assert finished.code == 0, finished.err
    return finished.json


def test_init_gives_the_config(tmp_path):
    simulate_audits(2020, 300).to_csv(tmp_path / "a.csv", index=False)
    finished = command(tmp_path / "new", "init", tmp_path / "a.csv", "--json")
    assert finished.json["config"] == str(tmp_path / "new" / "fairgate.yaml")


def test_the_bam_preset_takes_simulated_rows(tmp_path):
    simulate_audits(2020, 300).to_csv(tmp_path / "a.csv", index=False)
    assert command(tmp_path / "new", "init", "--preset", "bam").code == 0
    (batch,) = command(tmp_path / "new", "validate", tmp_path / "a.csv", "--json").json["batches"]
    assert batch["rows"] == 300


def test_schema_prints_a_json_schema(tmp_path):
    assert "classes" in command(tmp_path, "schema").json["properties"]


def test_suite_prints_expectations(empty):
    assert "finding" in {each["kwargs"].get("column") for each in json_of(empty, "suite")["expectations"]}


@pytest.mark.parametrize("name", ["validate", "ingest"])
def test_a_batch(empty, name):
    audits = simulate_audits(2020, 100)
    audits.loc[0, "finding"] = "Fraud"
    (batch,) = json_of(empty, name, save(empty, audits, "a.csv"))["batches"]
    counts = {"rows_read": 100, "rows": 99, "quarantined": 1}
    assert batch.items() >= ({"file": "a.csv", "source": None, "status": "accepted"} | counts).items()
    assert len(batch["problems"]) == 1


@pytest.mark.parametrize(
    ("stage", "arguments", "fields"),
    [
        ("stored", ["withdraw", 1], {"withdrawn": 1}),
        ("stored", ["close-year", 2021], {"closed": 2021}),
        ("stored", ["hold", "--year", 2021], {"hold": 1, "rows": 4000}),
        ("stored", ["purge", "--id", "2020-0-0000001"], {"erased": 1, "erased_from": {"rows": 1}}),
        ("pending", ["reject", 1], {"champion": None, "suspended": False}),
        ("promoted", ["suspend"], {"champion": 1, "suspended": True}),
        ("succeeded", ["rollback"], {"champion": 1, "suspended": False}),
    ],
    ids=["withdraw", "close-year", "hold", "purge", "reject", "suspend", "rollback"],
)
def test_a_signed_command(programme_at, stage, arguments, fields):
    given = json_of(programme_at(stage), *arguments, "--reason", WHY)
    assert {name: given[name] for name in fields} == fields


def test_resume(promoted):
    promoted.suspend(reason=WHY)
    given = json_of(promoted, "resume", "--reason", WHY)
    assert given["champion"] == 1
    assert given["suspended"] is False


def test_alerts(pending):
    assert [each["kind"] for each in json_of(pending, "alerts")["alerts"]] == ["review_needed"]


@pytest.mark.parametrize(
    ("name", "field", "file"), [("export", "pack", "a.zip"), ("report", "report", "a.html")]
)
def test_a_copy_of_the_record(pending, tmp_path, name, field, file):
    assert Path(json_of(pending, name, 1, "--out", tmp_path / file)[field]) == tmp_path / file
    assert (tmp_path / file).stat().st_size > 0


@pytest.mark.parametrize(
    "arguments", [["explore"], ["backtest", "--model", "screen", "--year", 2021]], ids=["explore", "backtest"]
)
def test_an_analysis(stored, arguments):
    assert Path(json_of(stored, *arguments)["report"]).is_file()


def test_doctor(promoted):
    assert json_of(promoted, "doctor")["ok"] is True


def test_audit(tmp_path):
    config = {
        "name": "vendor",
        "audit": {"outcome": "finding", "prediction": "predicted"},
        "classes": {"correct": {"values": [0]}, "error": {"values": [1], "effect": "adverse"}},
        "groups": {"sex": {"column": "sex", "reference": "a"}},
    }
    (tmp_path / "fairgate.yaml").write_text(yaml.safe_dump(config))
    cases = rows({"a": FAIR, "b": FAIR})
    cases["groups"].assign(finding=cases["actual"], predicted=cases["flagged"]).to_csv(tmp_path / "a.csv")
    given = command(tmp_path, "audit", tmp_path / "a.csv", "--json").json
    assert given["verdict"] == "pass"
    assert "false_positive_rate" in {check["test"] for check in given["checks"]}
    assert Path(given["report"]).is_file()
