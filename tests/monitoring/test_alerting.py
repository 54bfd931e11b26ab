from datetime import date

import pandas as pd
import pytest

from fairgate.alerts.raising import raise_alerts
from fairgate.alerts.store import AlertStore, Sighting
from fairgate.core.clock import now
from fairgate.monitoring.alerting import alert_on
from fairgate.monitoring.period import sighting_of
from fairgate.monitoring.results import Measured, Measurement
from fairgate.storage.windows import Window, Windows
from tests.workspaces import configure, workspace_of

FAULT = Measurement(kind="missing", subject="wage", value=1, sentence="Blank.", state="alarm", critical=True)
CLEAN = FAULT.model_copy(update={"state": "within_limits"})
UNCLEAR = FAULT.model_copy(update={"state": "unclear"})
UNDATED = Sighting(version=1)


def month(number, version=1, last=28):
    return Sighting(version=version, first_day=date(2024, number, 1), last_day=date(2024, number, last))


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(configure(tmp_path / "programme"))


def see(workspace, measurement, seen, against=None):
    news = alert_on(workspace, Measured([measurement]), seen, source="a file", against=against)
    return [alert.change for alert in news]


@pytest.mark.parametrize(
    ("faulty", "clean", "news"),
    [
        pytest.param([month(6)], month(7), ["cleared"], id="a later month"),
        pytest.param([month(6)], month(6), ["cleared"], id="a mended file"),
        pytest.param([month(6)], month(6, last=27), ["cleared"], id="a mended file without its last day"),
        pytest.param([month(6)], month(6, last=7), [], id="the month's first week"),
        pytest.param([month(6)], month(1), [], id="a back-filled month"),
        pytest.param([month(3), month(6)], month(4), [], id="a month before it was last seen"),
        pytest.param([month(6), month(1)], month(2), [], id="after a faulty back-fill"),
        pytest.param([month(6)], UNDATED, [], id="an undated file"),
        pytest.param([month(6), UNDATED], month(2), [], id="after a faulty undated file"),
        pytest.param([UNDATED], UNDATED, ["cleared"], id="both undated"),
        pytest.param([UNDATED], month(1), ["cleared"], id="an undated fault"),
        pytest.param([month(6)], month(7, version=2), ["cleared"], id="a new champion"),
        pytest.param([month(6)], month(1, version=2), [], id="a new champion on an earlier month"),
    ],
)
def test_only_evidence_that_is_as_recent_clears(workspace, faulty, clean, news):
    for seen in faulty:
        see(workspace, FAULT, seen)
    assert see(workspace, CLEAN, clean) == news


@pytest.mark.parametrize("version", [1, 2])
def test_unclear_evidence_clears_nothing(workspace, version):
    see(workspace, FAULT, month(6))
    assert see(workspace, UNCLEAR, month(7, version)) == []


def test_a_back_filled_fault_alerts_though_later_months_were_clean(workspace):
    see(workspace, CLEAN, month(6))
    assert see(workspace, FAULT, month(1)) == ["raised"]


def test_an_old_champions_alert_does_not_mask_the_new_ones(workspace):
    see(workspace, FAULT, month(6))
    assert see(workspace, FAULT, month(7, version=2)) == ["raised"]
    (alert,) = AlertStore(workspace.database).open()
    assert alert.seen.version == 2


def test_an_alert_on_a_feature_that_the_new_champion_lacks_is_cleared(workspace):
    see(workspace, FAULT, month(6))
    assert see(workspace, CLEAN.model_copy(update={"subject": "hours"}), month(7, version=2)) == ["cleared"]


def test_another_reference_file_clears_nothing(workspace):
    see(workspace, FAULT, month(6, None), against="one file")
    assert see(workspace, CLEAN, month(7, None), against="another") == []


def test_the_champions_run_leaves_a_reference_files_alert(workspace):
    see(workspace, FAULT, month(6, None), against="one file")
    assert see(workspace, CLEAN, month(7)) == []


def test_a_warning_of_fewer_blanks_replaces_a_critical_alert_of_more(workspace):
    see(workspace, FAULT, month(6))
    see(workspace, FAULT.model_copy(update={"critical": False, "fewer_blanks": True}), month(7))
    assert [alert.severity for alert in AlertStore(workspace.database).open()] == ["warning"]


@pytest.mark.parametrize(("version", "against"), [(1, None), (None, "a file")])
def test_an_alert_stored_without_its_period_takes_its_windows(workspace, version, against):
    report = workspace.files.put("reports", b"June", ".html")
    pages = {"report": report, "evidently": report}
    window = Window(
        key="k", label="june.csv", at=now(), cases=9, drifted=1, **dict(month(6, version)), **pages
    )
    with Windows(workspace.database).write() as windows:
        windows.put(window.key, window)
    raise_alerts(workspace, [FAULT.problem], report=report)
    assert see(workspace, CLEAN, month(1, version), against) == []
    assert see(workspace, CLEAN, month(7, version), against) == ["cleared"]


def test_a_mistyped_date_does_not_make_a_file_newer():
    days = pd.Series(pd.to_datetime(["2024-01-15"] * 199 + ["2042-01-15"]))
    assert sighting_of(1, days, days.dt.year, 1).last_day == date(2024, 1, 15)
