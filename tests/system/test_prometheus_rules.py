"""The shipped alert rules on made-up series, by Prometheus's own `promtool test rules`."""

import os
import shutil
import subprocess

import pytest
import yaml

from tests.support import ROOT
from tests.system.services import PATH

RULES = ROOT / "deploy/prometheus-rules.yaml"
DAY = 86400


@pytest.fixture
def check(tmp_path):
    """Takes series with a value for each minute, and the number of alerts that fire at some moments."""
    promtool = shutil.which("promtool", path=PATH)
    if not promtool:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool is not installed")

    def check(alert, series, firing, **labels):
        wanted = ",".join(f'{name}="{value}"' for name, value in ({"alertname": alert} | labels).items())
        count = f'count(ALERTS{{alertstate="firing",{wanted}}}) or vector(0)'
        case = {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {"expr": count, "eval_time": moment, "exp_samples": [{"labels": "{}", "value": number}]}
                for moment, number in firing.items()
            ],
        }
        (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]}))
        done = subprocess.run(
            [promtool, "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return check


def completions(every, until=300):
    """When a flow last completed, minute by minute, if it does so every so many minutes and then stops."""
    return " ".join(str(60 * (min(minute, until) // every * every)) for minute in range(301))


def flows(**changes):
    """Five hours of the deployed flows, on their usual schedules unless changed. Retraining has none."""
    usual = {
        "due-retrain": "0+0x300",
        "inbox-ingest": completions(5),
        "inbox-score": completions(10),
        "inbox-monitor": completions(60),
        "inbox-findings": completions(60),
    }
    changed = usual | {f"inbox-{name}": values for name, values in changes.items()}
    series = {f'fairgate_flow_timestamp_seconds{{flow="fairgate-{name}"}}': changed[name] for name in changed}
    return series | {"fairgate_run_timestamp_seconds": completions(5)}


def test_flows_that_keep_their_schedules_raise_nothing(check):
    check("FairgateWorkerSilent", flows(), {f"{minute}m": 0 for minute in range(0, 300, 7)})


@pytest.mark.parametrize(
    ("flow", "every", "quiet_at", "firing_at"),
    [("ingest", 5, 145, 155), ("score", 10, 145, 155), ("monitor", 60, 205, 215), ("findings", 60, 205, 215)],
)
def test_one_silent_flow_is_named_while_the_others_run(check, flow, every, quiet_at, firing_at):
    series = flows(**{flow: completions(every, until=60)})
    check(
        "FairgateWorkerSilent", series, {f"{quiet_at}m": 0, f"{firing_at}m": 1}, flow=f"fairgate-inbox-{flow}"
    )
    check("FairgateWorkerSilent", series, {"300m": 1})


def test_an_hourly_flow_that_has_never_run_gets_time_for_its_first_run(check):
    long_ago = f"-{365 * DAY}+0x300"  # The test's clock starts at 0, which is what "never" is in earnest.
    check("FairgateWorkerSilent", flows(monitor=long_ago), {"75m": 0, "95m": 1})


def test_monitoring_is_missed_before_its_first_window(check):
    series = {"fairgate_unmonitored_seconds": f"{45 * DAY - 600}+60x30"}
    check("FairgateMonitoringSilent", series, {"5m": 0, "15m": 1})


def test_a_waiting_review_outlasts_a_failed_scrape_and_ends_with_the_signature(check):
    series = {"fairgate_review_waiting_seconds": f"{7 * DAY - 300}+60x9 stale {7 * DAY + 360}+60x4 0+0x5"}
    check("FairgateReviewWaiting", series, {"4m": 0, "7m": 1, "10m": 1, "11m": 1, "16m": 0})


@pytest.mark.parametrize(
    ("alert", "series", "value", "minutes"),
    [
        ("FairgateCriticalAlert", 'fairgate_open_alerts{severity="critical"}', 1, 60),
        ("FairgateAlertsUndelivered", "fairgate_undelivered_alerts", 1, 30),
        ("FairgateWorkerSilent", 'fairgate_flow_timestamp_seconds{flow="fairgate-inbox-score"}', -DAY, 30),
        ("FairgateWorkerSilent", 'fairgate_flow_timestamp_seconds{flow="fairgate-inbox-monitor"}', -DAY, 90),
    ],
)
def test_a_failed_scrape_restarts_no_other_wait(check, alert, series, value, minutes):
    check(alert, {series: f"{value}+0x19 stale {value}+0x90"}, {f"{minutes - 1}m": 0, f"{minutes + 1}m": 1})


def test_the_site_being_down_is_told_after_ten_minutes(check):
    check("FairgateUnreachable", {'up{job="fairgate"}': "1 0 1 0+0x20"}, {"9m": 0, "14m": 1})


def test_a_stopped_champion_is_told_and_the_lack_of_a_first_one_is_not(check):
    series = {"fairgate_serving": "0 1 0", "fairgate_champion_version": "0 1 1"}
    check("FairgateNotServing", series, {"0m": 0, "1m": 0, "2m": 1})


def test_the_end_of_a_promotion_is_told_a_month_ahead(check):
    check("FairgatePromotionEnding", {"fairgate_promotion_days_left": "30 29"}, {"0m": 0, "1m": 1})
