"""The stages that every flow shares: hold the versions to the audits, and publish what has changed."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.events import emit_event

from fairgate.alerts.store import Alert
from fairgate.ops import publish as publishing
from fairgate.ops.evidence import evaluate_on_new_audits
from fairgate.ops.schedule import retraining_due
from fairgate.storage.workspace import Snapshot, Workspace
from fairgate.tasks.base import stage


@stage("retest")
def retest(workspace: Workspace) -> Snapshot:
    """Test the champion and the waiting versions on any new evidence. Returns the new state."""
    evaluate_on_new_audits(workspace)
    return workspace.snapshot()


@stage("call for retraining")
def call_for_retraining(snapshot: Snapshot) -> None:
    """Emit the event if retraining is due. It is repeated until then, so a lost one delays little."""
    if due := retraining_due(snapshot.workspace.snapshot()):
        _emit(snapshot.workspace, due.cause, {"year": due.year})


@stage("publish")
def publish(workspace: Workspace) -> None:
    """Send alerts, as Prefect's events too, and update MLflow."""

    def announce(alert: Alert) -> None:
        facts = alert.model_dump(include={"number", "kind", "subject", "severity", "change", "message"})
        _emit(workspace, f"alert.{alert.kind}", facts)

    publishing.publish(workspace, announce=announce)


@contextmanager
def published_afterwards(workspace: Workspace) -> Iterator[list[object]]:
    """Publish however the block ends, after the results that it adds to the list."""
    results: list[object] = []
    try:
        yield results
    finally:
        publish(workspace, wait_for=results)


def _emit(workspace: Workspace, event: str, payload: dict[str, object]) -> None:
    resource = {"prefect.resource.id": f"fairgate.{workspace.name}", "prefect.resource.name": workspace.name}
    emit_event(f"fairgate.{event}", resource, payload=payload)
