"""The example configs on public data."""

import shutil

import pandas as pd
import pytest

from fairgate.audits.ingest import ingest_file
from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.monitoring.watch import monitor_file
from fairgate.ops.draft import draft_config, preset_files
from fairgate.promotion.decide import retrain
from fairgate.storage.workspace import Workspace
from tests.support import ROOT, real_data
from tests.workspaces import configure, decision, save, sign


def files(name):
    return [str(path) for path in sorted(real_data(name).iterdir())]


def example(root, name, **changes):
    root = root / name
    root.mkdir()
    shutil.copy(ROOT / "examples" / f"{name}.yaml", root / "fairgate.yaml")
    return configure(root, **changes) if changes else Workspace(root)


def ingest(workspace, sources):
    results = [ingest_file(workspace, source) for source in sources]
    assert {result.status for result in results} == {"accepted"}
    return sum(result.rows for result in results), sum(result.quarantined for result in results)


def test_census(tmp_path):
    workspace = example(tmp_path, "census")
    assert ingest(workspace, files("census")) == (299_285, 0)
    result = decision(workspace, retrain(workspace))
    assert (result.train_years, result.test_year, result.verdict) == ((1994,), 1995, "fail")
    assert result.classes["high_income"].auc >= 0.945
    assert ("false_positive_rate", "sex") in {(check.test, check.attribute) for check in result.failed_blocks}


def test_census_drift_names_the_migration_columns(tmp_path):
    workspace, people = example(tmp_path, "census"), pd.read_csv(files("census")[0])
    earlier, later = (save(workspace, people[people.year == year], f"{year}.csv") for year in (94, 95))
    alerts = monitor_file(workspace, later, reference=earlier).alerts
    assert {alert.subject for alert in alerts} == set(workspace.config.features.optional)


def test_seattle(tmp_path):
    workspace = example(tmp_path, "seattle")
    assert ingest(workspace, files("seattle")) == (49_831 - 53, 53)
    for year in (2019, 2020):
        result = decision(workspace, retrain(workspace, year=year))
        assert [trial.years for trial in result.trials] == [(year - 1,), (year - 3, year - 2, year - 1)]
        assert min(trial.trees for trial in result.trials) > 10
        assert min(each.auc for each in result.classes.values()) > 0.6


def test_seattle_alerts_on_2020(tmp_path):
    classes = {
        "arrest": None,
        "report": {
            "values": ["Arrest", "Offense Report", "Referred for Prosecution", "Citation / Infraction"]
        },
    }
    workspace = example(tmp_path, "seattle", classes=classes)
    ingest(workspace, files("seattle")[:4])
    sign(workspace, retrain(workspace, year=2018))
    topics = {alert.topic for alert in monitor_file(workspace, files("seattle")[5]).alerts}
    assert {("missing", "Initial Call Type"), ("recall", "field_contact")} <= topics


def test_snap_is_not_promoted_and_the_report_says_which_is_lacking(tmp_path):
    for name, content in preset_files("snap-qc").items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    workspace = Workspace(tmp_path)
    assert ingest(workspace, files("snap_qc")) == (3904, 0)
    result = decision(workspace, retrain(workspace))
    assert (result.train_years, result.test_year, result.promoted) == ((2007,), 2017, False)
    assert [each.errors for each in result.classes.values()] == [138, 34]
    assert b"Too few cases" in workspace.files.get(workspace.state().decision(1).report)
    # One remedy closes the gap, by finding underpayments hardly better than random picks.
    remedies = decision(workspace, retrain(workspace, mitigated=True)).mitigation.remedies
    fairest = min(remedies, key=lambda each: each.disparity)
    assert (fairest.disparity < 1.25, fairest.recall["underpayment"] < 0.06, fairest.chosen) == (
        True,
        True,
        False,
    )
    # Against a floor worth having, the same audits are enough to show that recall is weak.
    workspace = configure(workspace, classes={"overpayment": {"min_recall": 0.3}})
    assert any(
        finding.detail.startswith("Weak recall")
        for finding in decision(workspace, retrain(workspace)).findings
    )


@pytest.mark.parametrize(
    ("name", "data", "changes", "named"),
    [
        (
            "snap-qc",
            "snap_qc",
            {
                "data": {"amount": None, "tolerance": None},
                "features": {
                    "numeric": ["AMTERR", "RAWBEN", "FSBEN", "CERTMTH"],
                    "categorical": ["ELEMENT1", "STATE"],
                },
            },
            ["'AMTERR'", "'ELEMENT1'", "'RAWBEN' minus 'FSBEN'"],
        ),
        (
            "seattle",
            "seattle",
            {"features": {"categorical": ["Arrest Flag", "Final Call Type"]}},
            ["'Arrest Flag'"],
        ),
    ],
    ids=["snap", "seattle"],
)
def test_the_screen_catches_what_the_audit_wrote(tmp_path, name, data, changes, named):
    workspace = example(tmp_path, name, **changes)
    ingest(workspace, files(data))
    with pytest.raises(DataError) as refusal:
        retrain(workspace)
    found = [line for line in str(refusal.value).splitlines() if line.startswith("- ")]
    assert sorted(each for each in named for line in found if line.startswith(f"- {each}")) == sorted(named)
    assert len(found) == len(named)


@pytest.mark.parametrize(
    ("name", "roles", "left_out", "year"),
    [
        ("snap_qc", ("YRMONTH", "STATUS", 10), {"AMTERR", "ELEMENT1", "AMOUNT2", "FSBEN", "SEX2"}, 2017),
        ("seattle", ("Reported Date", "Stop Resolution", 1), {"Arrest Flag", "Subject Age Group"}, 2021),
        ("census", ("year", "income_gt_50k", 1), {"hispanic_origin", "instance_weight"}, 1995),
    ],
)
def test_a_drafted_config_runs(tmp_path, name, roles, left_out, year):
    (tmp_path / "fairgate.yaml").write_text(draft_config(name, files(name), Reading(), {}).text)
    workspace = configure(tmp_path, training={"iterations": 15, "earlier_years": 0})
    data = workspace.config.data
    assert (data.period, data.outcome, data.year_starts) == roles
    assert not left_out & set(workspace.config.features.names)
    ingest(workspace, files(name))
    assert decision(workspace, retrain(workspace)).test_year == year
