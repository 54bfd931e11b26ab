"""Metrics for Prometheus, which signs in with FAIRGATE_METRICS_TOKEN."""

import hmac
from collections import Counter
from collections.abc import Mapping

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from fairgate.alerts.store import Alerts
from fairgate.core.clock import today
from fairgate.site.visit import open_workspace
from fairgate.storage.runs import Runs
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

routes = APIRouter()


@routes.get("/metrics")
def metrics(request: Request) -> Response:
    workspace = open_workspace(request)
    token, given = workspace.settings.metrics_token, request.headers.get("authorization", "")
    if not token or not hmac.compare_digest(f"Bearer {token.get_secret_value()}".encode(), given.encode()):
        return Response(
            "Set FAIRGATE_METRICS_TOKEN, and send it as a bearer token.\n", 401, media_type="text/plain"
        )
    return Response(exposition(workspace), media_type=CONTENT_TYPE_LATEST)


def exposition(workspace: Workspace) -> bytes:
    registry, state, alerts = CollectorRegistry(), workspace.state(), Alerts(workspace.database)

    def gauge(name: str, meaning: str, values: Mapping[tuple[str, ...], float], *labels: str) -> None:
        family = Gauge(f"fairgate_{name}", meaning, ["programme", *labels], registry=registry)
        for own, value in values.items():
            family.labels(workspace.config.name, *own).set(value)

    gauge("champion_version", "The champion, or 0", {(): state.champion or 0})
    gauge("serving", "1 while the champion may score", {(): state.serving is not None})
    gauge("pending_reviews", "Candidates that await a signature", {(): len(state.pending)})
    gauge("undelivered_alerts", "Alerts that a destination has not taken", {(): alerts.undelivered()})
    completed = max((run.at.timestamp() for run in Runs(workspace.database).all()), default=0)
    gauge("run_timestamp_seconds", "When a scheduled flow last completed, or 0", {(): completed})
    unseen: Counter[tuple[str, ...]] = Counter(
        (each.kind, each.severity) for each in alerts.open() if not each.acknowledged_by
    )
    gauge("open_alerts", "Open alerts that nobody has acknowledged", unseen, "kind", "severity")
    if state.champion:
        gauge(
            "promotion_days_left",
            "Days until the champion must stop",
            {(): (state.ends(state.champion) - today()).days},
        )
    for window in [each for each in Windows(workspace.database).in_order() if each.version == state.champion][
        -1:
    ]:
        gauge("window_timestamp_seconds", "When the latest window was monitored", {(): window.at.timestamp()})
        gauge("drifted_features", "Features with an alarm in it", {(): window.drifted})
        for name, meaning, values, label in [
            ("flag_rate", "Share of its cases flagged", window.flag_rates, "class"),
            ("expected_recall", "Recall estimated from the probabilities", window.expected_recall, "class"),
            ("realised_recall", "Recall on its random audits", window.realised_recall, "class"),
            ("selection_ratio", "A group's flag rate over the reference group's", window.ratios, "subject"),
        ]:
            gauge(name, meaning, {(key,): value for key, value in values.items()}, label)
    return generate_latest(registry)
