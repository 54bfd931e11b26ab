"""The tasks that most flows share: test the models on new evidence, send alerts and update MLflow."""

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
    """Test the champion and the waiting versions on any new evidence, and return the new state."""
    evaluate_on_new_audits(workspace)
    return workspace.snapshot()


@stage("call for retraining")
def call_for_retraining(snapshot: Snapshot) -> None:
    """Emit an event if retraining is due. Every run repeats it, so a lost event causes little delay."""
    if due := retraining_due(snapshot.workspace.snapshot()):
        _emit(snapshot.workspace, due.cause, {"year": due.year})


@stage("publish")
def publish(workspace: Workspace) -> None:
    """Send alerts, also as Prefect events, and update MLflow."""

    def announce(alert: Alert) -> None:
        facts = alert.model_dump(include={"number", "kind", "subject", "severity", "change", "message"})
        _emit(workspace, f"alert.{alert.kind}", facts)

    publishing.publish(workspace, announce=announce)


@contextmanager
def published_afterwards(workspace: Workspace) -> Iterator[list[object]]:
    """Publish when the block ends, even by an error. It follows the results added to the list."""
    results: list[object] = []
    try:
        yield results
    finally:
        publish(workspace, wait_for=results)


def _emit(workspace: Workspace, event: str, payload: dict[str, object]) -> None:
    resource = {"prefect.resource.id": f"fairgate.{workspace.name}", "prefect.resource.name": workspace.name}
    emit_event(f"fairgate.{event}", resource, payload=payload)
