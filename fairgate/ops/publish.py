"""Send alerts and update MLflow: the last step of every run and every signed action."""

from collections.abc import Callable

from fairgate.alerts.conditions import refresh_conditions
from fairgate.alerts.delivery import deliver_alerts
from fairgate.alerts.store import Alert, AlertStore
from fairgate.storage.workspace import Workspace


def publish(workspace: Workspace, *, announce: Callable[[Alert], None] | None = None) -> None:
    """Bring alerts and MLflow up to date with the ledger. A failure in one does not block the other.

    A flow passes `announce`, which is called once for each alert, whichever run raised it.
    """
    try:
        _send_alerts(workspace, announce)
    finally:
        if workspace.state().decisions:
            from fairgate.registry.sync import sync_registry  # Only now, as MLflow is slow to import.

            sync_registry(workspace)


def _send_alerts(workspace: Workspace, announce: Callable[[Alert], None] | None) -> None:
    refresh_conditions(workspace)
    if announce:
        alerts = AlertStore(workspace.database)
        for alert in alerts.all():
            if not alert.announced:
                announce(alert)
                alerts.update(alert.number, announced=True)
    deliver_alerts(workspace)
