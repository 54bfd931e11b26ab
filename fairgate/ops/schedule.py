"""When each scheduled flow last completed, and whether unattended retraining is due."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from fairgate.alerts.store import AlertStore
from fairgate.audits.closing import stored_years
from fairgate.audits.years import Year, data_hash_of
from fairgate.core.errors import DataError
from fairgate.core.records import Record, digest
from fairgate.promotion.version import ModelVersion
from fairgate.storage.database import Database, Documents
from fairgate.storage.workspace import Snapshot, Workspace


class DeployedFlow(StrEnum):
    INGEST = "fairgate-inbox-ingest"
    RETRAIN = "fairgate-due-retrain"
    SCORE = "fairgate-inbox-score"
    MONITOR = "fairgate-inbox-monitor"
    FINDINGS = "fairgate-inbox-findings"


class Run(Record):
    at: datetime


class Runs(Documents[Run]):
    """The last completion of each scheduled flow. A dead worker raises no alert, so metrics show this."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, "run", Run)


class DueRetraining(Record):
    year: int
    cause: Literal["year.closed", "audits.changed"]
    inputs_hash: str


def retraining_due(snapshot: Snapshot) -> DueRetraining | None:
    """Return the retraining that is due, if any.

    It is due for a closed year on which no candidate has been tested. It is also due if that year's audits
    have changed since, and there is an open drift or recall alert or a candidate awaiting a signature.
    """
    state = snapshot.state
    if not (state.closed_years and snapshot.config.features.names):
        return None
    try:
        years = stored_years(snapshot)
    except DataError:
        return None  # The config no longer fits the stored rows. `status` says how to fix that.
    testable = [year for year in list(years)[1:] if year in state.closed_years and years[year].rows.served]
    if not testable:
        return None
    year = max(testable)
    tried = [
        each.version for each in state.decisions.values() if each.test_year >= year and not each.submitted
    ]
    if tried and not _worth_repeating(ModelVersion(snapshot, tried[-1]), year, years):
        return None
    fingerprints = [each.fingerprint for each in years.values()]
    inputs_hash = digest([year, fingerprints, snapshot.config.model_dump(mode="json")])
    if _refusals(snapshot.workspace).get(inputs_hash):
        return None
    return DueRetraining(
        year=year, cause="audits.changed" if tried else "year.closed", inputs_hash=inputs_hash
    )


def mark_refused(workspace: Workspace, due: DueRetraining) -> None:
    """Record that a retraining was refused, so that it is not retried with the same audits and config."""
    with _refusals(workspace).write() as transaction:
        transaction.put(due.inputs_hash, due)


def _worth_repeating(last: ModelVersion, year: int, years: dict[int, Year]) -> bool:
    data_hash = data_hash_of(years[each] for each in last.years if each in years)
    if last.recorded.test_year > year or data_hash == last.recorded.data_hash:
        return False
    open_alerts = AlertStore(last.snapshot.workspace.database).open()
    # A candidate that waits for a signature cannot get one once its audits have changed.
    if last.standing == "pending":
        return True
    return any(alert.kind in ("drift", "recall") and alert.against is None for alert in open_alerts)


def _refusals(workspace: Workspace) -> Documents[DueRetraining]:
    return Documents(workspace.database, "refused", DueRetraining)
