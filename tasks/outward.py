"""Tasks that tell other systems what has happened: MLflow, Prefect's events and the alert channels."""

from prefect.events import emit_event

from fairgate.alerts.delivery import deliver_alerts
from fairgate.alerts.store import Alerts
from fairgate.ops.due import retraining_due
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import step


def _emit(workspace: Workspace, event: str, payload: dict[str, object]) -> None:
    name = workspace.config.name
    resource = {"prefect.resource.id": f"fairgate.{name}", "prefect.resource.name": name}
    emit_event(f"fairgate.{event}", resource, payload=payload)


@step("register in MLflow", retries=2)
def register(workspace: str) -> None:
    opened = Workspace(workspace)
    if opened.state().decisions:
        from fairgate.registry.sync import sync_registry

        sync_registry(opened)


@step("send alerts", retries=2)
def send_alerts(workspace: str) -> None:
    opened = Workspace(workspace)
    alerts = Alerts(opened.database)
    for alert in (each for each in alerts.all() if not each.announced):
        facts = alert.model_dump(include={"number", "kind", "subject", "severity", "change", "message"})
        _emit(opened, f"alert.{alert.kind}", facts)
        alerts.update(alert.number, announced=True)
    deliver_alerts(opened)


@step("call for retraining", retries=2)
def call_for_retraining(workspace: str) -> None:
    """Repeated on each look until a decision is made, so a lost event delays nothing for long."""
    opened = Workspace(workspace)
    if due := retraining_due(opened):
        _emit(opened, due.cause, {"year": due.year})
