import hashlib
import shutil
import sqlite3
import zipfile
from contextlib import closing

import mlflow.pyfunc
import pandas as pd
import pytest

from fairgate.core.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.decide import retrain
from fairgate.promotion.retest import withdraw
from fairgate.promotion.service import resume, suspend
from fairgate.record.export import evidence_pack, verify_pack
from fairgate.record.verify import verify
from fairgate.registry.client import mlflow_client
from fairgate.registry.sync import read_registry, sync_registry
from fairgate.storage.workspace import Workspace
from tests.workspaces import ME, add, add_years, copy_of, decision

NAME = "ui-audits-demo"


@pytest.fixture(scope="module")
def original(templates, tmp_path_factory):
    workspace = add_years(copy_of(templates["promoted"], tmp_path_factory.mktemp("registered") / "w"), 2023)
    retrain(workspace)
    sync_registry(workspace)
    return workspace


@pytest.fixture
def workspace(original, tmp_path):
    return copy_of(original, tmp_path / "copy")


def edit(workspace, script):
    with closing(sqlite3.connect(workspace.store / "records.db")) as connection:
        connection.create_function("sha", 1, lambda text: hashlib.sha256(text.encode()).hexdigest())
        connection.executescript(script)


def champion_from_mlflow(workspace):
    with mlflow_client(workspace) as client:
        return client.get_model_version_by_alias(NAME, "champion").source


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_mlflow_holds_the_run_and_gives_the_flags_that_were_gated(workspace):
    gated = decision(workspace, 2)
    with mlflow_client(workspace) as client:
        run = client.get_run(client.get_model_version_by_alias(NAME, "champion").run_id)
        assert {"report.html", "decision.json", "model"} <= {
            each.path for each in client.list_artifacts(run.info.run_id)
        }
    assert run.data.metrics["recall.overpayment"] == gated.classes["overpayment"].recall
    assert run.data.params["data_hash"] == gated.provenance.data_hash
    audits = simulate_audits(2023, 4000)
    scores = mlflow.pyfunc.load_model(champion_from_mlflow(workspace)).predict(audits)
    actual = audits.finding.str.lower().replace(["no error", "wrong issue"], "correct")
    assert pd.crosstab(actual, scores.flag.fillna("correct")).to_dict("index") == gated.confusion
    assert set(scores.flag) == {None, "overpayment", "underpayment"}
    assert scores.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE ledger SET body = replace(body, 'Read and', 'Not') WHERE number = 6", "entry 6 was edited"),
        (
            "UPDATE ledger SET body = body || ' ', hash = sha(body || ' ') WHERE number = 6",
            "entry 7 does not follow",
        ),
        ("UPDATE ledger SET body = body || ' ', hash = sha(body || ' ') WHERE number = 8", "rewritten"),
        ("DELETE FROM ledger WHERE number = 2", "entry 2 was removed"),
        (
            "UPDATE ledger SET number = -number WHERE number < 3; "
            "UPDATE ledger SET number = 3 + number WHERE number < 0",
            "was moved",
        ),
        ("DELETE FROM ledger WHERE number > 6", "cut off"),
    ],
)
def test_a_changed_ledger_is_found(workspace, script, message):
    edit(workspace, script)
    assert message in verify(workspace).problems[0]


def test_a_cut_off_tail_is_found_by_mlflow_or_a_report_when_its_marks_are_gone_too(workspace):
    head = verify(workspace).head
    edit(workspace, "DELETE FROM ledger WHERE number > 6")
    shutil.rmtree(workspace.store / "heads")
    assert [problem.partition(" but ")[2][:9] for problem in verify(workspace, head=head).problems] == [
        "your copy",
        "MLflow sa",
    ]
    assert verify(workspace, repair=True).problems


@pytest.mark.parametrize("folder", ["reports", "models", "rows", "evidence", "policies"])
def test_an_altered_file_is_found(workspace, folder):
    path = sorted((workspace.store / folder).iterdir())[-1]
    path.write_bytes(path.read_bytes() + b" ")
    assert verify(workspace).problems == [
        f"{path} was altered after it was stored. Restore it from a backup."
    ]


def test_an_alias_moved_by_hand_is_found_and_repaired(workspace):
    with mlflow_client(workspace) as client:
        client.set_registered_model_alias(NAME, "champion", "1")
    assert "moved by hand" in verify(workspace).problems[0]
    assert not verify(workspace, repair=True).problems
    assert read_registry(workspace).aliased == "2"


def test_the_alias_follows_a_suspension_after_a_crash(workspace):
    suspend(workspace, reason="A complaint.", actor=ME)
    behind = verify(workspace)
    assert (behind.problems, "behind" in behind.notes[0]) == ([], True)
    sync_registry(workspace)
    assert read_registry(workspace).aliased is None
    resume(workspace, reason="Settled.", actor=ME)
    sync_registry(workspace)
    assert read_registry(workspace).aliased == "2"


def test_a_copy_never_touches_the_original_and_a_move_works(original, workspace):
    before = snapshot(original.root)
    retrain(add_years(workspace, 2024))
    sync_registry(workspace)
    assert snapshot(original.root) == before
    moved = Workspace(workspace.root.rename(workspace.root.with_name("moved 100% é")))
    assert not verify(moved, replay_version=3).problems
    assert champion_from_mlflow(moved).startswith(moved.root.as_uri())
    assert len(mlflow.pyfunc.load_model(champion_from_mlflow(moved)).predict(simulate_audits(2025, 3))) == 3


def test_replay_uses_the_rows_of_the_time(workspace):
    add(workspace, simulate_audits(2023, 4000)[:900].assign(finding="No error"), replace=True)
    withdraw(workspace, 4, reason="Sent in error.", actor=ME)
    assert "give the same checks and verdict: pass" in verify(workspace, replay_version=2).notes[-1]


def test_an_evidence_pack_recomputes_without_rows(workspace, tmp_path):
    path, forged = tmp_path / "pack.zip", tmp_path / "forged.zip"
    path.write_bytes(evidence_pack(workspace, 2))
    assert verify_pack(path).notes == ["The count tables of version 2 give the same verdict: pass."]
    with zipfile.ZipFile(path) as pack, zipfile.ZipFile(forged, "w") as copy:
        for name in pack.namelist():
            assert b"2023-0-000" not in pack.read(name)
            copy.writestr(name, pack.read(name) + b" " * (name == "evidence.json"))
    assert verify_pack(forged).problems == ["evidence.json is not the file that the ledger names."]


def test_a_head_that_was_copied_short_is_not_taken_for_tampering(stored):
    head = verify(stored).head
    assert "unchanged up to entry 3" in verify(stored, head=f" {head.upper()}").notes[0]
    with pytest.raises(UsageError, match="all 64 characters"):
        verify(stored, head=head[:12])
