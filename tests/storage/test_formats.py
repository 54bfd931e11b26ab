"""Workspaces of simulated audits, as each format stored them. These files are never made again.

They lack MLflow's, Prefect's and Evidently's own files, which the ledger does not name.
`0002-in-service.zip` has months of use, and under `expected/` what commit ad3b2e8, which wrote it, answered.
`0003.zip` has two offices, returning households, every kind of ledger entry and every kind of model, and
under `expected/` what commit 917e4dd answered.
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
CHAMPIONS = {"0001": 1, "0002": 1, "0002-in-service": 1, "0003": 2}
YEARS = {"0001": 2, "0002": 2, "0002-in-service": 4, "0003": 3}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def programme(request, tmp_path_factory):
    """On the day of its last entry, so that its champion's time never runs out."""
    root = tmp_path_factory.mktemp("formats") / request.param.stem
    shutil.unpack_archive(request.param, root)
    programme = fairgate.open(root)
    with time_machine.travel(programme.record.entries()[-1].at):
        yield programme


def test_its_decision_replays_from_the_rows(programme):
    result = programme.verify(replay=1)
    assert result.problems == []
    assert any("stored rows and model" in note for note in result.notes)


def test_its_champion_serves(programme):
    assert programme.status().champion == CHAMPIONS[programme.root.name]
    assert programme.status().serving


def test_its_audits_are_there(programme):
    assert [year.rows for year in programme.status().years] == [2000] * YEARS[programme.root.name]


def test_its_hold_is_in_force(programme):
    assert len(programme.status().holds) == 1


def test_its_alerts_are_there(programme):
    assert programme.alerts.all()[0].kind == "review_needed"


def test_its_account_signs_in(programme):
    assert programme.accounts.authenticate("officer", "a long password").role == "reviewer"


def test_its_scores_are_explained(programme):
    assert programme.explain("2023-1-0000003")[0].version == CHAMPIONS[programme.root.name]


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


@pytest.fixture
def format_3(tmp_path):
    """The programme, and what its release answered."""
    shutil.unpack_archive(FORMATS / "0003.zip", tmp_path)
    programme = fairgate.open(tmp_path)
    with time_machine.travel(programme.record.entries()[-1].at):
        yield programme, json.loads((tmp_path / "expected" / "answers.json").read_text())


def test_format_3_keeps_its_whole_history(format_3):
    programme, expected = format_3
    assert [entry.event.kind for entry in programme.record.entries()] == expected["ledger_kinds"]
    assert [programme.decision(version).standing for version in range(1, 6)] == expected["standings"]
    alerts = [[each.number, each.kind, each.subject, each.change] for each in programme.alerts.all()]
    assert alerts == expected["alerts"]
    assert [window.key for window in programme.record.windows()] == expected["windows"]
    assert [each.worked for each in programme.record.casework()[0].totals] == expected["worked"]


def test_format_3_keeps_the_state_of_each_flag(format_3):
    programme, expected = format_3
    # One person for each history of states, since a look-up reads the store afresh.
    by_history = {frozenset(row[2] for row in rows): person for person, rows in expected["flags"].items()}
    assert len(by_history) > 10
    for person in by_history.values():
        found = [[each.case, each.flag, each.state, each.list] for each in programme.explain(person=person)]
        assert found == expected["flags"][person]


@pytest.mark.parametrize("version", [2, 3, 4, 5], ids=["trees", "score column", "rules", "estimator"])
def test_format_3_replays_and_scores_with_each_kind_of_model(format_3, version, prefect_server):
    programme, expected = format_3
    assert programme.verify(replay=version).problems == []
    trial = programme.trial(programme.root / "next_month.csv", version=version)
    assert trial.flagged == expected["trials"][str(version)]


def test_format_3_keeps_its_rests_and_erasures_for_the_next_list(format_3, prefect_server):
    root = format_3[0].root
    format_3[0].score(root / "next_month.csv", worklist=root / "list.csv")
    columns = ["flag", "rank", "case_id", "state", "probability"]
    written, expected = pd.read_csv(root / "list.csv"), pd.read_csv(root / "expected" / "next_list.csv")
    pd.testing.assert_frame_equal(written[columns], expected[columns])


def test_its_champion_gives_the_same_scores(programme, prefect_server):
    root = programme.root
    programme.score(root / "cases.csv", out=root / "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv(root / "again.csv"), pd.read_csv(root / "scores.csv"))


@pytest.mark.slow
def test_its_pages_open_on_the_site(programme):
    site = client_for(programme, "viewer")
    paths = ["/", "/alerts", "/trends", "/history", "/decisions/1", "/decisions/1/report"]
    paths += [f"/windows/{window.key}/report" for window in programme.record.windows()]
    assert [path for path in paths if site.get(path).status_code != 200] == []
