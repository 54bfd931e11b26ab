"""Where a workspace stands."""

from typing import Any

from fairgate.alerts.store import Alerts
from fairgate.audits.years import lacks, stored_years
from fairgate.core.errors import DataError
from fairgate.storage.workspace import Workspace


def status(workspace: Workspace) -> dict[str, Any]:
    config, state = workspace.config, workspace.state()
    problems = []
    try:
        years = stored_years(workspace, state)
    except DataError as error:
        years, problems = {}, [str(error)]
    if workspace.shared and not state.entries and (workspace.root / "store" / "records.db").exists():
        problems.append("The shared database is empty. It does not take over the local record in `store`.")
    alerts = Alerts(workspace.database) if state.entries else None
    return {
        "name": config.name,
        "champion": state.champion,
        "suspended": state.suspended,
        "suspension": {"by": entry.actor.name, **entry.event.model_dump(include={"reason"})}
        if (entry := state.suspension)
        else None,
        "serving": state.serving is not None,
        "ends": state.ends(state.champion).isoformat() if state.champion else None,
        "pending": state.pending,
        "versions": [
            made.model_dump(mode="json", include={"version", "verdict", "test_year"})
            | {"standing": state.standing(made.version), "report": workspace.files.locate(made.report)}
            for made in state.decisions.values()
        ],
        "years": [
            year.rows.model_dump()
            | {
                "closed": number in state.closed_years,
                "lacks": [] if number in state.closed_years else lacks(config, year),
            }
            for number, year in years.items()
        ],
        "batches": [
            state.batches[n].model_dump(include={"batch", "file", "rows", "quarantined"})
            for n in state.active
        ],
        "holds": [
            hold.model_dump(mode="json", include={"hold", "reason", "years", "cases"})
            for hold in state.holds.values()
        ],
        "open_alerts": len(alerts.open()) if alerts else 0,
        "undelivered_alerts": alerts.undelivered() if alerts else 0,
        "problems": problems,
    }
