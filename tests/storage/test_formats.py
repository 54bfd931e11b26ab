"""Workspaces of simulated audits, as each format stored them. These files are never made again.

They lack MLflow's, Prefect's and Evidently's own files, which the ledger does not name.
`0002-in-service.zip` has months of use, and under `expected/` what commit ad3b2e8, which wrote it, answered.
"""

import json
import shutil

import pandas as pd
import pytest
import time_machine

import fairgate
from tests.site.support import client_for
from tests.support import ROOT

FORMATS = ROOT / "tests" / "formats"
ARCHIVES = sorted(FORMATS.glob("*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def programme(request, tmp_path_factory):
    """On the day of its last entry, so that its champion's time never runs out."""
    root = tmp_path_factory.mktemp(request.param.stem)
    shutil.unpack_archive(request.param, root)
    programme = fairgate.open(root)
    with time_machine.travel(programme.record.entries()[-1].at):
        yield programme


def test_its_decision_replays_from_the_rows(programme):
    result = programme.verify(replay=1)
    assert result.problems == []
    assert any("stored rows and model" in note for note in result.notes)


def test_its_champion_serves(programme):
    assert programme.status().champion == 1
    assert programme.status().serving


def test_its_audits_are_there(programme):
    years = 4 if programme.root.name.startswith("0002-in-service") else 2
    assert [year.rows for year in programme.status().years] == [2000] * years


def test_its_hold_is_in_force(programme):
    assert len(programme.status().holds) == 1


def test_its_alerts_are_there(programme):
    assert programme.alerts.all()[0].kind == "review_needed"


def test_its_account_signs_in(programme):
    assert programme.accounts.authenticate("officer", "a long password").role == "reviewer"


def test_its_scores_are_explained(programme):
    assert programme.explain("2023-1-0000003")[0].version == 1


def test_its_report_has_a_public_copy(programme):
    assert b"Public copy" in programme.record.report(1, public=True)


@pytest.mark.slow
def test_format_2_keeps_its_findings_and_its_erasures(tmp_path):
    shutil.unpack_archive(FORMATS / "0002.zip", tmp_path)
    programme = fairgate.open(tmp_path)
    assert [each.worked for each in programme.record.casework()[0].totals] == [20, 17]
    audits = fairgate.simulate_audits(2024, 300)
    audits.loc[0, "case_id"] = "2023-2-0000005"
    assert programme.validate(audits)[0].erased == 1


def test_a_workspace_in_service_keeps_its_whole_history(tmp_path):
    shutil.unpack_archive(FORMATS / "0002-in-service.zip", tmp_path)
    programme = fairgate.open(tmp_path)
    events = [entry.event for entry in programme.record.entries()]
    stored = json.loads((tmp_path / "expected" / "ledger_kinds.json").read_text())
    converted = dict.fromkeys(["look", "regate", "retest", "block_failure"], "reassessment")
    assert [event.kind for event in events] == [converted.get(kind, kind) for kind in stored]
    assert {"scores", "findings", "sample", "look", "hold", "purge"} <= set(stored)
    assert {"regate", "block_failure", "suspension", "resumption"} <= set(stored)
    retests = [event for event, kind in zip(events, stored, strict=True) if kind == "retest"]
    assert {event.failed for event in retests if event.years} == {False, True}
    assert len(programme.record.windows()) == 2
    assert programme.verify().problems == []
    assert programme.verify(replay=2).problems == []


def test_its_champion_gives_the_same_scores(programme):
    root = programme.root
    programme.score(root / "cases.csv", out=root / "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv(root / "again.csv"), pd.read_csv(root / "scores.csv"))


@pytest.mark.slow
def test_its_pages_open_on_the_site(programme):
    site = client_for(programme, "viewer")
    paths = ["/", "/alerts", "/trends", "/history", "/decisions/1", "/decisions/1/report"]
    paths += [f"/windows/{window.key}/report" for window in programme.record.windows()]
    assert [path for path in paths if site.get(path).status_code != 200] == []
