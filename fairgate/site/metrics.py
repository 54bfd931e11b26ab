"""Metrics for Prometheus, which authenticates with FAIRGATE_METRICS_TOKEN."""

import hmac
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from fairgate.api import Programme
from fairgate.core.clock import now, today
from fairgate.site.visit import open_programme

if TYPE_CHECKING:
    from fairgate.storage.casework_figures import Casework
    from fairgate.storage.windows import Window

routes = APIRouter()

_FLAG_FIGURES = {
    "sent": "The champion's flags that were sent",
    "worked": "Those with a finding, or with no response",
    "outstanding": "Those that are still open",
    "hit_rate": "Share of the worked flags that were right",
    "promised": "That share in the champion's report",
    "overpaid": "Money that they found overpaid",
    "owed": "Money that they found owed",
}
_TOTALS = {
    "not_worked": "The champion's flags that were closed without being worked",
    "no_response": "Those whose claimant did not respond",
    "appealed": "Those whose result was appealed",
    "overturned": "Those whose result was overturned",
}


@routes.get("/metrics")
def metrics(request: Request) -> Response:
    programme = open_programme(request)
    token = programme.operations.settings().metrics_token
    given = request.headers.get("authorization", "")
    if not token or not hmac.compare_digest(f"Bearer {token.get_secret_value()}".encode(), given.encode()):
        return Response(
            "Set FAIRGATE_METRICS_TOKEN, and send it as a bearer token.\n", 401, media_type="text/plain"
        )
    return Response(exposition(programme), media_type=CONTENT_TYPE_LATEST)


class _Gauges:
    """Gauges that all carry the programme's name."""

    def __init__(self, programme: str) -> None:
        self.programme = programme
        self.registry = CollectorRegistry()

    def family(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"fairgate_{name}", meaning, ["programme", *labels], registry=self.registry)

    def one(self, name: str, meaning: str, value: float) -> None:
        self.family(name, meaning).labels(self.programme).set(value)

    def each(self, name: str, meaning: str, label: str, values: Mapping[str, float]) -> None:
        family = self.family(name, meaning, label)
        for key, value in values.items():
            family.labels(self.programme, key).set(value)


def exposition(programme: Programme) -> bytes:
    """Return every metric in Prometheus's text format."""
    gauges = _Gauges(programme.record.config().name)
    service = programme.service()
    gauges.one("champion_version", "The champion, or 0", service.champion or 0)
    gauges.one("serving", "1 while the champion may score", service.serving)
    gauges.one("pending_reviews", "Candidates that await a signature", len(service.pending))
    if service.ends:
        gauges.one("promotion_days_left", "Days until the champion must stop", (service.ends - today()).days)
    waits = [now() - each.written for each in service.versions if each.version in service.pending]
    longest = max(waits, default=timedelta(0)).total_seconds()
    gauges.one("review_waiting_seconds", "The longest wait for a signature, or 0", longest)
    _add_last_runs(gauges, programme)
    _add_alerts(gauges, programme)
    if window := programme.record.latest_window(service.champion):
        _add_window(gauges, window)
    for casework in programme.record.casework():
        if casework.version == service.champion:
            _add_casework(gauges, casework)
    return generate_latest(gauges.registry)


def _add_last_runs(gauges: _Gauges, programme: Programme) -> None:
    runs = programme.operations.last_scheduled_runs()
    completed = {flow: at.timestamp() if at else 0 for flow, at in runs.items()}
    gauges.each("flow_timestamp_seconds", "When the deployed flow last completed, or 0", "flow", completed)
    gauges.one("run_timestamp_seconds", "When any of them last completed, or 0", max(completed.values()))
    if since := programme.operations.unmonitored_since():
        meaning = "Time since a champion was monitored, or else since the first promotion"
        gauges.one("unmonitored_seconds", meaning, (now() - since).total_seconds())


def _add_alerts(gauges: _Gauges, programme: Programme) -> None:
    unseen = Counter(
        (each.kind, each.severity) for each in programme.alerts.open() if not each.acknowledged_by
    )
    family = gauges.family("open_alerts", "Open alerts that nobody has acknowledged", "kind", "severity")
    for (kind, severity), count in unseen.items():
        family.labels(gauges.programme, kind, severity).set(count)
    gauges.one(
        "undelivered_alerts", "Alerts that a destination has not taken", programme.alerts.undelivered()
    )


def _add_window(gauges: _Gauges, window: "Window") -> None:
    gauges.one("window_timestamp_seconds", "When the latest window was monitored", window.at.timestamp())
    gauges.one("drifted_features", "Features with an alarm in it", window.drifted)
    gauges.each("flag_rate", "Share of its cases flagged", "class", window.flag_rates)
    gauges.each("expected_recall", "Recall estimated from the probabilities", "class", window.expected_recall)
    gauges.each("realised_recall", "Recall on its random audits", "class", window.realised_recall)
    gauges.each("selection_ratio", "A group's flag rate over the reference group's", "subject", window.ratios)


def _add_casework(gauges: _Gauges, casework: "Casework") -> None:
    gauges.one("findings_timestamp_seconds", "When findings last came in", casework.at.timestamp())
    gauges.one("findings_are_evidence", "1 if they count as evidence", casework.basis is not None)
    for figure, meaning in _FLAG_FIGURES.items():
        overall = gauges.family(f"findings_{figure}", meaning, "class")
        by_group = gauges.family(f"findings_group_{figure}", meaning, "class", "attribute", "group")
        for each in casework.totals:
            if (value := getattr(each, figure)) is not None:
                overall.labels(gauges.programme, each.flag).set(value)
        for each in casework.groups:
            if (value := getattr(each, figure)) is not None:
                by_group.labels(gauges.programme, each.flag, each.attribute, each.group).set(value)
    for figure, meaning in _TOTALS.items():
        totals = {each.flag: getattr(each, figure) for each in casework.totals}
        gauges.each(f"findings_{figure}", meaning, "class", totals)
    labels = ("class", "attribute", "group", "stage", "test")
    ratios = gauges.family("findings_stage_ratio", "A group's rate at a step, over its reference's", *labels)
    waits = gauges.family("findings_days_to_result", "Median days from a list to its result", *labels[:3])
    for steps in casework.steps:
        for check in steps.checks:
            if check.value is not None:
                subject = (steps.flag, check.attribute, check.group, check.stage, check.test)
                ratios.labels(gauges.programme, *subject).set(check.value)
        for wait in steps.days:
            waits.labels(gauges.programme, steps.flag, wait.attribute, wait.group).set(wait.median)
