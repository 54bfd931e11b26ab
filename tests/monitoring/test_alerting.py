from dataclasses import replace
from datetime import date

import pytest

from fairgate.alerts.conditions import close_alert
from fairgate.alerts.raising import raise_alerts
from fairgate.alerts.store import AlertStore, Sighting
from fairgate.core.clock import now
from fairgate.monitoring.alerting import alert_on
from fairgate.monitoring.results import Measurement, Results
from fairgate.scoring.scope import Span
from fairgate.storage.events import Actor
from fairgate.storage.windows import Window, Windows
from tests.workspaces import configure, workspace_of

FAULT = Measurement(kind="missing", subject="wage", value=1, sentence="Blank.", state="alarm", critical=True)
CLEAN = replace(FAULT, state="within_limits")
UNCLEAR = replace(FAULT, state="unclear")
UNDATED = Sighting(version=1)


def month(number, version=1, last=28, **places):
    days = {"first_day": date(2024, number, 1), "last_day": date(2024, number, last)}
    return Sighting(version=version, places=places or {"": 1000}, **days)


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(configure(tmp_path / "programme"))


def see(workspace, measurement, seen, against=None, place=""):
    news = alert_on(workspace, [(place, Results([measurement]), seen)], source="a file", against=against)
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
        pytest.param([month(6, north=10_000)], month(7, north=300), [], id="far fewer cases"),
        pytest.param([month(6, north=10_000)], month(7, north=6000), ["cleared"], id="over half as many"),
        pytest.param([month(6, north=500, south=500)], month(7, south=2000), [], id="one of its two places"),
        pytest.param([month(6)], month(7, north=500, south=500), ["cleared"], id="its places, now named"),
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
    assert see(workspace, replace(CLEAN, subject="hours"), month(7, version=2)) == ["cleared"]


def test_another_reference_file_clears_nothing(workspace):
    see(workspace, FAULT, month(6, None), against="one file")
    assert see(workspace, CLEAN, month(7, None), against="another") == []


def test_the_champions_run_leaves_a_reference_files_alert(workspace):
    see(workspace, FAULT, month(6, None), against="one file")
    assert see(workspace, CLEAN, month(7)) == []


def test_a_warning_of_fewer_blanks_replaces_a_critical_alert_of_more(workspace):
    see(workspace, FAULT, month(6))
    see(workspace, replace(FAULT, critical=False, fewer_blanks=True), month(7))
    assert [alert.severity for alert in AlertStore(workspace.database).open()] == ["warning"]


def test_each_place_has_its_own_alert_which_only_it_clears(workspace):
    assert see(workspace, FAULT, month(6, north=500), place="north") == ["raised"]
    assert see(workspace, FAULT, month(6, south=500), place="south") == ["raised"]
    assert see(workspace, CLEAN, month(7, south=500), place="south") == ["cleared"]
    (alert,) = AlertStore(workspace.database).open()
    assert alert.place == "north"
    close_alert(workspace, alert.number, reason="Mended.", actor=Actor.system_user())
    assert AlertStore(workspace.database).open() == []


def test_a_small_groups_alert_clears_once_a_gap_of_its_size_is_ruled_out(workspace):
    see(workspace, replace(FAULT, size=2), month(6))
    assert see(workspace, replace(UNCLEAR, at_most=2.5), month(7)) == []
    assert see(workspace, replace(UNCLEAR, at_most=1.5), month(8)) == ["cleared"]


@pytest.mark.parametrize(("version", "against"), [(1, None), (None, "a file")])
def test_an_alert_stored_without_its_period_takes_its_windows(workspace, version, against):
    report = workspace.files.put("reports", b"June", ".html")
    pages = {"report": report, "evidently": report}
    window = Window(
        key="k", label="june.csv", at=now(), cases=9, drifted=1, **dict(month(6, version)), **pages
    )
    with Windows(workspace.database).write() as windows:
        windows.put(window.key, window)
    raise_alerts(workspace, [FAULT.problem("", UNDATED).model_copy(update={"seen": None})], report=report)
    assert see(workspace, CLEAN, month(1, version), against) == []
    assert see(workspace, CLEAN, month(7, version), against) == ["cleared"]


def test_a_mistyped_date_does_not_make_a_file_newer():
    assert Span.of_days({date(2024, 1, 15): 199, date(2042, 1, 15): 1}).last_day == date(2024, 1, 15)
