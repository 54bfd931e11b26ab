"""Workspaces of simulated audits, as each format stored them. These files are never made again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from fairgate.alerts.store import Alerts
from fairgate.ops.status import status
from fairgate.record.export import report_copy
from fairgate.record.verify import verify
from fairgate.scoring.run import explain, score_file
from fairgate.storage import state
from fairgate.storage.accounts import Accounts
from fairgate.storage.workspace import Workspace


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).with_name("formats").glob("*.zip")), ids=lambda path: path.stem
)
def test_a_stored_workspace_opens_whole(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    workspace = Workspace(tmp_path)
    promoted_on = workspace.state().promotions[1]
    monkeypatch.setattr(state, "today", lambda: promoted_on)
    result = verify(workspace, replay_version=1)
    assert (result.problems, "stored rows and model" in result.notes[-1]) == ([], True)
    facts = status(workspace)
    assert (facts["champion"], [each["rows"] for each in facts["years"]], len(facts["holds"])) == (
        1,
        [2000, 2000],
        1,
    )
    assert Alerts(workspace.database).all()[0].kind == "review_needed"
    assert Accounts(workspace.database).authenticate("officer", "a long password").role == "reviewer"
    assert explain(workspace, "2023-1-0000003")[0]["version"] == 1
    assert b"Public copy" in report_copy(workspace, 1, ".html", public=True)
    score_file(workspace, str(tmp_path / "cases.csv"), str(tmp_path / "again.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again.csv"), pd.read_csv(tmp_path / "scores.csv"))
