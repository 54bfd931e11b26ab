"""Tell alert channels and MLflow about a change that was made outside a flow."""

import logging

from fairgate.alerts.conditions import refresh_standing_alerts
from fairgate.alerts.delivery import deliver_alerts
from fairgate.core.errors import FairgateError, without_data
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


def catch_up(workspace: Workspace) -> None:
    """The ledger's change stands even if MLflow is down, so that is only a warning."""
    refresh_standing_alerts(workspace)
    deliver_alerts(workspace)
    if workspace.state().decisions:
        from fairgate.registry.sync import sync_registry

        try:
            with without_data():
                sync_registry(workspace)
        except FairgateError as error:
            log.warning("This is recorded, but MLflow has not followed yet. %s", error)
